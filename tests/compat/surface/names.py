"""The public Python names: what each is, its signature, and what its results hold.

A subject is written as a caller would reach it. `hushtally_collector.status().metrics` stands for
the items of that attribute of that function's result. So a class that is not exported may be
renamed or moved.
"""

import ast
import inspect
import textwrap
from functools import cache
from importlib import import_module

from tests.compat.surface.signatures import parameters_of
from tests.compat.surface.type_hints import classes_of_attribute, classes_returned_by, is_ours

PUBLIC_MODULES = (
    "hushtally",
    "hushtally.testing",
    "hushtally_analysis",
    "hushtally_cli",
    "hushtally_collector",
    "hushtally_curator",
    "hushtally_federated",
    "hushtally_files",
    "hushtally_loadtest",
    "hushtally_proto",
)
# This module's `__all__` lists another library's classes, so only the names are ours to keep.
REEXPORTING_MODULE = "hushtally_federated.training.opacus"
PROTOCOL_METHODS = {"__enter__", "__exit__", "__getitem__", "__iter__", "__len__"}
# The release's docs say that the rest of a Store is private.
PUBLIC_IN_STORE = {"name", "close", "__enter__", "__exit__"}


def observe_names():
    """Each module's `__all__`, and each class's base classes and public members."""
    found = {module: list(_exports_of(module)) for module in (*PUBLIC_MODULES, REEXPORTING_MODULE)}
    for path, thing in _reachable():
        if inspect.isclass(thing):
            found[path] = [*_bases(thing), *_member_facts(thing)]
    return found


def observe_signatures():
    """The parameters of each function, each method, and each exported class's constructor."""
    exported = _exported()
    return {
        path: parameters_of(thing)
        for path, thing in _reachable()
        if not inspect.isclass(thing) or (path in exported and not issubclass(thing, Exception))
    }


def _exports_of(path):
    """By name, what the module's `__all__` lists and the module really has."""
    module = import_module(path)
    return {name: getattr(module, name) for name in sorted(module.__all__) if hasattr(module, name)}


def _exported():
    return {
        f"{module}.{name}": thing
        for module in PUBLIC_MODULES
        for name, thing in _exports_of(module).items()
    }


def _reachable():
    for path, thing in _exported().items():
        yield from _walk(path, thing, within=())


def _walk(path, thing, within):
    """Yield `thing`, then its methods and the classes of its attributes and results."""
    if thing in within or not callable(thing):  # a Result's `groups` are Results
        return
    yield path, thing
    within = (*within, thing)
    if not inspect.isclass(thing):
        for result in classes_returned_by(thing):
            yield from _walk(f"{path}()", result, within)
        return
    for name in _members(thing):
        if name in PROTOCOL_METHODS:
            continue
        if _is_method(thing, name):
            yield from _walk(f"{path}.{name}", getattr(thing, name), within)
        else:
            for kind in classes_of_attribute(thing, name):
                yield from _walk(f"{path}.{name}", kind, within)


def _bases(kind):
    """The exported and the standard classes that `except` and `isinstance` can rely on."""
    exported = [path for path, base in _exported().items() if base in kind.__mro__[1:]]
    standard = [
        base.__name__
        for base in kind.__mro__[:-1]
        if base.__module__ in ("builtins", "collections.abc")
    ]
    return [f"is a {name}" for name in (*exported, *standard)]


def _member_facts(kind):
    """A field, a property and a plain attribute read alike, so one may replace another."""
    return [f"{name}()" if _is_method(kind, name) else name for name in _members(kind)]


def _members(kind):
    names = set()
    for base in filter(is_ours, kind.__mro__):
        names |= {*vars(base), *inspect.get_annotations(base), *_assigned_to_self(base)}
    if kind is import_module("hushtally_collector").Store:
        names &= PUBLIC_IN_STORE
    return sorted(name for name in names if not name.startswith("_") or name in PROTOCOL_METHODS)


@cache
def _assigned_to_self(kind):
    """Attributes such as `Collector.address`, which only instances have."""
    methods = [each for each in vars(kind).values() if inspect.isfunction(each)]
    written = [
        each for each in methods if inspect.unwrap(each).__code__.co_filename.endswith(".py")
    ]
    return {
        node.attr
        for method in written
        for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(method))))
        if isinstance(node, ast.Attribute)
        and isinstance(node.ctx, ast.Store)
        and ast.unparse(node.value) == "self"
    }


def _is_method(kind, name):
    member = inspect.getattr_static(kind, name, None)
    return inspect.isfunction(member) or isinstance(member, classmethod | staticmethod)
