"""Records in and out: Kafka and files."""
