"""The coordinator's part in training.

Each round it sums the sites' vectors and takes an Adam step. Adam does not depend on the scale of
the gradient, so the coordinator never needs a count of the rows or of the sampled sites.
"""

import math

import numpy as np
import torch
from torch import nn
from tqdm import tqdm

from hushtally_curator.columns import Floats
from hushtally_federated.sites.federation import SUM_STEP, Federation
from hushtally_federated.training import randomness
from hushtally_federated.training.neural_net import MAX_WEIGHT, set_weights, weights_of
from hushtally_federated.training.plan import SLACK, Plan
from hushtally_federated.training.responder import MAX_CLIP, MIN_CLIP

_CLIP_STEP = 0.1
_AVERAGED = 0.4  # The final weights are the average over this last fraction of the rounds.


def fit(federation: Federation, plan: Plan, module: nn.Module, clip: float, rate: float) -> float:
    """Trains `module` in place. Returns the last clipping norm."""
    weights = weights_of(module).clone()
    trainable = torch.cat([torch.full((w.numel(),), w.requires_grad) for w in module.parameters()])
    adam, average, count = torch.optim.Adam([weights], lr=rate), torch.zeros_like(weights), 0
    bar = tqdm(_schedule(plan, len(federation)), unit=" rounds", leave=False, disable=None)
    for number, due in enumerate(bar):
        if due.any():
            question = {"clip": clip, "weights": weights.numpy()}
            total, noise = _noisy_sum(federation, plan, due, question)
            weights.grad = torch.from_numpy(total[:-1]).float().nan_to_num(0, 0, 0) * trainable
            adam.step()
            weights.clamp_(-MAX_WEIGHT, MAX_WEIGHT)
            if plan.adaptive:  # The votes move the clipping norm toward the median norm.
                step = _CLIP_STEP * float(np.clip(np.nan_to_num(total[-1] / (3 * noise)), -1, 1))
                clip = min(max(clip * math.exp(step), MIN_CLIP), MAX_CLIP)
        if number >= (1 - _AVERAGED) * (plan.rounds - 1):
            count += 1
            average += (weights - average) / count
    set_weights(module, average)
    return clip


def _schedule(plan: Plan, sites: int) -> np.ndarray:
    """Which sites are asked in each round. The schedule is public, so it amplifies no privacy."""
    turns, due = np.arange(sites * plan.turns), np.zeros((plan.rounds, sites), bool)
    due[turns * plan.rounds // len(turns), turns % sites] = True
    return due


def _noisy_sum(
    federation: Federation, plan: Plan, due: np.ndarray, question: dict[str, object]
) -> tuple[Floats, float]:
    """One round's sum of the sites' vectors, and the standard deviation of its noise."""
    if plan.trust == "local":
        answers = federation.ask(dict.fromkeys(np.flatnonzero(due).tolist(), question))
        return np.sum(answers, axis=0), plan.sigma * math.sqrt(len(answers))
    total = federation.add_up([question if each else {"rest": True} for each in due])
    # The secure sum rounds each entry of a site's vector, which slightly raises the sensitivity.
    sigma = plan.sigma * (SLACK + SUM_STEP * math.sqrt(len(total)))
    return randomness.noised(total, sigma) if plan.noised else total, sigma
