"""Program analysis: the IR, the path-sensitive interpreter, function summaries and library models."""
