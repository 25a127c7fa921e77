"""What each protection costs on one table, and what still leaks."""
