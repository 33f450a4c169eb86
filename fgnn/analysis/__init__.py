"""Statistics over runs: DataFrames in, DataFrames out. Imports no torch.

A frame has its measurements in the column `value`, with NaN where a run gave none.
"""
