"""Extracts and stores activations, and runs classification heads on them."""
