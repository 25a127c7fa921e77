"""Describes JSON by its keys and their types, without its values."""

from collections import defaultdict

TYPES = {
    type(None): "null",
    bool: "bool",
    int: "int",
    float: "float",
    str: "str",
    list: "list",
    dict: "object",
}


def keys_of(subject, document):
    """For the document and for each object within it, a list of `key: type`.

    The objects of one list are described together, as `SUBJECT > key`.
    """
    values = defaultdict(lambda: defaultdict(list))

    def visit(path, value):
        if isinstance(value, list):
            for item in value:
                visit(path, item)
        elif isinstance(value, dict):
            for key, item in value.items():
                values[path][key].append(item)
                visit(f"{path} > {key}", item)

    visit(subject, document)
    return {
        path: [f"{key}: {_type_of(key, seen)}" for key, seen in keys.items()]
        for path, keys in values.items()
    }


def _type_of(key, values):
    """The type that these values share. It is null only if they all are."""
    types = {TYPES[type(value)] for value in values} - {"null"}
    if "float" in types:
        types.discard("int")
    if types == {"list"}:
        items = [item for value in values for item in value or ()]
        # Whether there is a warning can depend on the noise, so an empty list counts as text.
        return f"list of {_type_of(key, items or [''] * (key == 'warnings'))}"
    return " or ".join(sorted(types)) or "null"


def has_compatible_type(released, today):
    """Whether today's `key: type` can stand for the released one.

    A key that was null, or a list that was empty, may now hold anything. A float may be whole.
    """
    if released.endswith((": null", "list of null")):
        return today.startswith(released.removesuffix("null"))
    return released.endswith(" float") and today == released.removesuffix("float") + "int"
