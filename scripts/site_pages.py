"""MkDocs hooks that give the site the repository's layout, so that one link works in both."""

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

BESIDE_DOCS = ("*.md", "LICENSE", "CITATION.cff", "examples/*.py")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Move the manual under docs/, and add the files beside it. The README is the front page."""
    root = Path(config.docs_dir).parent
    theme = [file for file in files if file.src_dir != config.docs_dir]
    paths = [f"docs/{file.src_uri}" for file in files if file.src_dir == config.docs_dir]
    paths += [x.relative_to(root).as_posix() for pattern in BESIDE_DOCS for x in root.glob(pattern)]
    own = [File(path, str(root), config.site_dir, config.use_directory_urls) for path in paths]
    return Files([*own, *theme])


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """The generated report is mostly numbers, and would crowd the manual out of every search."""
    if page.file.src_uri == "docs/results/report.md":
        page.meta["search"] = {"exclude": True}
    return markdown
