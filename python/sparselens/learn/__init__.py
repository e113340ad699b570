"""Dictionary learning. Each learner runs in C++, one step at a time."""

from sparselens.learn.coupled import CoupledDictionary, learn_coupled
from sparselens.learn.coupled_model import CoupledModel
from sparselens.learn.dlis_learning import coherence, dlis, dlis_gradient, dlis_update
from sparselens.learn.filters import LearnedFilters, learn_filters
from sparselens.learn.ksvd_learning import ksvd
from sparselens.learn.online import learn_dictionary
from sparselens.learn.training import LearnedDictionary

__all__ = [
    "CoupledDictionary",
    "CoupledModel",
    "LearnedDictionary",
    "LearnedFilters",
    "coherence",
    "dlis",
    "dlis_gradient",
    "dlis_update",
    "ksvd",
    "learn_coupled",
    "learn_dictionary",
    "learn_filters",
]
