"""Sizes past which input is refused and listed, set well above what real projects hold."""

MAX_FILE_BYTES = 32 * 2**20
MAX_FUNCTION_CHARACTERS = 1_000_000
MAX_NESTING = 256  # of namespaces, classes or #if groups
MAX_BLOCK_NESTING = 100_000
MAX_LISTED_DIRECTORIES = 20_000  # searched for headers and callees; a home directory can be the project's root


class NestingLimitError(Exception):
    """Nesting beyond a limit. The message says which."""
