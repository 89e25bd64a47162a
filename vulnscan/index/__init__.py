"""The project's macros, constants, types and functions, read lazily from one revision."""
