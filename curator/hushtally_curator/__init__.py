"""For the holder of one table: release it with noise or generalised, and measure its risk."""

from hushtally_curator.anonymizing import Anonymized, anonymize
from hushtally_curator.frames import read_frame, write_frame
from hushtally_curator.hierarchies import read_hierarchy
from hushtally_curator.noise_page import write_noise_report
from hushtally_curator.privatizing import Privatized, privatize
from hushtally_curator.risks import Risk, risk

__all__ = [
    "Anonymized",
    "Privatized",
    "Risk",
    "anonymize",
    "privatize",
    "read_frame",
    "read_hierarchy",
    "risk",
    "write_frame",
    "write_noise_report",
]
