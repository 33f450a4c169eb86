"""Tables, plots and their formats. The statistics are in `fgnn.analysis`. Imports no torch."""
