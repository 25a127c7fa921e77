"""A decoder for every mechanism."""

from hushtally_analysis.decoders.categories import CATEGORIES
from hushtally_analysis.decoders.rappor import RAPPOR

DECODERS = {"rr": CATEGORIES, "ue": CATEGORIES, "oue": CATEGORIES, "rappor": RAPPOR}
