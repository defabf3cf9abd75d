"""Additive tables, and the pure functions that score from them. Nothing here does I/O."""
