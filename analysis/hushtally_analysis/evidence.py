"""Which protection suits a table, by what `hushtally evaluate` measured on it."""

import json
import re
import shlex
from os import PathLike
from pathlib import Path
from typing import Any

from hushtally.errors import InputError
from hushtally.textfile import read_text
from hushtally_analysis.advice import Advice, check_case
from hushtally_analysis.trials import require

_EMBEDDED = re.compile(r'<script type="application/json" id="evaluation">(.*?)</script>', re.DOTALL)
_BLURRED = ("k-anonymity", "l-diversity", "t-closeness")


def advise_from(
    evaluation: str | PathLike[str],
    holders: int = 1,
    want: str = "model",
    *,
    epsilon: float = 1,
    max_membership: float = 0.6,
) -> Advice:
    """From an evaluation's page or JSON: the most useful protection of the kind that the case
    calls for, whose ε is at most `epsilon` and whose membership AUC at most `max_membership`.
    """
    check_case(holders, want)
    require("epsilon", epsilon, 0.0, 1e4)
    require("max_membership", max_membership, 0.5, 1.0)
    text = read_text(Path(evaluation))
    try:
        found = json.loads(page[1] if (page := _EMBEDDED.search(text)) else text)
        return _best(found, holders, want, epsilon, max_membership)
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, RecursionError):
        raise InputError(
            f"{evaluation} is not an evaluation. Give the page or the JSON of `hushtally evaluate`."
        ) from None


def _best(found: dict[str, Any], holders: int, want: str, epsilon: float, most: float) -> Advice:
    kinds = ("local",) if not holders else _BLURRED if want == "rows" else ("central",)
    tried = [each for each in found["methods"] if each["method"] in kinds]
    tried = [each for each in tried if kinds == _BLURRED or each["parameter"] <= epsilon]
    if not tried:
        limit = "" if kinds == _BLURRED else f" with ε at most {epsilon:g}. Raise --epsilon, or"
        raise InputError(
            f"The evaluation has no {kinds[0]} method{limit or '. Please'} run it again."
        )
    measure = "ncp" if kinds == _BLURRED else "auc" if want == "model" else "query_error"
    (plain,) = (each for each in found["methods"] if each["method"] == "none")

    def error(each: dict[str, Any]) -> float:
        return float(max(plain["auc"] - each["auc"], 0) if measure == "auc" else each[measure])

    safe = [each for each in tried if each["membership_auc"] <= most]
    best = min(safe, key=error) if safe else min(tried, key=lambda each: each["membership_auc"])
    warnings = [f"Every one leaked more than {most:g}, so this is the least leaky."] * (not safe)
    warnings += ["This has no ε, so a stronger attack may do better."] * (kinds == _BLURRED)
    warnings += ["This is for one table. Several sites will have more error."] * (holders > 1)
    return Advice(
        method=best["method"],
        parameter=best["parameter"],
        reason=f"Of the {len(tried)} tried that fit this case, it lost the least"
        f"{' within the limit on leaks' if safe else ' to attack'}. The strongest membership"
        f" attack had an AUC of {best['membership_auc']:.3f}, against {plain['membership_auc']:.3f}"
        " with no protection and 0.5 for guessing.",
        error=error(best),
        error_means={
            "ncp": "the detail lost (NCP)",
            "auc": f"the AUC lost, from {plain['auc']:.3f} with no protection",
            "query_error": "the part of the rows that counts put in the wrong cell",
        }[measure]
        + f", on {found['rows']:,} rows. More rows lose less",
        commands=_commands(found, best["method"], best["parameter"], want),
        warnings=tuple(warnings),
    )


def _commands(found: dict[str, Any], method: str, value: float, want: str) -> tuple[str, ...]:
    file, schema, label = found["file"] or "FILE", found["schema"], found["label"]
    if method == "local":
        return "hushtally init", "hushtally serve metrics.toml"
    if method in _BLURRED:
        quasi = ",".join(f'"{name}"' if "," in name else name for name in found["quasi"])
        demand = ["--k", "5"] * (method != "k-anonymity") + [f"--{method[0]}", f"{value:g}"]
        words = ["table", "anonymize", file, "--quasi", quasi, "--sensitive", found["sensitive"]]
        words += [*demand, "--out", "shared.csv"]
    elif want == "model":
        words = ["sites", "train", file, "--schema", schema, "--label", label]
        words += ["--epsilon", f"{value:g}", "--out", "model"]
    else:
        column = '"{}"'.format(label.replace('"', '""'))
        words = ["table", "query", schema, f"SELECT {column}, COUNT(*) FROM data GROUP BY {column}"]
        words += ["--epsilon", f"{value / len(found['quasi']):.2g}"]
    return (shlex.join(["hushtally", *words]),)
