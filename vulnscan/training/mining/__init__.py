"""Extracts labeled edits from a git history."""
