"""A site and its budget, and the coordinator's view of a group of sites."""
