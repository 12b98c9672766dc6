"""Hidden Markov models with controls and autoregression, on a Rust core."""

from ._analysis.align import align
from ._analysis.chain import Segments, expected_durations, segments, stationary_distribution
from ._analysis.forecast import Forecast, forecast
from ._analysis.impute import Imputed, impute
from ._analysis.one_step import OneStepAhead, one_step_ahead
from ._analysis.online import OnlineFilter
from ._analysis.responses import impulse_responses
from ._analysis.summary import Summary
from ._analysis.uncertainty import (
    Derived,
    ParameterCovariance,
    gradient,
    parameter_covariance,
    standard_errors,
)
from ._compiled.drawing import Sample
from ._compiled.posterior import Posterior
from ._core import __version__
from ._errors import (
    CollinearityWarning,
    ConvergenceWarning,
    DegenerateStateWarning,
    ImpossibleDataError,
    SkippedRowsWarning,
    UnevenTimeWarning,
)
from ._inference import (
    BestPaths,
    Filtered,
    forward,
    forward_backward,
    log_likelihood,
    sample_posterior,
    viterbi,
)
from ._learning.bootstrap import BootstrapTest, bootstrap_test
from ._learning.em import baum_welch
from ._learning.fit import fit
from ._learning.gibbs import GibbsResult, StickyHDP, gibbs
from ._learning.least_squares import weighted_least_squares
from ._learning.result import FitResult
from ._learning.select import Selection, select
from ._learning.statistics import Statistics, expected_statistics, maximize
from ._learning.subjects import SubjectsResult, fit_subjects
from ._models.abstract import AbstractHMM
from ._models.autoregressive import AutoregressiveEmissions, AutoregressiveHMM, GaussianARHMM
from ._models.hmm import HMM, ControlledEmissionHMM
from ._parts.controlled import ControlledEmission, LinearGaussian
from ._parts.gaussian import GaussianEmissions, StudentTEmissions
from ._parts.glm import (
    BernoulliEmissions,
    BetaEmissions,
    CategoricalEmissions,
    GammaEmissions,
    NegativeBinomialEmissions,
    PoissonEmissions,
    WeibullEmissions,
)
from ._parts.independent import IndependentEmissions
from ._parts.logit import LogitInitial, LogitTransitions
from ._parts.mean_adjusted import MeanAdjustedEmissions
from ._parts.mixture import MixtureEmissions
from ._parts.precomputed import PrecomputedEmissions
from ._parts.prior import MatrixNormalInverseWishart
from ._parts.semi_markov import (
    NegativeBinomialDurations,
    PoissonDurations,
    SemiMarkovTransitions,
    TabulatedDurations,
)
from ._parts.von_mises import VonMisesEmissions
from ._parts.zero_inflated import ZeroInflatedEmissions
from ._storage import load, save
from ._threads import get_num_threads, set_num_threads

__all__ = [
    "HMM",
    "AbstractHMM",
    "AutoregressiveEmissions",
    "AutoregressiveHMM",
    "BernoulliEmissions",
    "BestPaths",
    "BetaEmissions",
    "BootstrapTest",
    "CategoricalEmissions",
    "CollinearityWarning",
    "ControlledEmission",
    "ControlledEmissionHMM",
    "ConvergenceWarning",
    "DegenerateStateWarning",
    "Derived",
    "Filtered",
    "FitResult",
    "Forecast",
    "GammaEmissions",
    "GaussianARHMM",
    "GaussianEmissions",
    "GibbsResult",
    "ImpossibleDataError",
    "Imputed",
    "IndependentEmissions",
    "LinearGaussian",
    "LogitInitial",
    "LogitTransitions",
    "MatrixNormalInverseWishart",
    "MeanAdjustedEmissions",
    "MixtureEmissions",
    "NegativeBinomialDurations",
    "NegativeBinomialEmissions",
    "OneStepAhead",
    "OnlineFilter",
    "ParameterCovariance",
    "PoissonDurations",
    "PoissonEmissions",
    "Posterior",
    "PrecomputedEmissions",
    "Sample",
    "Segments",
    "Selection",
    "SemiMarkovTransitions",
    "SkippedRowsWarning",
    "Statistics",
    "StickyHDP",
    "StudentTEmissions",
    "SubjectsResult",
    "Summary",
    "TabulatedDurations",
    "UnevenTimeWarning",
    "VonMisesEmissions",
    "WeibullEmissions",
    "ZeroInflatedEmissions",
    "__version__",
    "align",
    "baum_welch",
    "bootstrap_test",
    "expected_durations",
    "expected_statistics",
    "fit",
    "fit_subjects",
    "forecast",
    "forward",
    "forward_backward",
    "get_num_threads",
    "gibbs",
    "gradient",
    "impulse_responses",
    "impute",
    "load",
    "log_likelihood",
    "maximize",
    "one_step_ahead",
    "parameter_covariance",
    "sample_posterior",
    "save",
    "segments",
    "select",
    "set_num_threads",
    "standard_errors",
    "stationary_distribution",
    "viterbi",
    "weighted_least_squares",
]
