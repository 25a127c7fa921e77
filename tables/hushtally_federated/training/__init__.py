"""Neural networks, by DP-SGD or federated averaging."""
