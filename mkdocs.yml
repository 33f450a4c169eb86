# `make docs` builds this into site/. Paths in nav start at the repository's root.
site_name: fgnn
use_directory_urls: false
hooks: [scripts/site_pages.py]

strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # the site loads nothing from elsewhere
  icon:
    logo: material/graph
  features: [navigation.sections, content.code.copy, search.highlight]
extra_css: [docs/site.css]

markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # as on GitHub

plugins:
  - search:
      separator: '[\s\-.,:=()/`]+'  # so that white_box finds attack.white_box=false
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false
            extensions: [scripts/site_settings.py]
            filters: ["!^_"]
            merge_init_into_class: true
            separate_signature: true
            show_labels: false
            show_root_heading: false
            show_root_toc_entry: false
            show_source: false

nav:
  - Home: README.md
  - Tasks:
      - docs/audit-your-model.md
      - docs/add-your-defence.md
      - docs/load-your-graph.md
      - docs/graphs.md
      - docs/rerun-a-table.md
      - docs/clusters.md
      - docs/leaderboard.md
  - Running:
      - docs/configuration.md
      - docs/sweeps.md
      - docs/reports.md
      - docs/python.md
      - docs/extending.md
      - docs/audit.md
      - docs/gpu.md
  - Data and models:
      - docs/data.md
      - docs/own-data.md
      - docs/models.md
      - docs/defenses.md
  - Attacks:
      - docs/adaptive.md
      - docs/attacks.md
      - docs/features.md
      - docs/injection.md
      - docs/nodes.md
  - Results:
      - Overview: docs/results/README.md
      - docs/results/leaderboard.md
      - docs/results/record.md
      - docs/results/audit.md
      - docs/results/fractional.md
      - docs/results/bound.md
      - docs/results/st-sparse.md
      - docs/results/attacks.md
      - docs/results/nodes.md
      - docs/results/graphs.md
      - docs/results/performance.md
      - All tables: docs/results/report.md
  - API reference:
      - docs/api/fgnn.md
      - docs/api/attacks.md
      - docs/api/defenses.md
      - docs/api/models.md
  - Project:
      - CONTRIBUTING.md
      - docs/architecture.md
      - CHANGELOG.md
