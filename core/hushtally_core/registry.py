"""The registry: the TOML file that declares an app's metrics and labels."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path

from hushtally_core.errors import InputError, choices
from hushtally_core.kinds import KINDS, MECHANISMS, choose_kind
from hushtally_core.kinds.kind import Kind
from hushtally_core.kinds.strings import MAX_CANDIDATES
from hushtally_core.metric import Metric
from hushtally_core.periods import SECONDS
from hushtally_core.settings import Settings, read_settings

MAX_METRICS = 1000
MAX_REPORTS = 1_000_000
MAX_LABELS = 8
MAX_LABEL_CHARACTERS = 64
# Each set of labels has tallies of its own, and singles out a smaller crowd of devices.
MAX_LABEL_SETS = 10_000

# Names end up in file names, store keys and command lines.
NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}")
_SHARED_KEYS = ("description", "mechanism", "unit", "max_reports", "period")


class UnknownMetricError(InputError, KeyError):
    __str__ = InputError.__str__  # KeyError's would put the message in quotes


class Registry(Mapping[str, Metric]):
    """An app's metrics by name. Get one from `load_registry`."""

    def __init__(
        self, app: str, labels: Mapping[str, tuple[str, ...]], metrics: Mapping[str, Metric]
    ) -> None:
        self.app = app
        self.labels = labels
        self._metrics = metrics

    def __getitem__(self, name: str) -> Metric:
        if name not in self._metrics:
            raise UnknownMetricError(
                f"The registry has no metric {name!r}. {choices(str(name), self._metrics)}"
            )
        return self._metrics[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._metrics)

    def __len__(self) -> int:
        return len(self._metrics)

    def __repr__(self) -> str:
        return f"<Registry {self.app}: {', '.join(self)}>"


def load_registry(path: str | PathLike[str]) -> Registry:
    """Read and validate a registry. Raises RegistryError, which names the cause and the fix."""
    return read_registry(Path(path), with_candidates=True)


def read_registry(path: Path, *, with_candidates: bool) -> Registry:
    """Devices leave the candidates out: only decoding needs them, so an app need not ship them."""
    return build_registry(read_settings(path, "hushtally init"), with_candidates=with_candidates)


def build_registry(top: Settings, *, with_candidates: bool = True) -> Registry:
    top.allow_only(("app", "labels", "metrics"))
    app = _name(top, "app", top.text("app"))
    declared = top.table("metrics")
    if not 1 <= len(declared.values) <= MAX_METRICS:
        top.fail(
            f"there are {len(declared.values):,} metrics."
            f" Declare from 1 to {MAX_METRICS:,}, each in a [metrics.NAME] section."
        )
    metrics = {
        name: _metric(app, _name(top, "metric", name), declared.table(name), with_candidates)
        for name in declared.values
    }
    return Registry(app, _labels(top.table("labels")), metrics)


def label_problem(declared: Mapping[str, tuple[str, ...]], name: str, value: str) -> str | None:
    """Why a device may not carry this label, if it may not."""
    if name not in declared:
        return f"The registry has no label {name!r}. {choices(str(name), declared)}"
    if value not in declared[name]:
        return f"The label {name} has no value {value!r:.80}. {choices(str(value), declared[name])}"
    return None


def label_pairs(flag: str, given: Sequence[str] | None) -> dict[str, str]:
    """Parses the LABEL=VALUE arguments of a command. `flag` is named in errors."""
    labels: dict[str, str] = {}
    for text in given or ():
        name, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"{flag} takes LABEL=VALUE, such as platform=mac, not {text!r:.80}.")
        if labels.setdefault(name, value) != value:
            raise InputError(f"{flag} gives {name} two values, and a report has one. Remove one.")
    return labels


def _name(settings: Settings, kind: str, name: str) -> str:
    if not NAME.fullmatch(name):
        settings.fail(
            f"{name!r:.80} cannot be the {kind} name. Use from 1 to 64 ASCII letters, digits,"
            " '_', '-' and '.', and do not begin with '-' or '.'."
        )
    return name


def _labels(settings: Settings) -> dict[str, tuple[str, ...]]:
    labels = {
        _name(settings, "label", name): settings.entries(name, MAX_LABEL_SETS)
        for name in settings.values
    }
    for name, values in labels.items():
        if name in SECONDS:
            settings.fail(f"{name} names a period, so it cannot name a label. Rename the label.")
        if max(map(len, values)) > MAX_LABEL_CHARACTERS:
            settings.fail(f"{name} has a value over {MAX_LABEL_CHARACTERS} characters. Shorten it.")
    if len(labels) > MAX_LABELS or math.prod(map(len, labels.values())) > MAX_LABEL_SETS:
        settings.fail(
            f"the limit is {MAX_LABELS} labels, whose values combine in at most"
            f" {MAX_LABEL_SETS:,} ways. Use fewer or coarser labels."
        )
    return labels


def _kind(settings: Settings) -> Kind:
    """Builds the metric's kind, after refusing any key that belongs to another kind."""
    users = {key: KINDS[kind][0].name for kind in reversed(KINDS) for key in kind.keys}
    settings.allow_only((*_SHARED_KEYS, *users))
    if "range" in settings.values and settings.values.keys() & {"categories", "categories_file"}:
        settings.fail("range is for numbers, and categories are for a list. Keep one.")
    kind, named = choose_kind(settings), settings.text("mechanism", "")
    for key in settings.values:
        if key not in _SHARED_KEYS and key not in kind.keys:
            settings.fail(
                f"{key} does not apply to {named or 'the default mechanism'}."
                f' Remove it, or set mechanism = "{users[key]}".'
            )
    return kind.from_settings(MECHANISMS[named or kind.default_mechanism(settings)], settings)


def _metric(app: str, name: str, settings: Settings, with_candidates: bool) -> Metric:
    kind = _kind(settings)
    unit = settings.one_of("unit", ("event", "device"), "event")
    max_reports = settings.whole("max_reports", 1, MAX_REPORTS, 10 if unit == "event" else 1)
    if unit == "device" and max_reports != 1:
        settings.fail('unit = "device" sends one report a period. Remove max_reports.')
    candidates: tuple[str, ...] = ()
    if with_candidates and settings.values.keys() & {"candidates", "candidates_file"}:
        candidates = settings.entries_or_file("candidates", MAX_CANDIDATES)
    # A last guard on the thresholds' arithmetic: no metric runs above its declared ε.
    if kind.randomiser.epsilon > settings.number("epsilon", 0, math.inf, default=math.inf):
        settings.fail("hushtally could not meet this epsilon. That is a bug: please report it.")
    return Metric(
        app,
        name,
        kind,
        unit=unit,
        period=settings.one_of("period", SECONDS, "day"),
        max_reports=max_reports,
        description=settings.text("description", ""),
        candidates=candidates,
    )
