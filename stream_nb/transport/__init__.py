"""Records in and out: Kafka, files and their encodings."""
