"""A mean and a distribution, as tables for a terminal."""

from typing import TYPE_CHECKING

from hushtally_files.output import as_table, measured

if TYPE_CHECKING:
    from hushtally_analysis import Result


def number_tables(result: "Result", width: float) -> list[str]:
    def mean(of: "Result") -> list[str]:
        middle, low, high = (measured(each or 0, width) for each in (of.mean, of.low, of.high))
        return [middle, f"{low} to {high}"]

    def quantiles(of: "Result") -> list[str]:
        return [measured(each.value, 100 * width) for each in of.quantiles]

    levels = [f"{each.quantile:.0%}" for each in result.quantiles]
    tallest = max(each.share for each in result.histogram)
    bins = [
        [
            f"{each.start:,.6g} to {each.end:,.6g}",
            ("#" * round(40 * each.share / tallest)).ljust(40),
            f"{each.share:.1%}",
        ]
        for each in result.histogram
    ]
    parts = [
        "Mean: {}, with a 95% interval of {}.".format(*mean(result)),
        as_table(("quantile", *levels), [["value", *quantiles(result)]]),
        as_table(("values", "", "share"), bins, text_columns=2),
        "The quantiles and the histogram are smoothed, and have no intervals.",
    ]
    if rows := [
        [g.group or "no label", g.reports, *mean(g), *quantiles(g)[2:-1]] for g in result.groups
    ]:
        header = (result.by or "", "reports", "mean", "95% interval", *levels[2:-1])
        parts.append(as_table(header, rows))
    if result.mae is not None:
        parts.append(f"The mean is {measured(result.mae, width)} from the true one.")
    return parts
