"""`rhmm.fit` as a scikit-learn estimator (the `sklearn` extra)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from . import fit, forward, forward_backward, one_step_ahead, viterbi
from ._extras import require

require("sklearn", "sklearn")

from sklearn.base import BaseEstimator, DensityMixin, TransformerMixin  # noqa: E402
from sklearn.utils.validation import check_array, check_is_fitted, validate_data  # noqa: E402

__all__ = ["HMMEstimator"]


class HMMEstimator(TransformerMixin, DensityMixin, BaseEstimator):  # type: ignore[misc]
    """A hidden Markov model for `Pipeline`, `GridSearchCV` and the rest of scikit-learn.

    The rows of `X` are in time order, so split them with `TimeSeriesSplit`, or by whole sequences
    with `GroupKFold`. Controls and sequence labels are columns of `X`, which keeps them in step
    with the outputs through any split. Every call starts its sequences afresh.

    | Method | Row t of the result uses |
    |---|---|
    | `transform`, `score_samples` | rows up to t, so it is safe as a feature for prediction |
    | `predict`, `predict_proba` | the whole sequence: it **looks ahead** |

    The parameters themselves reflect all the rows that `fit` saw, later ones included.

    Args:
        num_states: The number of states. This and the keywords not listed here are `rhmm.fit`'s.
        control_columns: The columns of `X` that are controls, by position or name. Positions in
            `emission_columns`, `transition_columns` and `initial_columns` count within these.
        group_column: The column of `X` that labels each row's sequence. By default `X` is one
            sequence. All the remaining columns are outputs.

    Attributes:
        result_ (FitResult): What `rhmm.fit` returned.
        model_ (HMM): The fitted model.
    """

    def __init__(
        self,
        num_states: int = 2,
        *,
        num_lags: int = 0,
        family: str | Sequence[str] = "gaussian",
        covariance: str = "full",
        intercept: bool = True,
        shared: Any = (),
        fixed: Any = (),
        prior: Any = None,
        control_columns: Sequence[int | str] = (),
        group_column: int | str | None = None,
        emission_columns: Sequence[int | str] | None = None,
        transition_columns: Sequence[int | str] = (),
        initial_columns: Sequence[int | str] = (),
        init: str = "auto",
        stickiness: float = 0.0,
        allowed_transitions: Any = None,
        transition_prior: float | None = None,
        num_components: int = 1,
        durations: str | None = None,
        lag_form: str = "intercept",
        order_by: str = "mean",
        restarts: int | str = "auto",
        seed: int | np.random.Generator = 0,
    ) -> None:
        self.num_states = num_states
        self.num_lags = num_lags
        self.family = family
        self.covariance = covariance
        self.intercept = intercept
        self.shared = shared
        self.fixed = fixed
        self.prior = prior
        self.control_columns = control_columns
        self.group_column = group_column
        self.emission_columns = emission_columns
        self.transition_columns = transition_columns
        self.initial_columns = initial_columns
        self.init = init
        self.stickiness = stickiness
        self.allowed_transitions = allowed_transitions
        self.transition_prior = transition_prior
        self.num_components = num_components
        self.durations = durations
        self.lag_form = lag_form
        self.order_by = order_by
        self.restarts = restarts
        self.seed = seed

    def fit(self, X: Any, y: object = None) -> HMMEstimator:
        """Fit the model to `X`, which is `(T, columns)`. `y` is ignored."""
        settings = self.get_params(deep=False)
        del settings["control_columns"], settings["group_column"]
        self.result_ = fit(**self._data(X, reset=True), **settings, progress=False)
        self.model_ = self.result_.model
        return self

    def transform(self, X: Any) -> NDArray[np.float64]:
        """Filtered state probabilities, `(T, K)`. They do not look ahead."""
        return np.asarray(self._apply(forward, X).filtered_probs)

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Smoothed state probabilities, `(T, K)`. They **look ahead** to the sequence's end."""
        return np.asarray(self._apply(forward_backward, X).smoothed_probs)

    def predict(self, X: Any) -> NDArray[np.int64]:
        """The most probable path of states, `(T,)`. It **looks ahead** to the sequence's end."""
        return np.ravel(self._apply(viterbi, X).states).astype(np.int64, copy=False)

    def fit_predict(self, X: Any, y: object = None) -> NDArray[np.int64]:
        """`fit` and then `predict`, which **looks ahead**."""
        return self.fit(X).predict(X)

    def score_samples(self, X: Any) -> NDArray[np.float64]:
        """The log density of each row given the earlier ones, `(T,)`. It does not look ahead."""
        return np.ravel(self._apply(one_step_ahead, X).log_densities)

    def score(self, X: Any, y: object = None) -> float:
        """The mean log-likelihood of the scored rows. It does not look ahead.

        A model with L lags does not score a sequence's first L rows. `rhmm.select` compares
        numbers of lags on exactly the same rows.
        """
        result = self._apply(forward, X)
        count = np.sum(result.num_observations)
        if count == 0:
            raise ValueError("X: expected a row with an output and all its lags, got none")
        return float(np.sum(result.sequence_log_likelihoods) / count)

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """The names of `transform`'s columns: `state_0`, `state_1` and so on."""
        check_is_fitted(self, "model_")
        return np.array([f"state_{k}" for k in range(self.model_.num_states)], dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _apply(self, algorithm: Any, X: Any) -> Any:
        check_is_fitted(self, "model_")
        return algorithm(self.model_, **self._data(X, reset=False))

    def _data(self, X: Any, *, reset: bool) -> dict[str, Any]:
        """Split the columns of `X` into rhmm's `obs`, `controls` and `groups`."""
        table = nw.from_native(X, eager_only=True, pass_through=True)
        is_frame = isinstance(table, nw.DataFrame)
        if not is_frame:
            if np.ma.isMaskedArray(X):
                X = np.ma.filled(X.astype(np.float64), np.nan)
            X = table = check_array(X, ensure_all_finite="allow-nan")
        validate_data(self, X, reset=reset, skip_check_array=True)
        names, width = list(table.columns) if is_frame else [], int(table.shape[1])

        def locate(argument: str, column: int | str) -> int:
            if isinstance(column, str) and column in names:
                return names.index(column)
            if not isinstance(column, str) and -width <= column < width:
                return int(column) % width
            known = f"a position below {width}" + (f" or one of {names}" if names else "")
            raise ValueError(f"{argument}: expected {known}, got {column!r}")

        def take(columns: int | list[int]) -> Any:
            return table[:, columns].to_native() if is_frame else table[:, columns]

        listed = self.control_columns
        if isinstance(listed, str | int | np.integer):
            listed = [listed]
        controls = [locate("control_columns", column) for column in listed]
        group = None if self.group_column is None else locate("group_column", self.group_column)
        outputs = [column for column in range(width) if column not in (*controls, group)]
        if not outputs:
            raise ValueError("X: expected an output column besides the controls and the group")
        return {
            "obs": take(outputs),
            "controls": take(controls) if controls else None,
            "groups": None if group is None else take(group),
        }
