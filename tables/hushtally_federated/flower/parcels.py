"""Questions and answers as the flat records that Flower carries."""

import json
from typing import Any

import numpy as np

from hushtally_curator.columns import Floats
from hushtally_federated.sites.site import Question

Parcel = dict[str, Any]


def pack(question: Question) -> Parcel:
    plain = {key: value for key, value in question.items() if key != "weights"}
    weights = np.asarray(question.get("weights", ()), "<f4").tobytes()
    return {"question": json.dumps(plain), "weights": weights}


def unpack(parcel: Parcel) -> Question:
    return dict(json.loads(parcel["question"]), weights=np.frombuffer(parcel["weights"], "<f4"))


def pack_answer(answer: Floats) -> Parcel:
    return {"answer": answer.astype("<f8").tobytes()}


def unpack_answer(parcel: Parcel) -> Floats:
    return np.frombuffer(parcel["answer"], "<f8")
