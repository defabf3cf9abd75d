"""Take labels back, by records in the topic that they came from."""
