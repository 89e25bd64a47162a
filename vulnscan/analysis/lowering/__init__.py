"""Lowers tree-sitter syntax trees to the IR."""

# No other module imports these, and importing them registers their handlers.
from vulnscan.analysis.lowering import calls, loops

__all__ = ["calls", "loops"]
