"""Learn from several sites without pooling their rows, and measure what protections stop.

Each name loads on first use, since PyTorch and Flower are slow to import and few need both.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hushtally_federated.evaluation.evaluating import evaluate
    from hushtally_federated.flower.member import join
    from hushtally_federated.itemsets.mining import find_itemsets
    from hushtally_federated.models import Model, load_model
    from hushtally_federated.sites.accounts import site_budget
    from hushtally_federated.sites.places import Network
    from hushtally_federated.sites.trials import Trial
    from hushtally_federated.training.ablation import ablate
    from hushtally_federated.training.accounting import training_epsilon
    from hushtally_federated.training.running import Training, train
    from hushtally_federated.trees.growing import grow_tree

__all__ = [
    "Model",
    "Network",
    "Training",
    "Trial",
    "ablate",
    "evaluate",
    "find_itemsets",
    "grow_tree",
    "join",
    "load_model",
    "site_budget",
    "train",
    "training_epsilon",
]

_HOMES = {
    "evaluation.evaluating": ("evaluate",),
    "flower.member": ("join",),
    "itemsets.mining": ("find_itemsets",),
    "models": ("Model", "load_model"),
    "sites.accounts": ("site_budget",),
    "sites.places": ("Network",),
    "sites.trials": ("Trial",),
    "training.ablation": ("ablate",),
    "training.accounting": ("training_epsilon",),
    "training.running": ("Training", "train"),
    "trees.growing": ("grow_tree",),
}


def __getattr__(name: str) -> object:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
