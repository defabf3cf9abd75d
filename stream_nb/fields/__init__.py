"""From events to features. Nothing here does I/O."""
