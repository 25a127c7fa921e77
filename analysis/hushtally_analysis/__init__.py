"""Debiased estimates with intervals, and the audit of a metric's privacy."""

from hushtally_analysis.auditing import Audit, audit
from hushtally_analysis.estimation import Estimate, Result, estimate
from hushtally_analysis.stored import estimate_stored

__all__ = ["Audit", "Estimate", "Result", "audit", "estimate", "estimate_stored"]
