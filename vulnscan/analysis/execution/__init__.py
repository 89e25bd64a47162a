"""The path-sensitive interpreter."""
