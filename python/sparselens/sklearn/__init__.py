"""scikit-learn transformers, with the parameter names of scikit-learn's own."""

from sparselens._runtime import require_extra

require_extra("sklearn", "scikit-learn", "sklearn")

from sparselens.sklearn.coders import KSVD, DictionaryLearning, SparseCoder  # noqa: E402
from sparselens.sklearn.features import MultipathFeatures  # noqa: E402

__all__ = ["KSVD", "DictionaryLearning", "MultipathFeatures", "SparseCoder"]
