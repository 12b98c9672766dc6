//! What a family does: score rows, learn from them, and predict one.

use std::ops::Range;

use ndarray::{Array2, ArrayView2};

use super::Autoregression;
use crate::data::{Design, Frame, Inputs, OutputScales, Support};
use crate::error::{Error, Result};
use crate::inference::{DensityRows, Form};
use crate::parameters::Definition;
use crate::random::Generator;
use crate::regression::Sums;
use crate::simd::*;
use crate::transitions::Runs;

pub trait Emissions: Density + Estimation + Prediction + Send + Sync {}

impl<T: Density + Estimation + Prediction + Send + Sync> Emissions for T {}

/// Scoring, for all lanes of a run of steps. A column is one of `obs`.
pub trait Density {
    fn design(&self) -> &Design;
    fn support(&self, column: usize) -> Support;
    /// Roughly the cycles for one state and one step of all lanes.
    fn cost(&self) -> usize;
    /// Fills a column of `out` for each state. Lanes that are not `scored` may hold anything.
    fn log_densities(&self, frame: &Frame, steps: Range<usize>, scored: &[u8], out: &mut [Lanes]);

    /// The lanes of each step that have a density.
    fn scored(&self, frame: &Frame, steps: Range<usize>, out: &mut [u8]) {
        self.design().scored(frame, steps, out);
    }

    /// For a part that depends on earlier states too. It then scores, collects and predicts for
    /// each run of states, and cannot be inside another part.
    fn runs(&self) -> Option<Runs> {
        None
    }

    /// Those of its independent parts whose missing cells can be integrated out.
    fn autoregressions(&self) -> Vec<Autoregression<'_>> {
        Vec::new()
    }

    /// See `Chain::density_rows`.
    fn density_rows(&self, _frame: &Frame, _form: Form, _out: DensityRows) -> bool {
        false
    }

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
}

/// The E-step's sums, and what follows from them.
pub trait Estimation {
    /// Roughly the number of values in `zero`.
    fn sums_len(&self) -> usize;
    fn zero(&self) -> Sums;
    fn collect(&self, frame: &Frame, posterior: Rows, scored: &[u8], sums: &mut Sums);
    /// Raises the expected log-likelihood plus the log prior. `next` holds the present values.
    fn maximize(&self, sums: &Sums, scales: &OutputScales, next: &mut Definition) -> Result<()>;
    /// Of the log-likelihood; for probabilities, their expected counts. `out` holds zeros.
    fn gradient(&self, sums: &Sums, out: &mut Definition) -> Result<()>;

    /// Among its own sums, those of the independent part that explains a column.
    fn sums_of<'a>(&self, _column: usize, sums: &'a mut Sums) -> &'a mut Sums {
        sums
    }

    /// Follows the last `collect`, before the sums are merged or read.
    fn finish(&self, _sums: &mut Sums) {}

    /// Its conjugate prior, if it has one: that of `own`, or else a weak one for data with `sums`.
    fn conjugate(
        &self,
        _sums: &Sums,
        _scales: &OutputScales,
        _own: &Definition,
    ) -> Result<Option<Box<dyn Conjugate>>> {
        Ok(None)
    }

    /// What `Definition::log_prior` leaves to the part.
    fn own_log_prior(&self) -> f64 {
        0.0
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

    /// For each of a state's mixture components that has a variance of its own to shrink.
    fn component_health(&self, _state: usize, _scales: &OutputScales) -> Vec<ComponentHealth> {
        Vec::new()
    }
}

pub struct ComponentHealth {
    /// Its weight in the mixture.
    pub share: f64,
    /// As from `Estimation::floor_margin`.
    pub margin: f64,
}

/// A prior under which a part's parameters can be drawn, given the sums of one path.
pub trait Conjugate: Send + Sync {
    /// `next` holds the present values, at which the sums were collected.
    fn draw(&self, sums: &Sums, generator: &mut Generator, next: &mut Definition) -> Result<()>;
    /// None if constraints tie the states to each other or to their values.
    fn log_marginal<'a>(
        &'a self,
        sums: &'a Sums,
        own: &Definition,
    ) -> Result<Option<LogMarginal<'a>>>;
}

/// The log marginal likelihood of the rows of some states, were they one state, but for a term that
/// is the same for any grouping.
pub type LogMarginal<'a> = Box<dyn Fn(&[usize]) -> f64 + Sync + 'a>;

/// The priors of the parts inside one.
impl Conjugate for Vec<Box<dyn Conjugate>> {
    fn draw(&self, sums: &Sums, generator: &mut Generator, next: &mut Definition) -> Result<()> {
        let mut parts = self.iter().zip(&sums.children).zip(&mut next.children);
        parts.try_for_each(|((prior, sums), next)| prior.draw(sums, generator, next))
    }

    fn log_marginal<'a>(
        &'a self,
        sums: &'a Sums,
        own: &Definition,
    ) -> Result<Option<LogMarginal<'a>>> {
        let parts = self.iter().zip(&sums.children).zip(&own.children);
        let each = parts.map(|((prior, sums), own)| prior.log_marginal(sums, own));
        let each = each.collect::<Result<Option<Vec<_>>>>()?.filter(|each| !each.is_empty());
        Ok(each.map(|each| {
            Box::new(move |states: &[usize]| each.iter().map(|own| own(states)).sum()) as _
        }))
    }
}

impl dyn Emissions + '_ {
    /// As `conjugate`, with a refusal if there is none. A part with nothing free needs none.
    pub fn prior_for_sampling(
        &self,
        sums: &Sums,
        scales: &OutputScales,
        own: &Definition,
    ) -> Result<Box<dyn Conjugate>> {
        if own.num_free() == 0 {
            return Ok(Box::new(Vec::new()));
        }
        self.conjugate(sums, scales, own)?.ok_or_else(|| {
            Error::Invalid(format!(
                "gibbs needs conjugate emissions, and {} ({}) is not: it takes Gaussian ones, \
                 Poisson and Bernoulli ones without controls, and categorical ones without \
                 controls or constraints",
                own.path, own.kind
            ))
        })
    }
}

/// The distribution of one row in one state.
pub trait Prediction {
    /// Fills its own columns of `row`.
    fn sample(&self, state: usize, inputs: &Inputs, generator: &mut Generator, row: &mut [f64]);
    /// NaN if a regressor is. For an angle, the mean direction.
    fn mean(&self, state: usize, inputs: &Inputs, column: usize) -> f64;
    /// For an angle, minus twice the log of the mean resultant length, as for a wrapped normal.
    fn covariance(&self, state: usize, inputs: &Inputs, columns: [usize; 2]) -> f64;
    /// The probabilities of the values below `value`, which lies in the support, and of those above.
    fn tails(&self, state: usize, inputs: &Inputs, column: usize, value: f64) -> [f64; 2];

    /// The derivatives of its means by `inputs.lags`, with a row for each column of `obs`.
    /// Its own rows of `out` hold zeros.
    fn write_lag_weights(&self, _state: usize, _out: &mut Array2<f64>) {}

    /// Adds what lags of this covariance bring to that of the outputs where the weights are random.
    fn add_lag_noise(&self, _state: usize, _lags: ArrayView2<f64>, _out: &mut Array2<f64>) {}

    fn is_angle(&self, _column: usize) -> bool {
        false
    }
}

/// The mean direction and the variance of a mixture of angles, from each one's weight and those two.
pub fn circular_moments(angles: impl Iterator<Item = [f64; 3]>) -> [f64; 2] {
    let (mut sine, mut cosine) = (0.0, 0.0);
    for [weight, direction, variance] in angles {
        let length = weight * (-0.5 * variance).exp();
        (sine, cosine) = (sine + length * direction.sin(), cosine + length * direction.cos());
    }
    [f64::atan2(sine, cosine), -2.0 * f64::hypot(sine, cosine).min(1.0).ln()]
}
