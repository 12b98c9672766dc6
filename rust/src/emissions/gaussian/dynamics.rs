//! A Gaussian or Student's t part as linear dynamics, with neighbouring states in the lanes.
//!
//! A row's *terms* are its lags and its outputs, which make its window, then its controls and 1.
//! Its whitened residuals are a matrix `B` times the terms, so its squared distance is a quadratic
//! in any of them.

use std::sync::Arc;

use ndarray::{Array2, s};

use super::distances::Distances;
use super::{Gaussian, student};
use crate::data::Design;
use crate::error::Result;
use crate::linalg::add_to;
use crate::memory;
use crate::regression::Sums;
use crate::simd::special::HALF_LN_TAU;
use crate::simd::*;

/// Rows of terms are padded to a multiple of this, so that as many sums can be in flight.
pub const TERM_TILE: usize = 4;

/// A *block* is `LANES` states. The last is padded with copies of the last state.
pub struct Dynamics {
    pub design: Arc<Design>,
    pub num_states: usize,
    pub num_blocks: usize,
    pub num_outputs: usize,
    /// The cells of a window.
    pub num_cells: usize,
    /// With the padding.
    pub num_terms: usize,
    /// For each state and output, the weights of the terms in its mean.
    weights: Vec<f64>,
    /// For each state, the covariance or scale of the noise.
    pub noise: Vec<Array2<f64>>,
    /// For each state, the variance of each output's noise given that of the outputs before it.
    pub innovations: Vec<f64>,
    /// For each block, `B` by rows.
    whitened: Vec<Lanes>,
    /// For each block, the rows of `B'B` that belong to cells.
    gram: Vec<Lanes>,
    /// For each block and each number of observed outputs, the log of the normalising constant.
    log_normalizers: Vec<Lanes>,
    pub half_log_dets: Vec<Lanes>,
    /// For each block. Student's t has them.
    pub dofs: Option<Vec<Lanes>>,
}

/// A part whose missing cells can be integrated out.
#[derive(Clone, Copy)]
pub struct Autoregression<'a>(pub(super) &'a Gaussian);

/// Rows with their missing cells filled in, as one state sees them. Each slice has a vector for
/// every `LANES` rows, up to `CHUNK` of them and a multiple of `STEP_TILE`.
pub struct CompletedRows<'a> {
    pub x: Columns<'a>,
    pub y: Columns<'a>,
    pub posterior: &'a [Lanes],
    /// Times the expected precision, for Student's t.
    pub weights: &'a [Lanes],
    /// The number of observed outputs, and their squared distance given the rows before.
    pub counts: &'a [Lanes],
    pub squares: &'a mut [Lanes],
}

impl<'a> Autoregression<'a> {
    pub fn design(self) -> &'a Design {
        &self.0.coefficients.design
    }

    pub fn dynamics(self) -> Result<&'a Dynamics> {
        if let Some(dynamics) = self.0.dynamics.get() {
            return Ok(dynamics);
        }
        let (num_states, size, num_terms) = self.0.coefficients.shape;
        // The filter and the statistics hold a few more matrices of this size.
        let matrix_bytes = 8.0 * ((num_terms + size) as f64).powi(2);
        memory::require(
            8.0 * num_states.next_multiple_of(LANES) as f64 * matrix_bytes,
            "integrating out the missing cells",
        )?;
        Ok(self.0.dynamics.get_or_init(|| Dynamics::new(self.0)))
    }

    pub fn add_rows(self, state: usize, rows: CompletedRows, sums: &mut Sums) {
        let CompletedRows { x, y, posterior, weights, counts, squares } = rows;
        let mut distances = Distances::new(&self.0.coefficients, &self.0.covariances);
        distances.find_residuals(state, x, y, weights.len());
        sums.moments[state].add(x, distances.residuals(), &[], weights);
        sums.counts[state] += posterior.iter().map(Lanes::sum).sum::<f64>();
        if let Some(dof) = self.0.dof(state) {
            let [_, slope, curvature] =
                student::reweigh(dof, distances.size, |t| Some(&counts[t]), posterior, squares);
            add_to(&mut sums.derivatives[state], &[slope, curvature]);
        }
    }

    /// Adds the weighted sum of the covariances of the windows whose means `add_rows` was given.
    pub fn add_spread(self, state: usize, spread: &Array2<f64>, sums: &mut Sums) {
        let (coefficients, num_lagged) =
            (self.0.coefficients.matrix(state), self.design().num_lagged());
        let (size, moments) = (coefficients.nrows(), &mut sums.moments[state]);
        let lag_weights = coefficients.slice(s![.., 1..=num_lagged]);
        let cross = &spread.slice(s![num_lagged.., ..])
            - lag_weights.dot(&spread.slice(s![..num_lagged, ..]));
        let own = &cross.slice(s![.., num_lagged..])
            - cross.slice(s![.., ..num_lagged]).dot(&lag_weights.t());
        let first_residual = self.design().num_regressors();
        for i in 0..num_lagged {
            (i..num_lagged).for_each(|j| moments.add_product(i, j, spread[[i, j]]));
            (0..size).for_each(|d| moments.add_product(i, first_residual + d, cross[[d, i]]));
        }
        for d in 0..size {
            let others = d..if self.0.covariances.is_coupled() { size } else { d + 1 };
            others.for_each(|e| moments.add_spread(d, e, own[[d, e]]));
        }
    }
}

impl Dynamics {
    fn new(part: &Gaussian) -> Self {
        let (design, (num_states, size, _)) =
            (part.coefficients.design.clone(), part.coefficients.shape);
        let (num_lagged, num_blocks) = (design.num_lagged(), num_states.div_ceil(LANES));
        let (num_cells, bias) = (num_lagged + size, design.num_regressors() + size);
        let num_terms = (bias + 1).next_multiple_of(TERM_TILE);
        let lanes = |len: usize| vec![Lanes::ZERO; num_blocks * len];
        let noise = |k| Array2::from_shape_fn([size; 2], |(i, j)| part.covariances.entry(k, i, j));
        let mut new = Self {
            weights: Vec::with_capacity(num_states * size * num_terms),
            noise: (0..num_states).map(noise).collect(),
            innovations: part.covariances.inverse_deviations.iter().map(|x| x.powi(-2)).collect(),
            whitened: lanes(size * num_terms),
            gram: lanes(num_cells * num_terms),
            log_normalizers: lanes(size + 1),
            half_log_dets: lanes(1),
            dofs: part.dofs.as_ref().map(|_| lanes(1)),
            num_outputs: size,
            design,
            num_states,
            num_blocks,
            num_cells,
            num_terms,
        };
        for state in 0..num_states {
            let (own, mut weights) =
                (part.coefficients.matrix(state), Array2::zeros((size, num_terms)));
            weights.slice_mut(s![.., ..num_lagged]).assign(&own.slice(s![.., 1..=num_lagged]));
            weights.slice_mut(s![.., num_cells..bias]).assign(&own.slice(s![.., 1 + num_lagged..]));
            weights.column_mut(bias).assign(&own.column(0));
            new.weights.extend(&weights);
            (0..size).for_each(|d| weights[[d, num_lagged + d]] = -1.0);
            let whitened = -part.covariances.whitener(state).dot(&weights);
            let gram = whitened.slice(s![.., ..num_cells]).t().dot(&whitened);
            let normalizers = (0..=size).map(|count| match part.dof(state) {
                Some(dof) => student::scalar_log_normalizer(dof, count as f64),
                None => -HALF_LN_TAU * count as f64,
            });
            let lanes =
                state % LANES..if state + 1 == num_states { LANES } else { state % LANES + 1 };
            let put = |all: &mut [Lanes], values: &[f64]| {
                let block = &mut all[state / LANES * values.len()..];
                block.iter_mut().zip(values).for_each(|(to, &x)| to.0[lanes.clone()].fill(x));
            };
            put(&mut new.whitened, whitened.as_standard_layout().as_slice().expect("standard"));
            put(&mut new.gram, gram.as_standard_layout().as_slice().expect("standard"));
            put(&mut new.log_normalizers, &normalizers.collect::<Vec<_>>());
            put(&mut new.half_log_dets, &[part.covariances.half_log_dets[state]]);
            if let (Some(dofs), Some(dof)) = (&mut new.dofs, part.dof(state)) {
                put(dofs, &[dof]);
            }
        }
        new
    }

    pub fn num_lagged(&self) -> usize {
        self.num_cells - self.num_outputs
    }

    /// The weights of the terms in an output's mean.
    #[inline(always)]
    pub fn weights(&self, state: usize, output: usize) -> &[f64] {
        &self.weights[(state * self.num_outputs + output) * self.num_terms..][..self.num_terms]
    }

    /// `B` by rows.
    #[inline(always)]
    pub fn whitened(&self, block: usize) -> &[Lanes] {
        let len = self.num_outputs * self.num_terms;
        &self.whitened[block * len..][..len]
    }

    /// A cell's row of `B'B`.
    #[inline(always)]
    pub fn gram(&self, block: usize, cell: usize) -> &[Lanes] {
        &self.gram[(block * self.num_cells + cell) * self.num_terms..][..self.num_terms]
    }

    /// The log density of `count` observed outputs, from their squared distance and half the log
    /// determinant of their covariance or scale.
    #[inline(always)]
    pub fn log_density<S: Simd>(
        &self,
        block: usize,
        count: usize,
        square: Vector<S>,
        half_log_det: Vector<S>,
    ) -> Vector<S> {
        let s = square.simd;
        let constant =
            self.log_normalizers[block * (self.num_outputs + 1) + count].load(s) - half_log_det;
        match &self.dofs {
            None => square.mul_add(-0.5, constant),
            Some(dofs) => {
                let dof = dofs[block].load(s);
                constant - (dof + count as f64) * 0.5 * math::ln_1p(square / dof)
            }
        }
    }
}
