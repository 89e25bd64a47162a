"""Loads, deduplicates and samples labeled data."""
