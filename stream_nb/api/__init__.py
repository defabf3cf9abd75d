"""The Python library, and the operations that the command line and the console share with it."""
