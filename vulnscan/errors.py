class VulnscanError(Exception):
    """Invalid input or an environment failure; the CLI exits with status 2.

    The message is one line that names the cause and the fix.
    """
