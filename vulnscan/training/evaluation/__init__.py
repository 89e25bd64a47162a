"""Measures a probe beside baselines."""
