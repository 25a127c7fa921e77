"""Learn what your users do without learning what any one user did.

with hushtally.Client("metrics.toml", "127.0.0.1:50051") as client:
    client.record("feature", "search")
"""

from hushtally.errors import HushtallyError, InputError, RegistryError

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

# Each name loads on first use, so a run that never makes a Client pays nothing for the import.
_HOMES = {
    "Client": "client",
    "Metric": "metric",
    "Registry": "registry",
    "Stats": "accounts",
    "load_registry": "registry",
}

TYPE_CHECKING = False  # type checkers take it as true, and `typing` is slow to import
if TYPE_CHECKING:
    from hushtally.accounts import Stats
    from hushtally.client import Client
    from hushtally.metric import Metric
    from hushtally.registry import Registry, load_registry
else:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name == "testing":
            return import_module("hushtally.testing")
        if name not in _HOMES:
            raise AttributeError(f"module 'hushtally' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"hushtally.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
