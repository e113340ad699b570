from collections.abc import Callable, Sequence

from sparselens._arrays import Array, Floats

_Csr = tuple[Floats, Array, Array]

def default_threads() -> int: ...
def set_default_threads(n_threads: int, /) -> None: ...
def instruction_set() -> str: ...
def available_instruction_sets() -> list[str]: ...
def row_products(left: Floats, right: Floats, n_threads: int) -> Floats: ...

class Prepared32:
    def __init__(self, dictionary: Floats, /) -> None: ...
    def lasso(
        self,
        signals: Floats,
        mask: Array | None,
        first_row: int,
        positive: bool,
        alpha: float | None,
        max_error: float | None,
        weights: Floats | None,
        l2: float,
        tol: float,
        n_threads: int,
        /,
    ) -> tuple[_Csr, int, Floats, Floats]: ...
    def omp(
        self,
        signals: Floats,
        mask: Array | None,
        first_row: int,
        positive: bool,
        n_nonzero: int | None,
        max_error: float | None,
        forward: bool,
        n_threads: int,
        /,
    ) -> tuple[_Csr, int, Floats]: ...
    def recover_quantised(
        self, lower: Floats, upper: Floats, n_nonzero: int, n_threads: int, /
    ) -> _Csr: ...

Prepared64 = Prepared32

class LearnerState:
    def __init__(
        self,
        iteration: int,
        atoms: Floats | None,
        code_gram: Floats | None,
        code_signal: Floats | None,
        idle: Floats | None,
        /,
    ) -> None: ...

class Learner:
    def step(self, n_threads: int, /) -> dict[str, float]: ...
    def state(self) -> tuple[Floats, Floats, Floats, Floats]: ...

class OnlineLearner32(Learner):
    def step_on(self, batch: Floats, n_threads: int, /) -> dict[str, float]: ...

OnlineLearner64 = OnlineLearner32

def make_online(
    signals: Floats,
    n_atoms: int,
    alpha: float,
    batch_size: int | None,
    positive: bool,
    seed: int,
    start: LearnerState,
    n_threads: int,
) -> OnlineLearner32: ...

class RemoteLearner(Learner):
    def batch_rows(self, iteration: int, /) -> Array: ...

_Means = tuple[Floats, Floats, float, float, float]

def batch_means(
    batch: Floats, atoms: Floats, alpha: float, positive: bool, n_threads: int
) -> _Means: ...
def make_remote_online32(
    shape: Sequence[int],
    fetch: Callable[[Array], Floats],
    means: Callable[[Array, Floats], _Means],
    n_atoms: int,
    alpha: float,
    batch_size: int | None,
    positive: bool,
    seed: int,
    start: LearnerState,
    n_threads: int,
    /,
) -> RemoteLearner: ...

make_remote_online64 = make_remote_online32

def make_ksvd(
    signals: Floats,
    n_atoms: int,
    n_nonzero: int,
    incoherence: float,
    seed: int,
    max_error: float | None,
    start: LearnerState,
    n_threads: int,
) -> Learner: ...
def make_dlis(
    signals: Floats,
    sensing: Floats,
    n_atoms: int,
    delta: float,
    snr: float,
    alpha: float | None,
    batch_size: int | None,
    seed: int,
    literal: bool,
    p: float,
    start: LearnerState,
    n_threads: int,
) -> Learner: ...
def dlis_gradient(
    signals: Floats, codes: Floats, sensing: Floats, delta: float, atoms: Floats, n_threads: int, /
) -> Floats: ...
def dlis_update(
    signals: Floats,
    codes: Floats,
    sensing: Floats,
    delta: float,
    previous: Floats,
    damping: float,
    n_threads: int,
    /,
) -> Floats: ...
def coherence(sensing: Floats, dictionary: Floats, n_threads: int, /) -> float: ...

class PatchGrid:
    def __init__(
        self, shape: Sequence[int], size: Sequence[int], stride: Sequence[int], /
    ) -> None: ...
    @property
    def count(self) -> int: ...
    def extract(self, image: Floats, first: int, n: int, n_threads: int) -> Floats: ...
    def accumulate(self, patches: Floats, first: int, sums: Floats, n_threads: int) -> None: ...
    def average(self, sums: Floats) -> None: ...

class LensletInverse:
    def __init__(
        self,
        projection: Floats,
        analysis: Floats,
        coupling: Floats,
        ranks: Sequence[int] | Array,
        filters: Floats,
        synthesis: Floats,
        errors: Floats,
        /,
    ) -> None: ...
    def measure(self, sensor: Floats, gain: float, n_threads: int, /) -> Floats: ...
    def residual(self, measurements: Floats, estimate: Floats, n_threads: int, /) -> Floats: ...
    def correct(
        self, residual: Floats, estimate: Floats, correction: Floats, n_threads: int
    ) -> None: ...
    def expected_error(self, rows: int, columns: int, n_threads: int, /) -> Floats: ...

class PriorRun:
    def improve(
        self, estimate: Floats, correction: Floats, hint: Floats, n_threads: int
    ) -> None: ...

class SparsePrior:
    def __init__(
        self,
        embedding: Floats,
        analysis: Floats,
        thresholds: Floats,
        synthesis: Floats,
        readout: Floats,
        /,
    ) -> None: ...
    @property
    def stages(self) -> int: ...
    def start(self, head: int, height: int, width: int, /) -> PriorRun: ...

class PlaneEncoder:
    def encode(self, step: float, worth: float, search: bool, /) -> Array: ...
    def counts(self) -> Array: ...

class Codec:
    def __init__(
        self, predictors: Sequence[Floats], atoms: Sequence[Floats], odds: Array, /
    ) -> None: ...
    def encoder(self, plane: Floats) -> PlaneEncoder: ...
    def decode(self, stream: Array, height: int, width: int, step: float, /) -> Floats: ...

class CoupledLearner32:
    def step(self, n_threads: int, /) -> tuple[float, float, float, float]: ...
    def state(self) -> tuple[Floats, Floats, Floats]: ...

CoupledLearner64 = CoupledLearner32

def make_coupled(
    low: Floats,
    high: Floats,
    n_atoms: int,
    alpha: float,
    penalties: Sequence[float],
    seed: int,
    state: tuple[Floats | None, Floats | None, Floats | None],
) -> CoupledLearner32: ...

class AnchoredMap:
    def __init__(
        self,
        projection: Floats,
        anchors: Floats,
        regressors: Floats,
        synthesis: Floats,
        symmetric: bool,
        /,
    ) -> None: ...
    def apply(self, rows: Floats, n_anchors: int, n_threads: int, /) -> Floats: ...
    def nearest(self, rows: Floats, n_anchors: int, n_threads: int, /) -> tuple[Floats, Array]: ...

def conv_lasso(
    image: Floats,
    channels: int,
    mask: Array | None,
    filters: Floats,
    height: int,
    options: tuple[float, bool, int, float, int, float],
    n_threads: int,
) -> tuple[_Csr, Floats, float, float, int, bool]: ...

class FilterLearner32:
    def step_on(
        self, image: Floats, channels: int, mask: Array | None, n_threads: int, /
    ) -> dict[str, float]: ...
    def state(self) -> tuple[Floats, Floats, Floats, Floats]: ...

FilterLearner64 = FilterLearner32

def make_filter_learner32(
    n_filters: int, shape: Sequence[int], alpha: float, seed: int, start: LearnerState, /
) -> FilterLearner32: ...

make_filter_learner64 = make_filter_learner32

class LayeredResponse:
    def __init__(
        self,
        plane: Array,
        view: Array,
        down: Array,
        across: Array,
        weight: Floats,
        planes: int,
        views: int,
        /,
    ) -> None: ...
    def apply(self, spectra: Array, rows: int, adjoint: bool, n_threads: int, /) -> Array: ...
