"""Trains probes."""
