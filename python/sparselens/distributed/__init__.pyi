from .coding import lasso as lasso
from .coding import omp as omp
from .learning import learn_dictionary as learn_dictionary
