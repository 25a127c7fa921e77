"""table query."""

from argparse import Namespace
from typing import TYPE_CHECKING

from hushtally_cli.arguments import Commands, between
from hushtally_cli.printing import show_result, warn
from hushtally_cli.table.dataset import add_dataset_command
from hushtally_files.output import as_table, measured, privacy_cost

if TYPE_CHECKING:
    from hushtally_curator import Answer, Explanation
    from hushtally_curator.queries.results import Value


def register(commands: Commands) -> None:
    summary = "answer a SELECT with noise, from a budget (central differential privacy)"
    parser = add_dataset_command(commands, "query", _query, summary, rows=True)
    parser.add_argument("sql", metavar="SQL", help='such as "SELECT COUNT(*) FROM data"')
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--epsilon", metavar="E", type=between(1e-4, 1e4), help="the ε to spend")
    add("--error", metavar="X", type=between(1e-100, 1e200), help="the expected error to pay for")
    add = parser.add_argument
    add("--mechanism", choices=("laplace", "gaussian"), default="laplace", help="default laplace")
    add("--delta", type=between(0.0, 0.1), help="for gaussian; by default in proportion to ε")
    add("--explain", action="store_true", help="show the cost and expected error; spends nothing")
    add("--analyst", metavar="NAME", help="charge this analyst's allowance too")


def _query(args: Namespace) -> None:
    from hushtally_curator import Dataset

    options = {name: getattr(args, name) for name in ("error", "mechanism", "delta", "analyst")}
    with Dataset(args.dataset) as dataset:
        if args.explain:
            told = dataset.explain(args.sql, args.epsilon, **options)
            show_result(args.format, told, lambda: _explanation(told))
        else:
            # Explain first: the answer may include a count, which would change the explanation.
            planned = dataset.explain(args.sql, **options) if args.error else None
            answer = dataset.query(args.sql, args.epsilon, **options)
            show_result(args.format, answer, lambda: _answer(answer))
            warn(*answer.warnings)
            if planned and not answer.cached and any(v.scale is None for v in planned.values):
                warn(f"This ε was chosen for a typical group. {planned.basis}")
        if dataset.max_rows is not None:
            warn(f"Answers use at most {dataset.max_rows:,} rows per person, drawn at random.")


def _answer(answer: "Answer") -> str:
    first = answer.rows[0]
    names = (name for each in first.values for name in (each.name, "95% interval"))
    header = [*first.group, *names]
    rows = [
        [*row.group.values(), *(cell for each in row.values for cell in _cells(each))]
        for row in answer.rows
    ]
    cost = _cost(answer.epsilon, answer.delta)
    paid = f"Asked before at {cost}, so it was free." if answer.cached else f"This cost {cost}."
    left = _cost(answer.remaining, answer.remaining_delta)
    return f"{as_table(header, rows, text_columns=len(first.group))}\n\n{paid} Left: {left}."


def _cells(each: "Value") -> list[object]:
    if each.low is None or each.high is None or isinstance(each.value, str):
        return [each.value if isinstance(each.value, str) else f"{each.value:,.12g}", None]
    width = 300 * max(each.high - each.low, 1e-300)  # show only the decimals that are significant
    value, low, high = (measured(figure, width) for figure in (each.value, each.low, each.high))
    return [value, f"{low} to {high}"]


def _explanation(told: "Explanation") -> str:
    rows = [[each.name, each.error, each.margin, each.scale] for each in told.values]
    count = told.rows_per_group
    size = "" if count is None else f"About {count:,.0f} rows in a group. "
    basis = f"{size}{told.basis}\n" * any(each.scale is None for each in told.values)
    return (
        f"{as_table(('', 'expected error', '95% margin', 'scale of the noise'), rows)}\n\n"
        f"{basis}It would cost {_cost(told.epsilon, told.delta)}, of"
        f" {_cost(told.remaining, told.remaining_delta)} left. Nothing was spent."
        + " It would be refused."
        * (told.epsilon > told.remaining or told.delta > told.remaining_delta)
    )


def _cost(epsilon: float, delta: float) -> str:
    return privacy_cost(epsilon, delta, 12)
