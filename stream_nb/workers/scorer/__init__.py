"""The worker that publishes a prediction for every event."""
