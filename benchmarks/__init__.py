"""Measurements of accuracy and speed, beside what users would assemble themselves."""
