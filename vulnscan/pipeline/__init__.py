"""The scan itself. Imports torch only when a score has to be computed."""
