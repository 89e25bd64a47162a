"""Data sets, recipes and evaluation. Needs the `train` extra."""
