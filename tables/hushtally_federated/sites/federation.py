"""The coordinator's view of the sites, which is the same whether they are local or remote."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hushtally_core.errors import HushtallyError
from hushtally_curator.columns import Floats
from hushtally_federated.sites.site import FORMAT, Question, Site, Study

# A secure sum clamps each entry of a site's vector to ±SUM_RANGE, and rounds it to SUM_STEP.
SUM_RANGE, SUM_LEVELS = 4096.0, 2**30
SUM_MODULUS = 2**40  # room for 1,024 sites
SUM_STEP = 2 * SUM_RANGE / SUM_LEVELS


@dataclass(frozen=True)
class Payer:
    name: str
    remaining: float
    """The ε that is left in its budget."""


class Federation(ABC):
    names: Sequence[str]

    def __init__(self) -> None:
        self.payers: list[Payer] = []

    def __len__(self) -> int:
        return len(self.names)

    def begin(self, study: Study) -> None:
        """Proposes the study to every site. Only when all have agreed does each one pay."""
        study = {"format": FORMAT, "delta": 0.0, "sites": len(self)} | study
        study["epsilon"] = float(study["epsilon"])
        try:
            for place in range(len(self)):
                self._consider(place, study)
        except HushtallyError as error:
            raise type(error)(f"{error} Nothing was spent.") from None
        for place, name in enumerate(self.names):
            if (left := self._pay(place)) is not None:
                self.payers.append(Payer(name, left))

    def ask_all(self, question: Question) -> list[Floats]:
        return self.ask(dict.fromkeys(range(len(self)), question))

    @abstractmethod
    def ask(self, questions: Mapping[int, Question]) -> list[Floats]:
        """Asks each site, by its index, one question. Returns the noisy answers in order."""

    @abstractmethod
    def add_up(self, questions: Sequence[Question]) -> Floats:
        """Asks every site one question, and returns only the sum of their answers."""

    @abstractmethod
    def _consider(self, place: int, study: Study) -> None: ...

    @abstractmethod
    def _pay(self, place: int) -> float | None: ...


class LocalFederation(Federation):
    """Sites in this process. Whoever runs it can read every file, so the sum needs no masks."""

    def __init__(self, sites: Sequence[Site]) -> None:
        super().__init__()
        self._sites, self.names = sites, [site.name for site in sites]

    def ask(self, questions: Mapping[int, Question]) -> list[Floats]:
        return [self._sites[place].answer(each) for place, each in questions.items()]

    def add_up(self, questions: Sequence[Question]) -> Floats:
        pairs = zip(self._sites, questions, strict=True)
        return np.asarray(sum(site.answer(each, summed=True) for site, each in pairs))

    def _consider(self, place: int, study: Study) -> None:
        self._sites[place].consider(study)

    def _pay(self, place: int) -> float | None:
        return self._sites[place].pay()
