"""For the holder of one table: answer questions about it, or release it, and measure its risk."""

from hushtally_curator.anonymizing import Anonymized, anonymize
from hushtally_curator.frames import read_frame, write_frame
from hushtally_curator.hierarchies import read_hierarchy
from hushtally_curator.ledger import BudgetError, RateError
from hushtally_curator.noise_page import write_noise_report
from hushtally_curator.privatizing import Privatized, privatize
from hushtally_curator.queries.dataset import Dataset
from hushtally_curator.queries.drafts import draft_dataset
from hushtally_curator.queries.results import Answer, Budget, Explanation
from hushtally_curator.queries.sweeping import Sweep, sweep
from hushtally_curator.risks import Risk, risk

__all__ = [
    "Anonymized",
    "Answer",
    "Budget",
    "BudgetError",
    "Dataset",
    "Explanation",
    "Privatized",
    "RateError",
    "Risk",
    "Sweep",
    "anonymize",
    "draft_dataset",
    "privatize",
    "read_frame",
    "read_hierarchy",
    "risk",
    "sweep",
    "write_frame",
    "write_noise_report",
]
