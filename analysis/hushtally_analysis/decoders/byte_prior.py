"""Which byte is likely to come next in a string, in any language.

It knows only UTF-8, and that characters tend to be of the same kind as the last. It guides the
search for strings and plays no part in testing them, so an odd spelling only needs a few more
reports.
"""

import string

import numpy as np

# A state is the kind of the last character or, past START, the bytes that one still needs.
_LOWER, _UPPER, _DIGIT, _MARK, _CONTROL, _WIDE, START = range(7)

_BYTES = {
    _LOWER: string.ascii_lowercase.encode(),
    _UPPER: string.ascii_uppercase.encode(),
    _DIGIT: string.digits.encode(),
    _MARK: f" {string.punctuation}".encode(),
    _CONTROL: bytes([*range(32), 127]),
    _WIDE: bytes(range(0xC2, 0xF5)),
}
# The chance of each kind, in that order, after each state up to START.
_KINDS = (
    (0.75, 0.05, 0.04, 0.12, 0.001, 0.04),
    (0.55, 0.25, 0.06, 0.10, 0.001, 0.04),
    (0.20, 0.10, 0.45, 0.22, 0.001, 0.03),
    (0.45, 0.20, 0.15, 0.12, 0.001, 0.08),
    (0.20, 0.20, 0.20, 0.20, 0.100, 0.10),
    (0.20, 0.02, 0.02, 0.06, 0.001, 0.70),
    (0.30, 0.30, 0.10, 0.10, 0.001, 0.20),
)

# By state and byte: the state that follows, and the log of that byte's chance.
NEXT = np.zeros((START + 4, 256), np.intp)
LOG_ODDS = np.full(NEXT.shape, -np.inf)
for _kind, _members in _BYTES.items():
    NEXT[: START + 1, list(_members)] = _kind
    LOG_ODDS[: START + 1, list(_members)] = np.log(np.array(_KINDS)[:, [_kind]] / len(_members))
NEXT[: START + 1, 0xC2:0xF5] = START + 1 + np.searchsorted([0xE0, 0xF0], range(0xC2, 0xF5), "right")
NEXT[START + 1 :, 0x80:0xC0] = [[_WIDE], [START + 1], [START + 2]]
LOG_ODDS[START + 1 :, 0x80:0xC0] = -np.log(64)
