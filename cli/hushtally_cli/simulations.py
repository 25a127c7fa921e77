"""The commands that simulate devices: `demo` and `replay`."""

from argparse import Namespace
from operator import attrgetter
from pathlib import Path

from hushtally_cli.arguments import Commands, add_command, between
from hushtally_cli.printing import page_line, show, show_rows, warn
from hushtally_core.errors import InputError
from hushtally_core.mechanisms.thresholds import MAX_EPSILON, MIN_EPSILON
from hushtally_core.registry import label_pairs, label_problem, read_registry
from hushtally_core.textfile import normal
from hushtally_files.output import as_table, rounded_up


def register(commands: Commands) -> None:
    summary = "run the whole pipeline on simulated users"
    add = add_command(commands, "demo", _demo, summary, rows=True).add_argument
    add("--users", metavar="N", type=between(1, 10**8), default=100_000, help="default 100000")
    epsilon = between(MIN_EPSILON, MAX_EPSILON)
    add("--epsilon", metavar="E", type=epsilon, default=2.0, help="each report's ε; default 2")
    add("--store", metavar="S", help="keep the tallies in this folder or redis:// URL")
    add("--out", metavar="DIR", type=Path, default="hushtally-demo", help="default hushtally-demo")
    add("--seed", metavar="N", type=between(0, 2**64), help="fixes the users, never the noise")

    summary = "send a table of events to a collector, as devices would"
    parser = add_command(commands, "replay", _replay, summary)
    parser.add_decimal()
    add = parser.add_argument
    add("events", metavar="EVENTS", type=Path, help="CSV, TSV or Parquet; may be gzipped")
    add("--registry", metavar="R", type=Path, required=True, help="the file of metrics")
    add("--metric", metavar="M", required=True, help="the metric's name in the registry")
    add("--value", metavar="COLUMN", required=True, help="holds each event's true value")
    add("--device", metavar="COLUMN", help="identifies the device; by default each row is one")
    add("--label", metavar="LABEL=VALUE", action="append", help="a label for every report")
    add("--to", metavar="HOST:PORT", default="127.0.0.1:50051", help="default %(default)s")
    add("--ca-file", metavar="FILE", type=Path, help="a private certificate authority to trust")
    add("--insecure", action="store_true", help="use plaintext beyond loopback")


def _demo(args: Namespace) -> None:
    from hushtally_loadtest.demo import run_demo, write_demo_page

    try:
        args.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"{args.out} cannot be a folder: {error.strerror}. Change --out."
        ) from None
    demo, page = run_demo(args.users, args.epsilon, args.store, args.seed), args.out / "index.html"
    write_demo_page(demo, page)

    columns = ("mechanism", "epsilon", "reports", "mae", "top_k_recall", "bytes_per_user")
    fields = attrgetter(*columns[1:-1])
    scores = [(t.mechanism, *fields(t.result), t.bytes_per_user) for t in demo.trials]
    shares = [[value, *(f"{s:.2%}" for s in each)] for value, each in demo.side_by_side()[:10]]
    rows = [
        [mechanism, rounded_up(epsilon), reports, f"{mae:.5f}", f"{recall:.2f}", f"{size:.0f}"]
        for mechanism, epsilon, reports, mae, recall, size in scores
    ]
    parts = [
        f"{demo.users:,} simulated users made {demo.events:,} events. The commonest ten:",
        as_table(("value", "true", *(trial.mechanism for trial in demo.trials)), shares),
        as_table(("mechanism", "ε", "reports", "MAE", "top-10 recall", "bytes per user"), rows),
        page_line(page),
    ]
    if args.store:
        parts.append(f"The tallies are in the store, under --app {demo.app}")
    mechanisms = [dict(zip(columns, each, strict=True)) for each in scores]
    data = {"app": demo.app, "users": demo.users, "events": demo.events, "mechanisms": mechanisms}
    show_rows(args.format, data | {"page": str(page)}, "\n\n".join(parts), columns, scores)


def _replay(args: Namespace) -> None:
    from hushtally_loadtest.fleet import endpoint_of
    from hushtally_loadtest.replay import replay

    registry = read_registry(args.registry, with_candidates=False)
    metric = registry[args.metric]
    labels = {name: normal(value) for name, value in label_pairs("--label", args.label).items()}
    for name, value in labels.items():
        if problem := label_problem(registry.labels, name, value):
            raise InputError(problem)
    done = replay(
        args.events,
        metric,
        endpoint_of(args.to, args.ca_file, args.insecure),
        value=args.value,
        device=args.device,
        labels=labels,
        decimal=args.decimal,
    )

    rows = [[done.devices, done.events, done.reports, done.over_budget]]
    header = ("devices", "events", "reports sent", "over budget")
    show(args.format, done, as_table(header, rows, text_columns=0))
    if done.unlisted:
        warn(f"{done.unlisted:,} of {done.events:,} events {metric.kind.unlisted_warning}")
    if done.skipped:
        warn(f"{done.skipped:,} rows have no number, and were not sent.")
    if done.clamped:
        warn(f"{done.clamped:,} of {done.events:,} events are outside the range, and were clamped.")
