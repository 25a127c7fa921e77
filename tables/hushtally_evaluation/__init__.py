"""Helps to choose a protection for a table: advice, and measurements of cost and leakage.

Each name is imported on first use, because `evaluate` needs PyTorch and `advise` does not.
"""

from typing import TYPE_CHECKING

from hushtally_core.lazy import lazy_exports

__all__ = ["Advice", "advise", "advise_from", "evaluate"]

if TYPE_CHECKING:
    from hushtally_evaluation.advice.from_evaluation import advise_from
    from hushtally_evaluation.advice.rules import Advice, advise
    from hushtally_evaluation.evaluating import evaluate
else:
    __getattr__, __dir__ = lazy_exports(
        __name__,
        {
            "Advice": "hushtally_evaluation.advice.rules",
            "advise": "hushtally_evaluation.advice.rules",
            "advise_from": "hushtally_evaluation.advice.from_evaluation",
            "evaluate": "hushtally_evaluation.evaluating",
        },
    )
