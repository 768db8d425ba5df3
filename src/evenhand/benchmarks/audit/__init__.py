"""The statistics of a paired design: rates, ratios, intervals, tests and verdicts."""
