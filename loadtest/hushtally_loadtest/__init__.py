"""Devices by the thousand, in one process: a simulated population, or a replayed event log."""

__all__: list[str] = []
