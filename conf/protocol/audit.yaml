# Evasion at hidden targets, as +sweeps=audit runs it. See docs/audit.md.
name: audit
_target_: fgnn.evaluation.auditing.protocols.AuditedEvasion
