//! A chain with its data, and random ones.

use std::ops::Range;
use std::sync::Arc;

use crate::data::{Data, Frame, Source, Support};
use crate::error::Result;
use crate::inference::{Chain, Matrix, Pattern, StateMap};
use crate::random::Generator;
use crate::simd::{LANES, Lanes, STRIDE};
use ndarray::{Array2, ArrayView2, Axis, s};
use rand::RngExt;

pub struct Case {
    pub start: Vec<f64>,
    pub transitions: Array2<f64>,
    pub map: Option<StateMap>,
    /// Whether the recursions are told that the transitions vary.
    pub varying: bool,
    /// A column for each emitting state.
    pub log_densities: Array2<f64>,
    /// One column of model states or -1, or none.
    pub known: Array2<f64>,
    pub ends: Vec<usize>,
    matrix: Matrix,
    supports: Vec<Support>,
}

impl Case {
    /// `weights` need not sum to 1. Its zeros are left out of the matrix's pattern.
    pub fn new(weights: Array2<f64>, log_densities: Array2<f64>, lengths: &[usize]) -> Self {
        let size = weights.nrows();
        let transitions = &weights / &weights.sum_axis(Axis(1)).insert_axis(Axis(1));
        let (mut pattern, mut values) = (Pattern { bounds: vec![0], columns: vec![] }, vec![]);
        for row in transitions.rows() {
            pattern.columns.extend((0..size).filter(|&j| row[j] > 0.0));
            values.extend(row.iter().filter(|&&p| p > 0.0));
            pattern.bounds.push(values.len());
        }
        Self {
            start: vec![1.0 / size as f64; size],
            transitions,
            map: None,
            varying: false,
            known: Array2::zeros((log_densities.nrows(), 0)),
            ends: (1..=lengths.len()).map(|count| lengths[..count].iter().sum()).collect(),
            matrix: Matrix::new(Arc::new(pattern), values),
            supports: vec![Support::LogDensity; log_densities.ncols()],
            log_densities,
        }
    }

    pub fn data(&self) -> Data<'_> {
        Data::new(&self.ends)
            .with(Source::Obs, self.log_densities.view().into())
            .with(Source::Known, self.known.view().into())
    }

    pub fn pattern(&self) -> &Pattern {
        &self.matrix.pattern
    }

    pub fn model_state(&self, state: usize) -> usize {
        self.map.as_ref().map_or(state, |map| map.of(state))
    }

    pub fn emitting_state(&self, state: usize) -> usize {
        let shared = self.map.as_ref().filter(|map| map.shares_densities());
        shared.map_or(state, |map| map.of(state))
    }

    /// For each chain state, with known states applied.
    pub fn chain_densities(&self) -> Array2<f64> {
        Array2::from_shape_fn((self.log_densities.nrows(), self.num_states()), |(row, state)| {
            match self.known.get([row, 0]) {
                Some(&known) if known >= 0.0 && known as usize != self.model_state(state) => {
                    f64::NEG_INFINITY
                }
                _ => self.log_densities[[row, self.emitting_state(state)]],
            }
        })
    }

    pub fn sequences<'a>(&self, rows: &'a Array2<f64>) -> Vec<ArrayView2<'a, f64>> {
        (0..self.ends.len()).map(|index| rows.slice(s![self.data().rows_of(index), ..])).collect()
    }
}

impl Chain for Case {
    fn num_states(&self) -> usize {
        self.start.len()
    }

    fn state_map(&self) -> Option<&StateMap> {
        self.map.as_ref()
    }

    fn num_lags(&self) -> usize {
        0
    }

    fn supports(&self) -> &[Support] {
        &self.supports
    }

    fn density_cost(&self) -> usize {
        self.supports.len()
    }

    fn matrix(&self) -> Option<&Matrix> {
        (!self.varying).then_some(&self.matrix)
    }

    fn log_start(&self, _frame: &Frame, out: &mut [Lanes]) -> Result<()> {
        out.iter_mut().zip(&self.start).for_each(|(out, p)| *out = Lanes([p.ln(); LANES]));
        Ok(())
    }

    fn log_transitions(
        &self,
        _frame: &Frame,
        origin: usize,
        _steps: Range<usize>,
        out: &mut [Lanes],
    ) -> Result<()> {
        for (column, p) in out.chunks_mut(STRIDE).zip(self.transitions.row(origin)) {
            column.fill(Lanes([p.ln(); LANES]));
        }
        Ok(())
    }

    fn log_densities(
        &self,
        frame: &Frame,
        steps: Range<usize>,
        out: &mut [Lanes],
        scored: &mut [u8],
    ) {
        for state in 0..self.supports.len() {
            let column = frame.column(Source::Obs, state, steps.clone());
            out[state * STRIDE..][..steps.len()].copy_from_slice(column);
        }
        scored.copy_from_slice(&frame.live[steps]);
    }
}

/// Uniform between `-spread` and 0.
pub fn random_logs(generator: &mut Generator, shape: [usize; 2], spread: f64) -> Array2<f64> {
    Array2::from_shape_simple_fn(shape, || -spread * generator.random::<f64>())
}

/// Every state may stay, and has each other transition with probability `fill`.
pub fn random_weights(generator: &mut Generator, size: usize, fill: f64) -> Array2<f64> {
    Array2::from_shape_fn((size, size), |(i, j)| {
        f64::from(i == j || generator.random_bool(fill)) * generator.random_range(0.05..1.0)
    })
}

/// State `i` passes to `i + d` with weight `steps[d]`, around a ring or not.
pub fn banded(size: usize, steps: &[f64], is_ring: bool) -> Array2<f64> {
    Array2::from_shape_fn((size, size), |(i, j)| {
        let step = steps.get((j + size - i) % size).filter(|_| is_ring || j >= i);
        step.copied().unwrap_or(0.0)
    })
}

/// Unit Gaussians `gap` apart, on rows near the means of `path`.
pub fn along(size: usize, gap: f64, path: impl Iterator<Item = usize>) -> Array2<f64> {
    let generator = &mut crate::random::stream(0, size);
    let values: Vec<f64> =
        path.map(|state| gap * state as f64 + generator.random_range(-1.5..1.5)).collect();
    Array2::from_shape_fn((values.len(), size), |(row, state)| {
        -0.5 * (values[row] - gap * state as f64).powi(2)
    })
}
