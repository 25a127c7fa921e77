"""Lets a package export names whose modules are imported only when the name is first used."""

import sys
from collections.abc import Callable, Mapping
from importlib import import_module


def lazy_exports(
    package: str, modules: Mapping[str, str]
) -> tuple[Callable[[str], object], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` for `package`. `modules` says where each name is defined."""
    namespace = vars(sys.modules[package])

    def get(name: str) -> object:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = import_module(modules[name])
        is_submodule = module.__name__ == f"{package}.{name}"
        namespace[name] = module if is_submodule else getattr(module, name)
        return namespace[name]

    return get, lambda: sorted({*namespace, *modules})
