"""What a fit returns."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from .._checks import Array

if TYPE_CHECKING:
    from .._analysis.summary import Summary
    from .._analysis.uncertainty import Derived, Kind


@dataclass(frozen=True, eq=False)
class FitResult:
    """A fitted model and how it came about. It unpacks as `(model, evolution)`.

    Attributes:
        model: The fitted model.
        log_likelihood: That of `model`.
        evolution: The log-likelihood plus the log prior: first the start's, last that of `model`.
        converged: Whether EM reached a maximum, to within `atol`.
        num_observations: The number of steps that are scored.
        optima: The distinct maxima that the search met, best first, as `(objective, count)` pairs.
            It is empty after `baum_welch`, which does not search.
    """

    model: Any
    log_likelihood: float
    evolution: Array = field(repr=False)
    converged: bool
    num_observations: int
    optima: list[tuple[float, int]] = field(default_factory=list, repr=False)

    _guess: Any = field(default=None, init=False, repr=False)
    # The data, for the summary's standard errors. It is not pickled.
    _source: Any = field(default=None, init=False, repr=False)
    _restarts: Any = field(default="auto", init=False, repr=False)
    # The number of weights on regressors that add nothing.
    _num_redundant: int = field(default=0, init=False, repr=False)
    _occupancy: list[float] = field(default_factory=list, init=False, repr=False)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.model, self.evolution))

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_source": None}

    @property
    def num_iterations(self) -> int:
        return len(self.evolution) - 1

    @cached_property
    def num_parameters(self) -> int | None:
        """How many are free. None for a Python model that has no `num_parameters` attribute."""
        count: int | None = getattr(self._guess, "num_parameters", None)
        return None if count is None else count - self._num_redundant

    def _criterion(self, penalty: float) -> float:
        if self.num_parameters is None:
            return math.nan
        return penalty * self.num_parameters - 2 * self.log_likelihood

    @property
    def aic(self) -> float:
        return self._criterion(2)

    @property
    def bic(self) -> float:
        return self._criterion(math.log(self.num_observations))

    def summary(self, kind: Kind = "observed") -> Summary:
        """Estimates, errors, durations and criteria: as text, as HTML, or by `to_frame()`.

        Args:
            kind: That of `standard_errors`.
        """
        from .._analysis.summary import summarize  # keeps `import rhmm` quick

        return summarize(self, kind)

    def derived(
        self, function: Callable[[Any], Any], kind: Kind = "observed", level: float = 0.95
    ) -> Derived:
        """`function(model)`, an array, with standard errors and intervals by the delta method.

        A value gets NaN if it hangs on parameters that are on a boundary or not identified.

        Args:
            function: A smooth function of a model, such as `expected_durations`. It is called
                twice for each parameter.
            kind: That of `standard_errors`.
            level: The probability inside each interval.
        """
        from .._analysis.uncertainty import derived

        return derived(self, function, kind, level)
