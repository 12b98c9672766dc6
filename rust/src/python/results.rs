//! What the core's queries return. An array that was not asked for is None.

use std::collections::HashMap;

use pyo3::prelude::*;

use super::gaps::Edge;
use super::statistics::Statistics;
use crate::data;
use crate::inference::Totals;

type Array = Option<Py<PyAny>>;

/// What a pass of the recursions found.
#[derive(Default)]
#[pyclass(frozen, get_all, module = "rhmm._core")]
pub struct Inference {
    pub log_likelihood: f64,
    pub num_observations: usize,
    pub has_gaps: bool,
    pub scores: Array,
    pub filtered: Array,
    pub predicted: Array,
    pub log_densities: Array,
    pub last: Array,
    /// With `last`: what is known of the last rows, for each sequence that ends near a gap.
    pub edges: HashMap<usize, Py<Edge>>,
    pub smoothed: Array,
    pub pairs: Array,
    pub states: Array,
    pub statistics: Option<Py<Statistics>>,
}

impl From<Totals> for Inference {
    fn from(Totals { log_likelihood, num_observations, has_gaps, .. }: Totals) -> Self {
        Self { log_likelihood, num_observations, has_gaps, ..Self::default() }
    }
}

#[pyclass(frozen, get_all, module = "rhmm._core")]
pub struct Draws {
    pub states: Array,
    pub obs: Array,
}

#[derive(Default)]
#[pyclass(frozen, get_all, module = "rhmm._core")]
pub struct Prediction {
    pub state_probs: Array,
    pub means: Array,
    pub covariances: Array,
    pub residuals: Array,
}

#[pyclass(frozen, get_all, module = "rhmm._core")]
pub struct StateHealth {
    pub occupancy: f64,
    pub at_floor: bool,
    pub collapsed: bool,
}

/// Regressors of one part that add nothing, and how many free weights they have.
#[pyclass(frozen, get_all, module = "rhmm._core")]
pub struct Redundancy {
    pub path: String,
    pub regressors: Vec<usize>,
    pub num_free: usize,
}

#[pyclass(frozen, get_all, module = "rhmm._core")]
pub struct CostlyGap {
    sequence: usize,
    argument: &'static str,
    column: usize,
    lost: usize,
    observed: usize,
    num_others: usize,
}

impl From<data::CostlyGap> for CostlyGap {
    fn from(gap: data::CostlyGap) -> Self {
        let data::CostlyGap { sequence, source, column, lost, observed, num_others } = gap;
        Self { sequence, argument: source.name(), column, lost, observed, num_others }
    }
}
