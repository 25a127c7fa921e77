"""The sets of items that are most often found together."""
