from . import io as io
from . import learn as learn
from . import optics as optics
from ._runtime import available_instruction_sets as available_instruction_sets
from ._runtime import instruction_set as instruction_set
from .apps.metrics import compare as compare
from .apps.plenoptic import reconstruct as reconstruct
from .apps.plenoptic import simulate as simulate
from .apps.train import train_plenoptic as train_plenoptic
from .coding import ConvergenceWarning as ConvergenceWarning
from .coding import LassoResult as LassoResult
from .coding import PreparedDictionary as PreparedDictionary
from .coding import lasso as lasso
from .inverse.prior import SparsePrior as SparsePrior
from .io.models import load as load
from .io.models import save as save
from .learn import LearnedDictionary as LearnedDictionary
from .learn import coherence as coherence
from .learn import dlis as dlis

__version__: str
