"""The `hushtally sites` commands."""

from hushtally_cli.arguments import Commands, add_group
from hushtally_cli.sites import itemsets, models, owner


def register(commands: Commands) -> None:
    group = add_group(commands, "sites", "learn from several sites without pooling their rows")
    for module in (itemsets, models, owner):
        module.register(group)
