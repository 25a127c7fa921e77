"""A site and its budget, and the ways to reach several."""
