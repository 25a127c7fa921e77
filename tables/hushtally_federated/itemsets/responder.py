"""A site's part in finding itemsets. Each answer is ε-private for one basket added or removed.

The itemsets come from the coordinator, who knows only the public items and earlier noisy answers.

An itemset's support is the number of baskets that contain it. There are three questions:

- sizes: a histogram of how many of the itemsets each basket contains. A basket adds 1 to one bin.
- capped: the supports, where each basket contributes at most `cap` in all. Laplace noise.
- whole: the supports with no cap. Noise from the K-norm mechanism.
"""

from collections.abc import Iterator
from itertools import chain

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from hushtally_core.errors import InputError, require
from hushtally_curator.columns import Floats
from hushtally_curator.noise import TICKS, laplace
from hushtally_federated.baskets import MAX_ITEMS, Baskets
from hushtally_federated.itemsets import k_norm
from hushtally_federated.sites.site import EpsilonMeter, Question, Study, Terms

# The inclusive upper edges of the bins of the `sizes` histogram.
CAPS = np.array([0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128, MAX_ITEMS])
MAX_UNCAPPED = 2000

_BASKETS_AT_A_TIME = 2**14


class ItemsetResponder:
    def __init__(self, study: Study, baskets: Baskets, _: Terms) -> None:
        self._meter, self._held = EpsilonMeter(study), baskets.held

    def answer(self, question: Question, *, summed: bool) -> Floats:
        epsilon, itemsets = self._meter.spend(question, summed=summed), question["itemsets"]
        most = MAX_UNCAPPED if question["ask"] == "whole" else MAX_ITEMS
        require("The number of itemsets", len(itemsets), 1, most)
        for place in chain(*itemsets):
            require("An item's place", place, 0, self._held.shape[1] - 1)
        if len({*map(frozenset, itemsets)}) < len(itemsets):  # Timing could reveal a support.
            raise InputError("The coordinator asked for one itemset twice.")
        if question["ask"] == "sizes":
            counts = np.zeros(len(CAPS), np.int64)
            for found in self._matches(itemsets):
                counts += np.bincount(CAPS.searchsorted(_sizes(found)), minlength=len(CAPS))
            return laplace(epsilon, 1).add_to(counts * TICKS)
        sums = np.zeros(len(itemsets), np.int64)
        if question["ask"] == "whole":
            for found in self._matches(itemsets):
                sums += found.sum(axis=0)
            return k_norm.noisy_supports(sums, self._held.shape[0], epsilon)
        require("cap", cap := question["cap"], 1, MAX_ITEMS)
        for found in self._matches(itemsets):
            sums += found.T @ (TICKS // np.maximum(_sizes(found), cap))
        return np.asarray(cap * laplace(epsilon, 1).add_to(sums))

    def _matches(self, itemsets: list[list[int]]) -> Iterator[csr_array]:
        """Yields a matrix for each block of baskets, with 1 where a basket contains an itemset."""
        lengths = np.array([len(each) for each in itemsets])
        places = ([i for each in itemsets for i in each], np.arange(len(lengths)).repeat(lengths))
        shape = (self._held.shape[1], len(itemsets))
        members = csr_array((np.ones(lengths.sum(), np.int64), places), shape=shape)
        for at in range(0, self._held.shape[0], _BASKETS_AT_A_TIME):
            found = self._held[at : at + _BASKETS_AT_A_TIME] @ members
            found.data = (found.data == lengths[found.indices]).astype(np.int64)
            yield found


def _sizes(found: csr_array) -> NDArray[np.int64]:
    return np.asarray(found.sum(axis=1), np.int64)
