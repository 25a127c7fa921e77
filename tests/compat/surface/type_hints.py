"""Finds, from type hints, which of hushtally's classes a function returns or an attribute holds."""

import inspect
import sys
import typing
from functools import cache, cached_property


def is_ours(kind):
    return inspect.isclass(kind) and kind.__module__.startswith("hushtally")


def classes_returned_by(function):
    return _our_classes_in(_hints(function).get("return"))


def classes_of_attribute(kind, name):
    member = inspect.getattr_static(kind, name, None)
    if isinstance(member, property):
        return classes_returned_by(member.fget)
    if isinstance(member, cached_property):
        return classes_returned_by(member.func)
    # An attribute with no hint of its own has that of the constructor's parameter.
    return _our_classes_in((_hints(kind.__init__) | _hints(kind)).get(name))


@cache
def _hints(thing):
    """Type hints, including those whose names are imported only for type checkers."""
    missing = {}
    while True:
        try:
            return typing.get_type_hints(thing, localns=missing or None)
        except NameError as error:
            missing[error.name] = _find_loaded(error.name)


class _AnyAttribute(type):
    def __getattr__(cls, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return cls

    def __getitem__(cls, _):
        return cls


class _Foreign(metaclass=_AnyAttribute):
    """Stands for another library's name in a hint, as in `pandas.DataFrame` or `NDArray[int]`."""


def _find_loaded(name):
    ours = (module for path, module in sys.modules.copy().items() if path.startswith("hushtally"))
    found = (vars(module)[name] for module in ours if name in vars(module))
    return next(found, _Foreign)


def _our_classes_in(hint):
    """For example, Estimate in `tuple[Estimate, ...] | None`."""
    if is_ours(hint):
        return [hint]
    return [kind for part in typing.get_args(hint) for kind in _our_classes_in(part)]
