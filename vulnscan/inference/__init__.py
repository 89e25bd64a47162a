"""The frozen model, the probe and the warm server. The only package that scans with torch."""
