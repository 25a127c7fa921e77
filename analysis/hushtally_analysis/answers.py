"""The forms that an answer takes. Each kind of metric names one of them, as its `answer`."""

from collections.abc import Callable
from dataclasses import dataclass

from hushtally_analysis import means, reliability, shares
from hushtally_analysis.decoders.decoder import Decoded
from hushtally_analysis.results import Diff, MeanDiff, MeanResult, Result
from hushtally_analysis.scores import Truth
from hushtally_analysis.versions import Counted


@dataclass(frozen=True)
class Answer:
    result: type[Result]
    diff: type[Diff]
    # Fills in a result from the counts, what they decode to, any true counts, and `top`.
    fill: Callable[[Result, Counted, Decoded, Truth, int], Result]
    # The warnings for one side of a diff that has too few reports.
    too_few: Callable[[Decoded, int], list[str]]


ANSWERS = {
    "shares": Answer(Result, Diff, shares.fill, reliability.too_few),
    "mean": Answer(MeanResult, MeanDiff, means.fill, lambda decoded, reports: []),
}
