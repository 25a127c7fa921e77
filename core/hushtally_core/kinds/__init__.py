"""The kinds of metric, each with the mechanisms that can randomise it."""

from collections.abc import Sequence

from hushtally_core.kinds.categories import Categories
from hushtally_core.kinds.kind import Kind
from hushtally_core.kinds.numbers import Numbers
from hushtally_core.kinds.strings import CandidateStrings, UnknownStrings
from hushtally_core.mechanisms.discover import Discover
from hushtally_core.mechanisms.laplace import Laplace
from hushtally_core.mechanisms.pgr import ProjectiveResponse
from hushtally_core.mechanisms.randomiser import Randomiser
from hushtally_core.mechanisms.rappor import Rappor
from hushtally_core.mechanisms.rr import RandomisedResponse
from hushtally_core.mechanisms.sliding_window import Hybrid, SquareWave
from hushtally_core.mechanisms.unary import OptimisedUnary, SymmetricUnary
from hushtally_core.settings import Settings

# A new kind or mechanism needs an entry here, and in no other table.
KINDS: dict[type[Kind], tuple[type[Randomiser], ...]] = {
    Categories: (RandomisedResponse, SymmetricUnary, OptimisedUnary, ProjectiveResponse),
    CandidateStrings: (Rappor,),
    UnknownStrings: (Discover,),
    Numbers: (Hybrid, SquareWave, Laplace),
}

# Each mechanism's class and its kind, by the name that a registry uses.
MECHANISMS = {each.name: each for mechanisms in KINDS.values() for each in mechanisms}
KIND_OF = {each.name: kind for kind, mechanisms in KINDS.items() for each in mechanisms}


def build_kind(mechanism: str, settings: Settings) -> Kind:
    """A metric's kind and randomiser, from its section of a registry."""
    return KIND_OF[mechanism].from_settings(MECHANISMS[mechanism], settings)


def restore_kind(mechanism: str, categories: Sequence[str], parameters: dict[str, int]) -> Kind:
    """A metric's kind and randomiser, from what a store keeps of them."""
    return KIND_OF[mechanism].restore(MECHANISMS[mechanism], tuple(categories), parameters)
