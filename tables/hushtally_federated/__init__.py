"""Learn from several sites without pooling their rows.

A coordinator runs a study (`itemsets`, `trees` or `training`) by putting questions to the sites.
Each site pays for the study from its own budget, and answers through that study's `responder`.
Each name is imported on first use, because PyTorch and Flower are slow to import.
"""

from typing import TYPE_CHECKING

from hushtally_core.lazy import lazy_exports

if TYPE_CHECKING:
    from hushtally_federated.itemsets.mining import find_itemsets
    from hushtally_federated.joining import join
    from hushtally_federated.model_files import load_model
    from hushtally_federated.models import Model
    from hushtally_federated.sites.budgets import site_budget
    from hushtally_federated.sites.locations import Network, Trial
    from hushtally_federated.training.ablation import ablate
    from hushtally_federated.training.accounting import training_epsilon
    from hushtally_federated.training.trainer import Training, train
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

__getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "join": "hushtally_federated.joining",
        "find_itemsets": "hushtally_federated.itemsets.mining",
        "Model": "hushtally_federated.models",
        "load_model": "hushtally_federated.model_files",
        "site_budget": "hushtally_federated.sites.budgets",
        "Network": "hushtally_federated.sites.locations",
        "Trial": "hushtally_federated.sites.locations",
        "ablate": "hushtally_federated.training.ablation",
        "training_epsilon": "hushtally_federated.training.accounting",
        "Training": "hushtally_federated.training.trainer",
        "train": "hushtally_federated.training.trainer",
        "grow_tree": "hushtally_federated.trees.growing",
        "evaluate": "hushtally_evaluation",  # released from this package, so it stays importable
    },
)
