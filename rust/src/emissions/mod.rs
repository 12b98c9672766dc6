//! The law of the outputs given the state. Each part explains some columns of `obs`.

mod categorical;
mod gaussian;
mod glm;

use std::ops::Range;
use std::sync::Arc;

pub use categorical::Categorical;
pub use gaussian::{Covariances, Gaussian, Prior, Structure};
pub use glm::glm;
use ndarray::ArrayViewMut2;

use crate::data::{Frame, OutputScales, Support};
use crate::error::Result;
use crate::random::Generator;
use crate::regression::{Coefficients, Parameter, Sums, Values};
use crate::simd::{Lanes, Rows};

pub type Part = Arc<dyn Emissions>;

pub trait Emissions: Send + Sync {
    fn coefficients(&self) -> &Coefficients;
    fn support(&self) -> Support;
    /// Roughly the cycles for one state and one step of all lanes.
    fn cost(&self) -> usize;

    /// Fills a column of `out` for each state. Lanes that are not `usable` may hold anything.
    fn log_densities(&self, frame: &Frame, steps: Range<usize>, usable: &[u8], out: &mut [Lanes]);

    /// See `Chain::relative_densities`.
    fn relative_densities(
        &self,
        _frame: &Frame,
        _steps: Range<usize>,
        _out: &mut [Lanes],
        _shifts: &mut [Lanes],
    ) -> bool {
        false
    }

    /// Roughly the number of values in `zero`.
    fn sums_len(&self) -> usize {
        let (num_states, size, num_terms) = self.coefficients().shape;
        num_states * size * (num_terms + 4).pow(2)
    }

    fn zero(&self) -> Sums;
    fn collect(&self, frame: &Frame, posterior: Rows, usable: &[u8], sums: &mut Sums);
    /// Follows the last `collect`, before the sums are merged or read.
    fn finish(&self, _sums: &mut Sums) {}

    /// Raises the expected log-likelihood plus log prior; to its maximum if there is a closed form.
    fn maximize(&self, sums: &Sums, scales: &OutputScales) -> Result<Part>;

    /// Whether `maximize` may stop short of the maximum.
    fn takes_newton_steps(&self) -> bool {
        self.coefficients().num_terms() > 1 || self.parameters().len() > 1
    }

    fn parameters(&self) -> Vec<Parameter>;
    /// None if the values are not valid.
    fn with_parameters(&self, values: &mut Values) -> Option<Part>;
    /// Of the log-likelihood, in the layout of `parameters`.
    fn gradient(&self, sums: &Sums) -> Vec<Vec<f64>>;

    fn log_prior(&self) -> f64 {
        self.coefficients().log_prior()
    }

    /// A state's least variance over the least allowed, if it has a variance of its own to shrink.
    fn floor_margin(
        &self,
        _state: usize,
        _scales: &OutputScales,
        _skip_constant_columns: bool,
    ) -> Option<f64> {
        None
    }

    // The rest describe one step, given its linear predictor `eta`.

    fn sample(&self, state: usize, eta: &[f64], generator: &mut Generator, out: &mut [f64]);
    fn mean(&self, state: usize, eta: &[f64], out: &mut [f64]);
    /// Writes the entries that are not zero.
    fn covariance(&self, state: usize, eta: &[f64], out: ArrayViewMut2<f64>);
    /// The probabilities that one output is below `value`, and that it is above.
    fn tails(&self, state: usize, eta: &[f64], output: usize, value: f64) -> [f64; 2];
}
