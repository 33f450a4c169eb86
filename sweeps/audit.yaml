# @package _global_
# Is a model more robust than a GCN? Give dataset=… model=… and perhaps defense=…. See docs/audit.md.
hydra:
  mode: MULTIRUN
  sweeper:
    name: audit
    title: Audit
    report:
      sections: []  # the audit's page takes the place of the usual tables
      audit: true
    plan: audit  # the runs are those of fgnn.audit, in fgnn/evaluation/auditing/plan.py
