"""The load test: a swarm of devices under Locust, each making its own call."""
