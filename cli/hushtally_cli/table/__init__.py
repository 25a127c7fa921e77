"""Registers `hushtally table` and its commands."""

from hushtally_cli.arguments import Commands, add_group
from hushtally_cli.table import anonymize, dataset, privatize, query


def register(commands: Commands) -> None:
    summary = "release a table that you hold, or answer questions about it"
    group = add_group(commands, "table", summary)
    for module in (privatize, anonymize, query, dataset):
        module.register(group)
