"""Dictionary learning. Each learner runs in C++, one step at a time."""

from sparselens.learn.incoherent import coherence, dlis, dlis_gradient, dlis_update
from sparselens.learn.online import learn_dictionary
from sparselens.learn.pursuit import ksvd
from sparselens.learn.training import LearnedDictionary

__all__ = [
    "LearnedDictionary",
    "coherence",
    "dlis",
    "dlis_gradient",
    "dlis_update",
    "ksvd",
    "learn_dictionary",
]
