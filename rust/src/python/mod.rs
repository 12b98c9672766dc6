//! The bindings. They convert, and check what the core takes on trust.

mod arrays;
mod data;
mod errors;
mod gaps;
mod gibbs;
mod hooks;
mod learning;
mod model;
mod online;
mod parts;
mod reports;
mod results;
mod search;
mod shortcuts;
mod statistics;
mod subjects;
mod utilities;

use pyo3::prelude::*;

#[pymodule]
mod _core {
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::data::Data;
    #[pymodule_export]
    use super::gaps::{Edge, Imputed, draw_missing, impute, num_near_gaps};
    #[pymodule_export]
    use super::gibbs::{Chains, gibbs};
    #[pymodule_export]
    use super::learning::{Fitted, Fitting};
    #[pymodule_export]
    use super::model::Model;
    #[pymodule_export]
    use super::online::Filter;
    #[pymodule_export]
    use super::parts::{Declaration, Parameter, Part, declarations, probabilities};
    #[pymodule_export]
    use super::reports::{
        Uncertainty, impulse_responses, map_on_threads, stationary_distributions,
    };
    #[pymodule_export]
    use super::results::{CostlyGap, Draws, Inference, Prediction, Redundancy, StateHealth};
    #[pymodule_export]
    use super::search::{Sample, Search, density_sums, diverging_origins, floored, surprises};
    #[pymodule_export]
    use super::shortcuts::{set_kernel, shortcuts_taken};
    #[pymodule_export]
    use super::statistics::Statistics;
    #[pymodule_export]
    use super::subjects::{Population, SubjectsFit, fit_subjects};
    #[pymodule_export]
    use super::utilities::{
        best_assignment, bisect, get_num_threads, merge_scales, normal_scores, resting_point,
        set_num_threads, set_vector_level, stationary_distribution, vector_levels,
        weighted_least_squares,
    };

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        crate::parallel::INTERRUPT.get_or_init(|| super::errors::check_signals);
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}

/// A symbol by which threadpoolctl tells this library from others named `_core`.
// SAFETY: no other library defines this name.
#[unsafe(no_mangle)]
extern "C" fn rhmm_num_threads() -> usize {
    crate::parallel::num_threads()
}
