"""Finds and reads source files: on disk, in git, or in memory."""
