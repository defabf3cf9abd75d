"""The console and HTTP API. `app` and `server` need the `serve` extra."""
