"""The papers' parts of a report. `fgnn.report.sections` finds them as it finds its own."""
