"""Gets the outbox to the collector."""
