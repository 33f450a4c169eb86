# Poisoning, as +sweeps=audit runs it. See docs/audit.md.
name: audit_poisoning
_target_: fgnn.evaluation.auditing.protocols.AuditedPoisoning
