"""Events and predictions as bytes."""
