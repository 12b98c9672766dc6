"""The compiled core. It fills the output arrays that it is given, which must be C-ordered."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, final

from typing_extensions import Self

from ._checks import Array
from ._data.layout import Layout
from ._learning.corpus import Corpus
from ._learning.hooked import HookedProblem

__all__ = [
    "Coefficients",
    "Data",
    "Filter",
    "Fitted",
    "Fitting",
    "Model",
    "Part",
    "Sample",
    "Search",
    "Statistics",
    "Transitions",
    "__version__",
    "best_assignment",
    "density_sums",
    "diverging_origins",
    "floored",
    "get_num_threads",
    "inverse_root",
    "merge_scales",
    "normal_scores",
    "set_num_threads",
    "set_vector_level",
    "stationary_distribution",
    "surprises",
    "vector_levels",
    "weighted_least_squares",
]
__version__: str

# The sequence, the argument and column to blame, and the rows lost and observed.
_Gap: TypeAlias = tuple[int, str, int, int, int, int]
# The log-likelihood, the number of observations, and whether there were gaps.
_Summary: TypeAlias = tuple[float, int, bool]
# Values, and an id for each: equal where they are shared, negative where they are fixed.
_Tied: TypeAlias = tuple[Array, Array]
# The entries that a direction moves and by how much, and its first and longest steps.
_Nudge: TypeAlias = tuple[Sequence[tuple[int, float]], tuple[float, float]]

@final
class Data:
    def __new__(
        cls,
        layout: Layout,
        ends: Array,
        obs: Sequence[Array],
        controls: Sequence[Array],
        history: Array | None,
        required_lags: int,
    ) -> Self: ...
    def with_table(self, name: str, blocks: Sequence[Array]) -> Data: ...
    def with_starts(self, log_probs: Array, resumed: bool) -> Data: ...
    def scales(self) -> list[float]: ...
    def costly_gap(self, num_lags: int) -> _Gap | None: ...

@final
class Coefficients:
    def __new__(
        cls,
        values: Array,
        ids: Array,
        outputs: tuple[int, int],
        num_lags: int,
        controls: Sequence[int],
        ridge: float,
    ) -> Self: ...

@final
class Part:
    @staticmethod
    def gaussian(
        coefficients: Coefficients,
        covariances: _Tied,
        factors: Array,
        dofs: _Tied | None,
        prior: tuple[Array, Array, Sequence[float], Array] | None,
    ) -> Part: ...
    @staticmethod
    def categorical(coefficients: Coefficients, unconstrained: bool) -> Part: ...
    @staticmethod
    def glm(family: str, coefficients: Coefficients, second: _Tied | None) -> Part: ...

@final
class Transitions:
    @staticmethod
    def constant(
        bounds: Array, columns: Array, values: Array, fixed: Array, concentrations: Array
    ) -> Transitions: ...
    @staticmethod
    def logit(coefficients: Coefficients) -> Transitions: ...
    @staticmethod
    def given() -> Transitions: ...

@final
class Statistics:
    def __new__(cls, state: bytes) -> Self: ...
    def __getnewargs__(self) -> tuple[bytes]: ...
    def __add__(self, other: Statistics, /) -> Statistics: ...
    def __radd__(self, other: Statistics, /) -> Statistics: ...
    def with_scales(self, scales: Sequence[float]) -> Statistics: ...
    def softened(self) -> Statistics: ...
    @property
    def log_likelihood(self) -> float: ...
    @property
    def num_observations(self) -> int: ...
    @property
    def has_gaps(self) -> bool: ...
    @property
    def starts(self) -> Array: ...

@final
class Model:
    def __new__(
        cls,
        init: Array,
        init_rule: tuple[Array, Array] | None,
        transitions: Transitions,
        parts: Sequence[Part],
    ) -> Self: ...
    def parameters(self) -> list[Array]: ...
    def log_prior(self) -> float: ...
    def log_likelihood(self, data: Data, scores: Array | None) -> _Summary: ...
    def filter(
        self,
        data: Data,
        *,
        filtered: Array | None = None,
        predicted: Array | None = None,
        log_densities: Array | None = None,
        last: Array | None = None,
        scores: Array | None = None,
    ) -> _Summary: ...
    def smooth(
        self,
        data: Data,
        collect: int,
        posterior: Array | None = None,
        pairs: Array | None = None,
        scores: Array | None = None,
    ) -> Statistics: ...
    def paths(
        self, data: Data, seed: int | None, states: Array, scores: Array | None
    ) -> _Summary: ...
    def tabulate(self, data: Data, origin: int | None, out: Array | None) -> None: ...
    def predict(
        self, data: Data, seed: int, means: Array | None, residuals: Array | None
    ) -> None: ...
    def sample(self, data: Data, seed: int, states: Array, obs: Array) -> None: ...
    def forecast(self, data: Data, out: tuple[Array, Array, Array]) -> None: ...
    def level_sums(self, data: Data, centre: float) -> list[list[float]]: ...
    def expect_given_weights(self, data: Data) -> Statistics: ...
    def maximize(self, statistics: Statistics) -> Model: ...
    def gradient(self, statistics: Statistics) -> list[Array]: ...
    def information(self, data: Data, nudges: Sequence[_Nudge]) -> list[list[float]]: ...
    def transition_counts(self, statistics: Statistics) -> Array: ...
    def health(self, statistics: Statistics) -> list[tuple[float, bool, bool]]: ...
    def dependent_outputs(self, statistics: Statistics) -> list[int]: ...
    def redundant_regressors(self, statistics: Statistics) -> list[list[int]]: ...
    def costly_gap(self, data: Data) -> _Gap | None: ...

@final
class Sample:
    def __new__(
        cls,
        problem: Data | HookedProblem,
        features: Data,
        num_lags: int,
        is_discrete: Sequence[bool],
        is_coupled: bool,
        is_shared: bool,
        known: Array,
    ) -> Self: ...

@final
class Search:
    def __new__(
        cls,
        corpus: Corpus,
        num_states: int,
        allowed: Array | None,
        has_guess: bool,
        neighbour: Model | None,
        restarts: int | None,
        seed: int,
    ) -> Self: ...

def density_sums(model: Model, data: Data) -> list[list[float]]: ...
def surprises(
    model: Model, data: Data, sums: Sequence[Sequence[float]], count: int
) -> list[tuple[int, int, float]]: ...
def diverging_origins(model: Model, data: Data) -> list[int]: ...
def floored(model: Model, least: float) -> Model: ...

@final
class Fitted:
    @property
    def model(self) -> Any: ...
    @property
    def statistics(self) -> Any: ...
    @property
    def log_likelihood(self) -> float: ...
    @property
    def evolution(self) -> list[float]: ...
    @property
    def converged(self) -> bool: ...
    @property
    def stalled(self) -> bool: ...
    @property
    def optima(self) -> list[tuple[float, int]]: ...
    @property
    def diverging(self) -> list[int]: ...

@final
class Fitting:
    def __new__(
        cls,
        tolerance: float | None,
        max_iterations: int,
        accelerate: bool,
        callback: Callable[[int, Any, float], object] | None,
        progress: Callable[[str, int, float | None], object] | None,
        search: Search | None,
    ) -> Self: ...
    def native(self, guess: Model, data: Data) -> Fitted: ...
    def remote(
        self,
        guess: Model,
        expect: Callable[[Model], Statistics],
        score: Callable[[Model], float],
        scales: Sequence[float],
    ) -> Fitted: ...
    def hooked(self, guess: object, hooks: HookedProblem, num_states: int) -> Fitted: ...

@final
class Filter:
    def __new__(
        cls,
        log_probs: Sequence[float] | None,
        history: Sequence[float],
        log_likelihood: float,
        num_steps: int,
    ) -> Self: ...
    def __getnewargs__(self) -> tuple[list[float] | None, list[float], float, int]: ...
    def update(
        self, model: Model, row: object, controls: object, num_controls: int
    ) -> float | None: ...
    def advance(self, model: Model, data: Data, log_densities: Array | None) -> float: ...

def set_num_threads(count: int) -> None: ...
def get_num_threads() -> int: ...
def vector_levels() -> list[str]: ...
def set_vector_level(name: str) -> None: ...
def stationary_distribution(matrix: Array) -> Array: ...
def weighted_least_squares(x: Array, y: Array, weights: Array) -> Array: ...
def merge_scales(first: Sequence[float], second: Sequence[float]) -> list[float]: ...
def normal_scores(below: Array) -> Array: ...
def inverse_root(information: Array, flat: float) -> tuple[Array, Array]: ...
def best_assignment(scores: Array) -> list[int]: ...
