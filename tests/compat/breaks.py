"""Decides which differences from the release would break its users. Additions do not."""

from tests.compat.record import observe, recorded
from tests.compat.surface.json_keys import has_compatible_type
from tests.compat.surface.signatures import signature_breaks


def assert_compatible(section):
    """Fail, with a line for each break, unless today's code keeps this section of the record."""
    if found := breaks(section, recorded(section), observe(section)):
        raise AssertionError("\n".join(["Today's code breaks the release's users:", *found]))


def breaks(section, released, today):
    compare = signature_breaks if section == "signatures" else fact_breaks
    found = []
    for subject, facts in released.items():
        problems = compare(facts, today[subject]) if subject in today else ["it is gone"]
        found += (f"{subject}: {problem}" for problem in problems)
    return found


def fact_breaks(released, today):
    """A fact may be gained and never lost. For what a command needs, it is the other way round."""
    for fact in released:
        kept = fact in today or any(has_compatible_type(fact, each) for each in today)
        if not kept and not fact.startswith("needs "):
            yield f"lost `{fact}`{_replacement(fact, released, today)}"
    for fact in today:
        if fact.startswith("needs ") and fact not in released:
            yield f"now {fact}"


def _replacement(lost, released, today):
    """For `exit 0`, a new fact such as `exit 2`, to show beside it."""
    new = [fact for fact in today if fact not in released and fact.split()[0] == lost.split()[0]]
    return f", and has `{new[0]}`" if new else ""
