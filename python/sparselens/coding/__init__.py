"""Sparse codes of signals. Signals and atoms are rows: ``signals ~= codes @ dictionary``."""

from sparselens.coding.convolutional import ConvLassoResult, conv_lasso, split_frequencies
from sparselens.coding.dct import dct_dictionary
from sparselens.coding.intervals import quantise
from sparselens.coding.prepared import PreparedDictionary
from sparselens.coding.results import ConvergenceWarning, LassoResult, OmpResult, QuantisedResult
from sparselens.coding.solvers import lasso, omp, recover_quantised

__all__ = [
    "ConvLassoResult",
    "ConvergenceWarning",
    "LassoResult",
    "OmpResult",
    "PreparedDictionary",
    "QuantisedResult",
    "conv_lasso",
    "dct_dictionary",
    "lasso",
    "omp",
    "quantise",
    "recover_quantised",
    "split_frequencies",
]
