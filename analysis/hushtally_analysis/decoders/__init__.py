"""A decoder for every mechanism."""

from hushtally_analysis.decoders.categories import CATEGORIES
from hushtally_analysis.decoders.discover import DISCOVER
from hushtally_analysis.decoders.numbers import NUMBERS
from hushtally_analysis.decoders.pgr import PGR
from hushtally_analysis.decoders.rappor import RAPPOR

DECODERS = {
    **dict.fromkeys(("rr", "ue", "oue"), CATEGORIES),
    "pgr": PGR,
    "rappor": RAPPOR,
    "discover": DISCOVER,
    **dict.fromkeys(("hybrid", "square_wave", "laplace"), NUMBERS),
}
