"""Models of library functions and classes, as data."""
