"""Recommends a protection by rule of thumb, without reading any rows."""

import math
from dataclasses import dataclass

from hushtally_core.accuracy import MAX_PLANNED_REPORTS, best_for_list
from hushtally_core.errors import InputError, choices, require
from hushtally_core.mechanisms.thresholds import MAX_EPSILON

WANTS = ("statistics", "model", "rows")
MAX_QUASI = 15
USUAL_K = 10
LOCAL_COMMANDS = ("hushtally init", "hushtally serve metrics.toml")
_LOCAL_LOSS = (
    "Local noise leaves each row mostly noise, so expect shares and means, not rows or a model."
)
_LOCAL_ONCE = (
    "That ε holds if each person reports each column once. The cap is for a day, and every later"
    " report adds its ε. It does not hide that a device reported."
)
ONE_ROW_EACH = "It needs one row for each person, or someone's own rows can make up their group."
NEEDS_DELTA = "Training also spends δ = 1e-5, so the dataset file needs a delta to pay from."

_TOO_NOISY = 0.5  # Warn if the error exceeds this fraction of an average category's share.


@dataclass(frozen=True, kw_only=True)
class Advice:
    method: str
    """local, central, k-anonymity, l-diversity or t-closeness."""
    parameter: float
    reason: str
    error: float
    error_means: str
    commands: tuple[str, ...]
    warnings: tuple[str, ...] = ()


def advise(
    holders: int, want: str, people: int, columns: int, *, epsilon: float = 1, categories: int = 10
) -> Advice:
    """Recommends a protection. `want` is "statistics", "model" or "rows".

    `holders` is who may see the raw data: 0 for no one, 1 for one trusted holder, or the number of
    sites. `epsilon` is for all the columns together, and a column has about `categories` values.
    """
    check_case(holders, want)
    require("people", people, 1, MAX_PLANNED_REPORTS)
    require("columns", columns, 1, 100)
    require("epsilon", epsilon, 0.1, MAX_EPSILON)
    require("categories", categories, 2, 10_000)
    if not holders:
        return _local(want, people, columns, epsilon, categories)
    if want == "rows" and columns < MAX_QUASI and people >= USUAL_K * holders:
        return _anonymous(holders, people, columns)
    return _central(holders, want, people, columns, epsilon, categories)


def check_case(holders: int, want: str) -> None:
    require("holders", holders, 0, 10_000)
    if want not in WANTS:
        raise InputError(f"Unknown value {want!r:.40} for want. {choices(str(want), WANTS)}")


def split_epsilon(epsilon: float, parts: int) -> float:
    """An equal share of ε, rounded down to 3 decimals so that printed shares never exceed it."""
    return math.floor(epsilon / parts * 1000 + 1e-9) / 1000


def local_warnings(want: str) -> tuple[str, ...]:
    return _LOCAL_ONCE, *[_LOCAL_LOSS] * (want != "statistics")


def _local(want: str, people: int, columns: int, epsilon: float, categories: int) -> Advice:
    each = split_epsilon(epsilon, columns)
    mechanism, error = best_for_list(categories, each, people)
    return Advice(
        method="local",
        parameter=epsilon,
        reason="No one may hold the true values, so each device must add its own noise. Declare a"
        f' metric for each column, with epsilon = {each:g}, mechanism = "{mechanism}"'
        " and max_reports = 1.",
        error=min(error, 1.0),
        error_means=f"the mean error of a share, in a column of {categories:,} values",
        commands=LOCAL_COMMANDS,
        warnings=(*local_warnings(want), *_noisy(error, categories)),
    )


def _anonymous(holders: int, people: int, columns: int) -> Advice:
    # An equivalence class is a box of k uniform rows, which span (k − 1) / (k + 1) of each side.
    side = (USUAL_K * holders / people) ** (1 / columns)
    return Advice(
        method="k-anonymity",
        parameter=USUAL_K,
        reason=f"Rows must be shared, and with fewer than {MAX_QUASI} columns that others could"
        " know, they can be blurred into groups and keep some detail. Every other column stays as"
        " it is, so drop names and ids." + " Each site releases its own." * (holders > 1),
        error=side * (USUAL_K - 1) / (USUAL_K + 1),
        error_means="the detail lost (NCP) if the columns were unrelated and evenly spread; real"
        " tables usually lose much less",
        commands=(
            f"hushtally table anonymize FILE --quasi A,B --k {USUAL_K} --sensitive C --l 2"
            " --drop NAME,ID --out shared.csv",
        ),
        warnings=(
            "This has no ε. It does not hide who is in the table, or survive two releases.",
            ONE_ROW_EACH,
        ),
    )


def _central(
    holders: int, want: str, people: int, columns: int, epsilon: float, categories: int
) -> Advice:
    scale = columns / (epsilon * people)
    error = scale * (1 if holders == 1 else 2 * math.sqrt(holders / math.pi))
    who = "A trusted holder" if holders == 1 else "Each site"
    reason = f"{who} can add noise once, to totals, which costs far less than noise on each person."
    reason += " Fill in the dataset file that the first command drafts."
    means = f"the mean error of a share, in a column of {categories:,} values"
    commands = [
        "hushtally table init FILE",
        'hushtally table query DATASET "SELECT A, COUNT(*) FROM data GROUP BY A"'
        f" --epsilon {split_epsilon(epsilon, columns):g}",
    ]
    if want == "model":
        files = "FILE" if holders == 1 else "FILE FILE"
        flags = f"--schema DATASET --label C --epsilon {epsilon:g} --out model"
        commands[1] = f"hushtally sites train {files} {flags}"
        reason += f" {NEEDS_DELTA}"
        means += (
            ". A model's loss cannot be predicted without rows: `hushtally evaluate` measures it"
        )
    elif holders > 1:
        reason += " Run the query at every site, and add up the counts."
    if want == "rows":
        why = "many columns that others could know" if columns >= MAX_QUASI else "few people"
        reason = (
            f"With so {why}, k-anonymity would leave little of the rows. Answer questions about"
            f" them instead. {reason}"
        )
    return Advice(
        method="central",
        parameter=epsilon,
        reason=reason,
        error=min(error, 1.0),
        error_means=means,
        commands=tuple(commands),
        warnings=_noisy(error, categories),
    )


def _noisy(error: float, categories: int) -> tuple[str, ...]:
    text = "That error would drown most shares. It needs more people, fewer columns or a larger ε."
    return (text,) * (error * categories > _TOO_NOISY)
