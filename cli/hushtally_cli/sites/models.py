"""`hushtally sites tree`, `train` and `predict`: the commands that make and apply a model."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from hushtally_cli.arguments import Commands, Parser, between
from hushtally_cli.printing import page_line, show, show_rows
from hushtally_cli.sites.flags import (
    add_locations,
    add_sites_command,
    add_task,
    given,
    report_payment,
    sites_of,
)
from hushtally_cli.table.files import fields_of
from hushtally_core.errors import InputError
from hushtally_files.output import as_table, printable, privacy_cost

if TYPE_CHECKING:
    from hushtally_federated import Training
    from hushtally_federated.results import Learned
    from hushtally_federated.sites.locations import Sites
    from hushtally_federated.trees.growing import Grown

PREDICTION_ROWS = 20

_TRAINING = (
    *("trust", "unit", "rounds", "sample", "batch"),
    *("local_steps", "clip", "adaptive_clip", "learning_rate"),
)


def register(group: Commands) -> None:
    parser = add_sites_command(group, "tree", _tree, "grow a decision tree")
    _add_shared(parser, "FILE", "for the model, as JSON")
    parser.add_argument("--depth", type=between(1, 10), default=4, help="most levels (default 4)")

    summary = "train a neural network, by DP-SGD or federated averaging"
    parser = add_sites_command(group, "train", _train, summary)
    _add_shared(parser, "DIR", "for model.json, or with --ablate for ablation.html")
    add = parser.add_argument
    add("--delta", type=between(1e-15, 0.1), default=1e-5, help="each site pays it (default 1e-5)")
    add("--ablate", action="store_true", help="compare clipping and noise, as a trial")
    add = parser.add_argument_group("how to train").add_argument
    add("--trust", choices=("local", "central"), help="who adds the noise (default local)")
    add("--unit", choices=("row", "client"), help="what ε covers (default row)")
    add("--rounds", metavar="N", type=between(1, 100_000), help="300 for rows, 150 for clients")
    add("--sample", metavar="P", type=between(1e-4, 1.0), help="fraction of sites per round (1)")
    add("--batch", metavar="P", type=between(1e-6, 1.0), help="fraction of rows per round")
    add("--local-steps", metavar="N", type=between(1, 1000), help="client steps per round (4)")
    add("--clip", metavar="C", type=between(0.01, 1e4), help="the clipping norm (1)")
    add("--adaptive-clip", action="store_true", help="move that norm toward the gradients' median")
    text = "for Adam (0.01 with the default rounds)"
    add("--learning-rate", metavar="R", type=between(1e-9, 100.0), help=text)

    summary = "apply a tree or a network to a table"
    parser = add_sites_command(group, "predict", _predict, summary, rows=True)
    add = parser.add_argument
    add("model", metavar="MODEL", type=Path, help="the --out of `sites tree` or `sites train`")
    add("file", metavar="FILE", type=Path, nargs="?", help="the rows to predict for")
    add("--test", metavar="FILE", type=Path, help="rows with labels, to score it on")
    add("--id", metavar="COLUMN", help="a column of FILE to copy beside each prediction")
    parser.add_decimal()


def _add_shared(parser: Parser, out: str, purpose: str) -> None:
    add_locations(parser)
    add_task(parser)
    parser.add_argument("--test", metavar="FILE", type=Path, help="other rows, to score it on")
    parser.add_argument("--out", metavar=out, type=Path, required=True, help=purpose)


def _tree(args: Namespace) -> None:
    from hushtally_federated import grow_tree
    from hushtally_federated.model_files import check_model_path

    sites = sites_of(args)
    check_model_path(args.out)
    found = grow_tree(sites, args.schema, args.label, **given(args, "epsilon", "depth", "test"))
    _finish(args, found, args.out, _rules(found))


def _train(args: Namespace) -> None:
    from hushtally_federated import Training, train
    from hushtally_federated.model_files import FILE_NAME, check_model_path

    sites = sites_of(args)
    how = Training(**given(args, *_TRAINING))
    if args.out.is_file() or not args.out.absolute().parent.is_dir():
        raise InputError(f"{args.out} is a file, or has no parent. Give --out a folder.")
    made = not args.out.exists()
    args.out.mkdir(exist_ok=True)
    try:
        if args.ablate:
            _ablate(args, sites, how)
            return
        check_model_path(args.out / FILE_NAME)
        options = given(args, "epsilon", "delta", "test")
        found = train(sites, args.schema, args.label, training=how, **options)
        text = f"Trained for {found.rounds:,} rounds, with noise of σ = {found.sigma:.3g}."
        _finish(args, found, args.out / FILE_NAME, text)
    finally:
        if made and not any(args.out.iterdir()):
            args.out.rmdir()


def _ablate(args: Namespace, sites: "Sites", how: "Training") -> None:
    from hushtally_federated import ablate

    if not args.test:
        raise InputError("--ablate scores each model. Give --test too.")
    page = args.out / "ablation.html"
    options = given(args, "epsilon", "delta", "test")
    found = ablate(sites, args.schema, args.label, training=how, page=page, **options)
    rows = [[v.variant, v.sigma, v.epsilon, _figure(v.accuracy), _figure(v.auc)] for v in found]
    parts = [
        as_table(("protection", "σ", "ε", "accuracy", "AUC"), rows),
        "Only both together have an ε. These figures are for the owner only, and nothing was"
        f" charged.\n{page_line(page)}",
    ]
    show(args.format, {"variants": found, "page": str(page)}, "\n\n".join(parts))


def _finish(args: Namespace, found: "Learned", path: Path, text: str) -> None:
    found.model.save(path)
    whom = "everyone outside its site" if found.trust == "local" else "all but the coordinator"
    lines = [
        f"{privacy_cost(found.epsilon, found.delta)}"
        f" cover{'s' * (not found.delta)} one {found.unit}, against {whom}.",
        *["A ledger's ε is for one row, which costs twice this ε."] * (found.unit == "client"),
        report_payment(found),
        *[_scores(found.accuracy, found.auc)] * bool(args.test),
        printable(f"Wrote {path}."),
    ]
    show(args.format, fields_of(found) | {"out": str(path)}, "\n".join([text, "", *lines]))


def _rules(found: "Grown") -> str:
    lines, before = [], tuple[str, ...]()
    for rule in found.rules:
        for level, condition in enumerate(rule.conditions):
            if rule.conditions[: level + 1] != before[: level + 1]:
                lines.append(f"{'    ' * level}if {condition}:")
        lines, before = lines or ["always:"], rule.conditions
        rows = f"{rule.rows:,} ± {rule.margin:,} rows"
        doubt = "" if rule.rows > rule.margin else "; may be only noise"
        lines[-1] += f" {rule.prediction} ({rule.chance:.0%} of {rows}{doubt})"
    return "\n".join(map(printable, lines))


def _predict(args: Namespace) -> None:
    from hushtally_curator import read_frame
    from hushtally_curator.columns import names_in
    from hushtally_federated import load_model

    if not (args.file or args.test) or (args.format == "csv" and not args.file):
        raise InputError("Give a FILE to predict for, or --test FILE to score on.")
    model = load_model(args.model)
    data: dict[str, object] = vars(model.promise) | dict.fromkeys(("accuracy", "auc"))
    parts, header, rows = [], [], []
    if args.file:
        frame = read_frame(args.file, expect=(*model.inputs, *filter(None, [args.id])))
        found = model.predict(frame, args.decimal)
        ids = frame[names_in(frame, args.id)[0]] if args.id else range(1, len(frame) + 1)
        header = ["id" if args.id else "row", *found.columns]
        rows = [[name, *rest] for name, rest in zip(ids, found.to_numpy().tolist(), strict=True)]
        shown = [[name, best, *map(_figure, rest)] for name, best, *rest in rows[:PREDICTION_ROWS]]
        parts.append(as_table(header, shown, text_columns=2))
        parts += [f"--format csv has all {len(rows):,} rows."] * (len(rows) > PREDICTION_ROWS)
    if args.test:
        score = model.score(args.test, args.decimal)
        data |= {"accuracy": score.accuracy, "auc": score.auc}
        parts.append(_scores(score.accuracy, score.auc))
    data["classes"] = model.classes
    data["predictions"] = [{"id": n, "prediction": best, "chances": p} for n, best, *p in rows]
    show_rows(args.format, data, "\n\n".join(parts), header, rows)


def _scores(accuracy: float | None, auc: float | None) -> str:
    return f"On the test rows, which no ε covers: accuracy {_figure(accuracy)}, AUC {_figure(auc)}."


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"
