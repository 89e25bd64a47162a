"""The flaw rules, one module for each family, and the ranking rules."""
