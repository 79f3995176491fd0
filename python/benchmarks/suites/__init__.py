"""Each module is a suite of `run.py`. Its `rows(setting)` yields the problems to measure."""
