"""What a device keeps on disk: its budget, its outbox and its secret. Never a true value."""
