"""Simulates many devices: the demo, the replay of an event log, and load tests under Locust."""

__all__: list[str] = []
