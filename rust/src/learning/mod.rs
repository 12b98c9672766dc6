//! The one EM driver, and the search for good starts. Both see a model only through `Problem`.

mod em;
mod features;
mod kmeans;
mod native;
mod regroup;
mod search;

pub use em::{Run, Settings};
pub use features::Features;
pub use native::{Engine, Native};
use ndarray::ArrayView2;
pub use search::search;

use crate::error::Result;

pub struct Evaluation<Statistics> {
    pub log_likelihood: f64,
    pub log_prior: f64,
    pub statistics: Option<Statistics>,
}

/// A kind of model together with its data.
pub trait Problem: Sync {
    type Model: Clone + Send + Sync;
    type Statistics: Send + Sync;

    /// The E-step. It may leave out the statistics if they are not `wanted`.
    fn evaluate(&self, model: &Self::Model, wanted: bool) -> Result<Evaluation<Self::Statistics>>;
    fn maximize(&self, model: &Self::Model, statistics: &Self::Statistics) -> Result<Self::Model>;

    /// A leap beyond three successive iterates, and its length, if such models can be mixed.
    fn extrapolate(&self, _path: [&Self::Model; 3], _reach: f64) -> Option<(Self::Model, f64)> {
        None
    }

    fn halfway(&self, _from: &Self::Model, _to: &Self::Model) -> Option<Self::Model> {
        None
    }
}

/// A problem for which starts can be made from labelled rows.
pub trait Searchable: Problem {
    /// Whether starts may run on several threads at once.
    const PARALLEL: bool;

    fn num_states(&self) -> usize;
    /// How much lower the log density of every state but the labelled one should be.
    fn label_penalty(&self) -> f64;
    /// A model fitted as though the rows had these log densities.
    fn start_from(&self, log_densities: ArrayView2<f64>) -> Result<Self::Model>;
    fn decode(&self, model: &Self::Model) -> Result<Vec<i64>>;
    fn num_collapsed(&self, model: &Self::Model, statistics: &Self::Statistics) -> Result<usize>;
}
