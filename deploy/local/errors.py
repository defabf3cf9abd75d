"""The two ways in which a server fails to appear."""


class Missing(Exception):
    """A program or library is not on this machine and could not be installed."""


class LaunchError(Exception):
    """Everything is installed, but the server did not start."""
