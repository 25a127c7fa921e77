"""The coordinator's part in training.

It adds up the sites' vectors and takes an Adam step. Adam ignores the size of what it is given, so
no count of rows or of sampled sites is needed, and none is asked for.
"""

import math

import numpy as np
import torch
from torch import nn
from tqdm import tqdm

from hushtally_curator.columns import Floats
from hushtally_federated.sites.federation import SUM_STEP, Federation
from hushtally_federated.training import randomness
from hushtally_federated.training.modules import MAX_WEIGHT, set_weights, weights_of
from hushtally_federated.training.plan import SLACK, Plan
from hushtally_federated.training.responder import MAX_CLIP, MIN_CLIP

_CLIP_STEP = 0.1
_AVERAGED = 0.4  # the last part of the rounds, whose weights are averaged


def fit(federation: Federation, plan: Plan, module: nn.Module, clip: float, rate: float) -> float:
    """Trains `module` in place. Returns the last clipping norm."""
    weights = weights_of(module).clone()
    free = torch.cat([torch.full((w.numel(),), w.requires_grad) for w in module.parameters()])
    adam, kept, count = torch.optim.Adam([weights], lr=rate), torch.zeros_like(weights), 0
    bar = tqdm(_schedule(plan, len(federation)), unit=" rounds", leave=False, disable=None)
    for number, due in enumerate(bar):
        if due.any():
            question = {"clip": clip, "weights": weights.numpy()}
            total, noise = _noisy_sum(federation, plan, due, question)
            weights.grad = torch.from_numpy(total[:-1]).float().nan_to_num(0, 0, 0) * free
            adam.step()
            weights.clamp_(-MAX_WEIGHT, MAX_WEIGHT)
            if plan.adaptive:  # toward the median length
                step = _CLIP_STEP * float(np.clip(np.nan_to_num(total[-1] / (3 * noise)), -1, 1))
                clip = min(max(clip * math.exp(step), MIN_CLIP), MAX_CLIP)
        if number >= (1 - _AVERAGED) * (plan.rounds - 1):
            count += 1
            kept += (weights - kept) / count
    set_weights(module, kept)
    return clip


def _schedule(plan: Plan, sites: int) -> np.ndarray:
    """For each round, the sites that are asked. It is public, and amplifies nothing."""
    turns, due = np.arange(sites * plan.turns), np.zeros((plan.rounds, sites), bool)
    due[turns * plan.rounds // len(turns), turns % sites] = True
    return due


def _noisy_sum(
    federation: Federation, plan: Plan, due: np.ndarray, question: dict[str, object]
) -> tuple[Floats, float]:
    """With the deviation of its noise."""
    if plan.trust == "local":
        answers = federation.ask(dict.fromkeys(np.flatnonzero(due).tolist(), question))
        return np.sum(answers, axis=0), plan.sigma * math.sqrt(len(answers))
    total = federation.add_up([question if each else {"rest": True} for each in due])
    # The secure sum rounds each place of a site's vector, which can lengthen a change to it.
    sigma = plan.sigma * (SLACK + SUM_STEP * math.sqrt(len(total)))
    return randomness.noised(total, sigma) if plan.noised else total, sigma
