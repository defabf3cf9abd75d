"""The worker that counts labelled records, each exactly once."""
