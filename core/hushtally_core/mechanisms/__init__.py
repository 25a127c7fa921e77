"""The mechanisms, by the names that a registry uses."""

from hushtally_core.mechanisms.discover import Discover
from hushtally_core.mechanisms.laplace import Laplace
from hushtally_core.mechanisms.pgr import ProjectiveResponse
from hushtally_core.mechanisms.randomiser import CategoryRandomiser, Randomiser
from hushtally_core.mechanisms.rappor import Rappor
from hushtally_core.mechanisms.rr import RandomisedResponse
from hushtally_core.mechanisms.thresholds import ONE, exp_below
from hushtally_core.mechanisms.unary import OptimisedUnary, SymmetricUnary
from hushtally_core.mechanisms.windows import Hybrid, SquareWave
from hushtally_core.settings import Settings

MECHANISMS: dict[str, type[Randomiser]] = {
    kind.name: kind
    for kind in (
        *(RandomisedResponse, SymmetricUnary, OptimisedUnary, ProjectiveResponse, Rappor, Discover),
        *(Hybrid, SquareWave, Laplace),
    )
}


def default_mechanism(settings: Settings) -> str:
    """rr if k < 3·e**ε + 2, where its variance for a rare value is the lower; otherwise oue.

    This rule must never change: that would change the fingerprints of deployed metrics.
    """
    categories, epsilon = CategoryRandomiser.read(settings)
    return "rr" if (len(categories) - 2) * ONE < 3 * exp_below(epsilon) else "oue"
