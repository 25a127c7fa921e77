"""Frequent itemsets: the sets of items that most often occur together in a basket."""
