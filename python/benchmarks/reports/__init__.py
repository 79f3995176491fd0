"""The record of a run, and the verdicts, tables and chart that come from it. No GPU is needed."""
