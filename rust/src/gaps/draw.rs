//! Draws of the missing cells given a path of states. Given that, the messages are exact.

use ndarray::{Array1, Array2, ArrayView2};
use rand::RngExt;
use rand_distr::StandardNormal;

use super::backward::Messages;
use super::quadratic::packed;
use super::{Gaps, Scope, Switching};
use crate::data::{Data, Edge, MissingLags, Sink, Source, Stretch};
use crate::error::Result;
use crate::linalg::cholesky;
use crate::parallel;
use crate::random::{self, Generator};
use crate::simd::*;

/// A draw needs a proper distribution. So a diffuse cell has one around its column's nearest value,
/// with this share of the precision that its own row would give it.
const VAGUE: f64 = 1e-2;

/// The nearest value of an output after a row of a stretch, or else before it, or else 0.
fn nearest(cells: &[f64], at: usize, size: usize) -> f64 {
    let (later, earlier) =
        (cells[at..].iter().step_by(size), cells[..=at].iter().rev().step_by(size));
    let mut values = later.take(CHUNK).chain(earlier.take(CHUNK));
    values.find(|value| !value.is_nan()).copied().unwrap_or(0.0)
}

impl Messages<'_> {
    /// Draws the outputs that a row lacks, and any lags that the history does, into `drawn`.
    fn draw(
        &mut self,
        data: &Data,
        index: usize,
        state: usize,
        drawn: &mut [f64],
        generator: &mut Generator,
    ) {
        self.load(data, index);
        vectorized!(|s| self.condition(s, state / LANES, index));
        let (window, size) = (&self.window, self.window.cells.len());
        let (dynamics, first) = (window.dynamics, index * window.dynamics.num_outputs);
        let entry = |i, j| self.quadratic[packed(i, j)].0[state % LANES];
        for (p, &cell) in window.cells.iter().enumerate() {
            let centre = || nearest(&self.cells, first + cell, dynamics.num_outputs);
            if p < window.num_lagged {
                if drawn[first + cell].is_nan() {
                    drawn[first + cell] = centre();
                }
                continue;
            }
            let earlier = (0..p).map(|j| entry(p, j) * drawn[first + window.cells[j]]);
            let (mut precision, mut slope) = (entry(p, p), entry(size, p) + earlier.sum::<f64>());
            if !window.is_modelled {
                let vague = VAGUE * dynamics.gram(state / LANES, cell)[cell].0[state % LANES];
                (precision, slope) = (precision.max(0.0) + vague, slope - vague * centre());
            }
            let noise: f64 = generator.sample(StandardNormal);
            drawn[first + cell] = noise / precision.sqrt() - slope / precision;
        }
    }
}

/// Draws the missing lags of an edge.
pub struct EdgeSampler<'a> {
    edge: &'a Edge,
    /// For each part and state, a root of the covariance.
    roots: Vec<Vec<Array2<f64>>>,
}

impl<'a> EdgeSampler<'a> {
    pub fn new(edge: &'a Edge) -> Self {
        let of_part = |part: &MissingLags| {
            let shape = [part.positions.len(); 2];
            let root = |covariance: &Vec<f64>| {
                let matrix = ArrayView2::from_shape(shape, covariance).expect("square");
                // Rounding may leave the lags of a long gap singular.
                let floor = Array2::from_diag(&matrix.diag());
                let lifted = |share: &f64| cholesky((&matrix + &floor * *share).view());
                [0.0, 1e-12, 1e-6].iter().find_map(lifted).unwrap_or_else(|| floor.mapv(f64::sqrt))
            };
            part.covariances.iter().map(root).collect()
        };
        Self { edge, roots: edge.parts.iter().map(of_part).collect() }
    }

    /// Given the state of the last row.
    pub fn draw(&self, state: usize, generator: &mut Generator, lags: &mut [f64]) {
        for (part, roots) in self.edge.parts.iter().zip(&self.roots) {
            let noise =
                Array1::from_shape_fn(part.positions.len(), |_| generator.sample(StandardNormal));
            for ((&at, mean), shift) in
                part.positions.iter().zip(&part.means[state]).zip(roots[state].dot(&noise))
            {
                lags[at] = mean + shift;
            }
        }
    }
}

/// Writes `obs` to `out`, with a draw in each missing cell of a Gaussian or Student's t part.
pub fn draw_missing(
    model: Switching,
    data: &Data,
    states: &[i64],
    seed: u64,
    out: &mut [f64],
) -> Result<()> {
    let obs = data.table(Source::Obs);
    out.chunks_mut(obs.width().max(1)).enumerate().for_each(|(row, out)| obs.read_row(row, out));
    let Some(gaps) = Gaps::find(model, data, Scope::Every)? else { return Ok(()) };
    let (out, (tasks, worth_threads)) = (Sink::new(out, obs.width()), gaps.tasks(true));
    let draw_stretch = |stretch: &Stretch, messages: &mut Messages, generator: &mut Generator| {
        let path = &states[stretch.rows.clone()];
        messages.pass_back(data, stretch, |index, weights| {
            weights.fill(0.0);
            weights[path[index] as usize] = 1.0;
        })?;
        let (dynamics, mut drawn) = (messages.window.dynamics, messages.cells.clone());
        for (index, row) in stretch.rows.clone().enumerate() {
            if row % CHUNK == 0 {
                parallel::checkpoint()?;
            }
            messages.draw(data, index, path[index] as usize, &mut drawn, generator);
            let outputs = &drawn[index * dynamics.num_outputs + dynamics.num_lagged()..];
            dynamics
                .design
                .outputs
                .clone()
                .zip(outputs)
                .for_each(|(column, &x)| out.set(row, column, x));
        }
        Ok(())
    };
    parallel::map(tasks.len(), worth_threads, |task| {
        let mut generator = random::stream(seed, task);
        gaps.parts.iter().try_for_each(|(_, dynamics)| {
            let (mut messages, stretches) =
                (Messages::new(dynamics), &gaps.patches.stretches[tasks[task].clone()]);
            stretches.iter().try_for_each(|own| draw_stretch(own, &mut messages, &mut generator))
        })
    })
    .map(drop)
}
