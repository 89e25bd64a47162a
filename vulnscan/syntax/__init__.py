"""Lexing, splitting into functions, macro expansion, parsing and canonical text."""
