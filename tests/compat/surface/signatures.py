"""Writes a signature as a list of parameters, and says whether old calls still fit a new one."""

import inspect
from dataclasses import dataclass


def parameters_of(function):
    """For example ["path", "top=10", "*", "app=None"]. Type hints are left out."""
    parameters = [
        each.replace(annotation=each.empty, default=_comparable(each.default))
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]
    written = []
    for each in parameters:
        if each.kind is each.KEYWORD_ONLY and not any(text.startswith("*") for text in written):
            written.append("*")
        written.append(str(each))
    if positional_only := sum(each.kind is each.POSITIONAL_ONLY for each in parameters):
        written.insert(positional_only, "/")
    return written


def _comparable(default):
    """5.0 is the same default as 5. An object's repr may gain fields, so only its class counts."""
    if isinstance(default, float) and default.is_integer():
        return int(default)
    if default is inspect.Parameter.empty or isinstance(default, str | int | float | tuple | None):
        return default
    return f"<{type(default).__name__}>"


@dataclass(frozen=True)
class Parameter:
    name: str
    default: str  # empty if the parameter is required
    position: int | None  # None if it is keyword-only
    by_keyword: bool


def _parse(written):
    parameters, keyword_only = [], False
    for index, text in enumerate(written):
        if text.startswith("*"):
            keyword_only = True
        elif text != "/":
            name, _, default = text.partition("=")
            position = None if keyword_only else len(parameters)
            parameters.append(Parameter(name, default, position, "/" not in written[index:]))
    return parameters


def signature_breaks(released, today):
    """Yield each way in which a call that fitted the released signature could now go wrong."""
    unmatched = _parse(today)
    for old in _parse(released):
        private = old.name.startswith("_")
        if private and old.position is None:
            unmatched = [new for new in unmatched if new.name != old.name]
            continue
        if private or not old.by_keyword:  # callers do not use its name
            new = next((each for each in unmatched if each.position == old.position), None)
        else:
            new = next((each for each in unmatched if each.name == old.name), None)
        if new is None:
            yield f"the parameter {old.name} is gone"
            continue
        unmatched.remove(new)
        if old.position is not None and new.position != old.position:
            yield f"{old.name} is no longer parameter number {old.position + 1}"
        if old.by_keyword and not private and not new.by_keyword:
            yield f"{old.name} can no longer be given by keyword"
        if old.default and new.default != old.default:
            yield f"the default of {old.name} was {old.default}, and is {new.default or 'gone'}"
    yield from (f"{new.name} is new and required" for new in unmatched if not new.default)
    for stars in {text.count("*") for text in released if text.startswith("*") and text != "*"}:
        if not any(text.count("*") == stars and text != "*" for text in today):
            yield f"it no longer takes {'*args' if stars == 1 else '**keywords'}"
