"""The dropping rate, at the path that the manual gives for it."""

from fgnn.papers.drop_rate import drop_rates, mean_drop_rates

__all__ = ["drop_rates", "mean_drop_rates"]
