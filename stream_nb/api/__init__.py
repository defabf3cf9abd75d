"""The library, and the service under it, the command line and the console."""
