"""SQL queries on a table, answered under central differential privacy."""
