"""Probe cards, heads, and the engine that runs them."""
