"""Weighted classification metrics and their plots."""
