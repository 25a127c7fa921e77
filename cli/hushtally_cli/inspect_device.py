"""The `inspect` command."""

from argparse import Namespace
from pathlib import Path

from hushtally.device.inspection import AppState, inspect
from hushtally_cli.arguments import Commands, add_command
from hushtally_cli.printing import show
from hushtally_files.output import as_table, printable, rounded_up


def register(commands: Commands) -> None:
    parser = add_command(commands, "inspect", _inspect, "show what a device has queued and spent")
    parser.add_argument("state_dir", metavar="STATE_DIR", type=Path, help="the SDK's state folder")


def _inspect(args: Namespace) -> None:
    apps = inspect(args.state_dir)
    note = "Queued reports are already randomised. No true value is kept."
    show(args.format, {"apps": apps}, "\n\n".join([*map(_describe, apps), note]))


def _describe(state: AppState) -> str:
    queued = [
        [
            q.metric,
            q.period + " (sent once it ends)" * q.held,
            " ".join(map("=".join, q.labels.items())) or None,
            q.reports,
            q.bytes,
        ]
        for q in state.queued
    ]
    spent = [
        [
            *(s.metric, s.period, s.reports),
            rounded_up(s.epsilon) or f"{rounded_up(s.lifetime_epsilon)} per value, for life",
        ]
        for s in state.spent
    ]
    parts = [
        f"{printable(state.app)}: {'opted out' if state.opted_out else 'not opted out'}",
        as_table(("queued", "period", "labels", "reports", "bytes"), queued, text_columns=3)
        if queued
        else "Nothing is queued.",
        as_table(("spent", "period", "reports", "ε"), spent, text_columns=2)
        if spent
        else "Nothing has been spent.",
    ]
    return "\n\n".join(parts)
