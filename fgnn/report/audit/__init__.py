"""The audit: is a model's robustness real? `fgnn.report.sections.audit` lays these parts out."""
