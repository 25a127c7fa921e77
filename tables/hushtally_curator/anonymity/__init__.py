"""Classes: sets of rows that share their quasi-identifiers, so that they cannot be told apart."""
