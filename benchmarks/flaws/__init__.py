"""Benchmarks of the flaw rules. Run each from the repository's root: python -m benchmarks.flaws.NAME --help"""
