"""Learn what your users do without learning what any one user did.

with hushtally.Client("metrics.toml", "127.0.0.1:50051") as client:
    client.record("feature", "search")
"""

from hushtally.accounts import Stats
from hushtally.client import Client
from hushtally.errors import HushtallyError, InputError, RegistryError
from hushtally.metric import Metric
from hushtally.registry import Registry, load_registry

__all__ = [
    "Client",
    "HushtallyError",
    "InputError",
    "Metric",
    "Registry",
    "RegistryError",
    "Stats",
    "load_registry",
]
