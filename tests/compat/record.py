"""The record of the release's public surface, and how to observe that of any installed version.

A section maps each subject, such as a class or a flag, to a list of facts about it.
Run as a module with the release's Python, this rewrites the record.
"""

import json
import os
import tomllib
from functools import cache
from pathlib import Path
from unittest import mock

from tests.compat.surface.fingerprints import observe_fingerprints
from tests.compat.surface.flags import observe_flag_variables, observe_flags
from tests.compat.surface.names import observe_names, observe_signatures
from tests.compat.surface.outputs import observe_outputs
from tests.compat.surface.routes import observe_routes
from tests.compat.surface.slow_outputs import observe_slow_outputs
from tests.compat.surface.wire import observe_wire

RECORD = Path(__file__).with_name("released.toml")
HEADING = """\
# What the release offers, as observed by running it. Never edit this file by hand: `make compat`
# checks it against the real release. docs/contributors/compatibility.md explains it.
"""

# `make test` checks the quick sections. The slow ones run commands and servers.
QUICK_SECTIONS = {
    "names": observe_names,
    "signatures": observe_signatures,
    "flags": observe_flags,
    "fingerprints": observe_fingerprints,
    "wire": observe_wire,
}
SLOW_SECTIONS = {
    "flag_variables": observe_flag_variables,
    "outputs": observe_outputs,
    "routes": observe_routes,
    "slow_outputs": observe_slow_outputs,
}
SECTIONS = QUICK_SECTIONS | SLOW_SECTIONS


def observe(section):
    """A section as the installed version gives it, with none of the user's own settings."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("HUSHTALLY_") and name != "DO_NOT_TRACK"
    }
    with mock.patch.dict(os.environ, kept, clear=True):
        return SECTIONS[section]()


@cache
def recorded(section):
    return tomllib.loads(RECORD.read_text("utf-8"))[section]


def write_record():
    def quoted(value):  # JSON's strings and lists are also TOML's
        return json.dumps(value, ensure_ascii=False)

    lines = []
    for section in SECTIONS:
        lines.append(f"\n[{section}]\n")
        lines += (f"{quoted(key)} = {quoted(facts)}\n" for key, facts in observe(section).items())
    RECORD.write_text(HEADING + "".join(lines), "utf-8")


if __name__ == "__main__":
    write_record()
