"""Encodes questions and answers as the flat dictionaries that Flower carries."""

import json
from typing import Any

import numpy as np

from hushtally_curator.columns import Floats
from hushtally_federated.sites.site import Question

Payload = dict[str, Any]


def pack(question: Question) -> Payload:
    plain = {key: value for key, value in question.items() if key != "weights"}
    weights = np.asarray(question.get("weights", ()), "<f4").tobytes()
    return {"question": json.dumps(plain), "weights": weights}


def unpack(payload: Payload) -> Question:
    return dict(json.loads(payload["question"]), weights=np.frombuffer(payload["weights"], "<f4"))


def pack_answer(answer: Floats) -> Payload:
    return {"answer": answer.astype("<f8").tobytes()}


def unpack_answer(payload: Payload) -> Floats:
    return np.frombuffer(payload["answer"], "<f8")
