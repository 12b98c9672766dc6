//! The one EM driver, and the search for good starts. Both see a model only through `Problem`.

mod em;
pub mod gibbs;
mod native;
pub mod search;
pub mod subjects;
#[cfg(test)]
mod tests;

pub use em::{Run, Settings, Status};
pub use native::{Engine, Native};
use ndarray::ArrayView2;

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

    /// With its probabilities and rates raised to the problem's floor, if that has one. What
    /// `maximize` returns is so already.
    fn floored(&self, model: Self::Model) -> Result<Self::Model> {
        Ok(model)
    }

    /// Whether these statistics and their objective are approximate, so that EM need not rise.
    fn is_approximate(&self, _statistics: &Self::Statistics) -> bool {
        false
    }

    /// An extrapolation beyond three successive iterates, and its length, if such models can be mixed.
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

    /// How much lower the log density of every state but the labelled one should be.
    fn label_penalty(&self) -> f64;
    /// A model fitted as though the rows had these log densities.
    fn start_from(&self, log_densities: ArrayView2<f32>) -> Result<Self::Model>;
    /// `count` paths drawn from the posterior, end to end.
    fn draw_paths(&self, model: &Self::Model, seed: u64, count: usize) -> Result<Vec<i64>>;

    /// Whether its transitions have slopes, which may be slow to show that they diverge.
    fn has_slopes(&self) -> bool {
        false
    }

    fn flaws(&self, model: &Self::Model, statistics: &Self::Statistics) -> Result<Flaws>;
}

/// The states that make an optimum spurious.
#[derive(Clone, Debug, Default)]
pub struct Flaws {
    /// Their likelihood grows without bound.
    pub collapsed: Vec<usize>,
    /// The slopes of the transitions out of them grow without bound.
    pub diverging: Vec<usize>,
}
