"""Recommends a protection, by rule of thumb or from an evaluation."""
