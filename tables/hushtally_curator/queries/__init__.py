"""Questions about a table, answered under central differential privacy."""
