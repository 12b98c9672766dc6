//! Each missing cell's posterior mean and standard deviation, over all the states of its row.

use ndarray::{Array1, Array2, Axis, s};

use super::Gaps;
use super::backward::SILENT;
use super::diffuse::net;
use super::quadratic::{flat, symmetric};
use super::smoother::Smoothed;
use crate::data::Sink;
use crate::error::Result;
use crate::linalg::solve_columns;
use crate::simd::LANES;

/// For a cell that the data leaves diffuse.
const UNKNOWN: [f64; 2] = [f64::NAN, f64::INFINITY];

impl Smoothed<'_> {
    /// The mean and the variance of a missing cell in a state, in a row that is not diffuse.
    fn moments(&self, state: usize, cell: usize) -> [f64; 2] {
        let (window, posterior) = (&self.belief.window, self.posterior);
        let mut variance = posterior.get(state, cell, cell);
        // Without lags the conditional distribution is Student's t itself.
        if let Some(dofs) =
            window.dynamics.dofs.as_ref().filter(|_| window.dynamics.num_lagged() == 0)
        {
            let (dof, square) =
                (flat(dofs)[state], -posterior.get(state, posterior.size, posterior.size));
            variance *=
                (dof + square.max(0.0)) / (dof + window.num_observed() as f64 - 2.0).max(0.0);
        }
        [posterior.mean(state, cell), variance]
    }

    /// Likewise for all the cells of a diffuse row. The message comes first, and the directions of
    /// infinite variance are then estimated from it, one after another.
    fn diffuse_moments(&self, state: usize) -> Vec<[f64; 2]> {
        let (window, size) = (&self.belief.window, self.posterior.size);
        let (first, directions) = (window.num_leaving(), &self.belief.diffuse.directions[state]);
        let said = |i: usize, j: usize| match i.min(j) >= first && !self.message.is_empty() {
            true => self.message[symmetric(i - first, j - first)],
            false => 0.0,
        };
        let precision = Array2::from_shape_fn([size; 2], |(i, j)| said(i, j));
        let slope = Array1::from_shape_fn(size, |i| said(size, i));
        let mut mean = Array1::from_shape_fn(size, |i| self.posterior.mean(state, i));
        let columns = Array2::from_shape_fn((size, size + directions.len()), |(i, j)| {
            j.checked_sub(size)
                .map_or_else(|| self.posterior.get(state, i, j), |j| directions[j][i])
        });
        let system = columns.slice(s![.., ..size]).dot(&precision) + Array2::<f64>::eye(size);
        let solved = solve_columns(system.view(), columns.view());
        let mut variances = solved.diag().to_owned();
        let pull = precision.dot(&mean) + &slope;
        mean -= &solved.slice(s![.., ..size]).dot(&pull);

        let own_precision = |i: usize| {
            let cell = window.dynamics.num_lagged() + window.cells[i] % window.dynamics.num_outputs;
            window.dynamics.gram(state / LANES, cell)[cell].0[state % LANES]
        };
        let mut free = columns.slice(s![.., size..]).t().to_owned();
        let mut moved = solved.slice(s![.., size..]).t().to_owned();
        for next in 0..directions.len() {
            let (own, effect) = (free.row(next).to_owned(), moved.row(next).to_owned());
            let information = own.dot(&precision.dot(&effect));
            let scale: f64 = (0..size).map(|i| own[i] * own[i] * own_precision(i)).sum();
            if information <= SILENT * scale {
                (0..size).filter(|&i| own[i] != 0.0).for_each(|i| variances[i] = f64::INFINITY);
                continue;
            }
            mean.scaled_add(-effect.dot(&pull) / information, &effect);
            variances += &(&effect * &effect / information);
            let shares = free.dot(&precision.dot(&effect)) / information;
            for (rows, along) in [(&mut free, &own), (&mut moved, &effect)] {
                for (mut row, share) in rows.axis_iter_mut(Axis(0)).zip(&shares).skip(next + 1) {
                    row.zip_mut_with(along, |x, y| *x = net([*x, -share * y].into_iter()));
                }
            }
        }
        let of_cell =
            |i: usize| if variances[i].is_finite() { [mean[i], variances[i]] } else { UNKNOWN };
        (0..size).map(of_cell).collect()
    }
}

/// The mean and the variance of a mixture, from each component's weight, mean and variance.
pub fn mixture_moments(components: impl Iterator<Item = (f64, [f64; 2])> + Clone) -> [f64; 2] {
    let total: f64 = components.clone().map(|(weight, _)| weight).sum();
    let mean = components.clone().map(|(weight, [mean, _])| weight * mean).sum::<f64>() / total;
    let spread =
        |(weight, [own, variance]): (f64, [f64; 2])| weight * (variance + (own - mean).powi(2));
    if mean.is_nan() { UNKNOWN } else { [mean, components.map(spread).sum::<f64>() / total] }
}

impl Gaps<'_> {
    /// Writes the missing cells of its own parts. `smoothed` is as for `add_statistics`.
    pub fn impute(&self, smoothed: &[f64], [means, deviations]: [Sink; 2]) -> Result<()> {
        let visit = |row: Smoothed, (): &mut ()| {
            let window = &row.belief.window;
            if window.num_lagged == window.cells.len() {
                return;
            }
            let weights = flat(row.weights).iter().copied().enumerate().filter(|(_, w)| *w > 0.0);
            let diffuse: Vec<_> = (weights.clone().filter(|_| row.belief.is_diffuse))
                .map(|(state, _)| row.diffuse_moments(state))
                .collect();
            for (cell, output) in window.missing_outputs() {
                let [mean, variance] =
                    mixture_moments(weights.clone().enumerate().map(|(i, (state, weight))| {
                        (
                            weight,
                            diffuse
                                .get(i)
                                .map_or_else(|| row.moments(state, cell), |own| own[cell]),
                        )
                    }));
                let column = window.dynamics.design.outputs.start + output;
                means.set(row.row, column, window.terms[window.cells[cell]] + mean);
                deviations.set(row.row, column, variance.max(0.0).sqrt());
            }
        };
        self.smooth(smoothed, || (), visit, |()| {}).map(drop)
    }
}
