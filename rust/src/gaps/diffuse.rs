//! Cells of infinite variance: those missing from the first rows, or from a row without a control.
//!
//! This is the exact diffuse Kalman filter, an output at a time (Koopman and Durbin, 2000). It is
//! rare and brief, so it goes state by state.

use ndarray::{Array1, Array2, s};

use super::belief::Belief;
use super::quadratic::{Triangles, flat_mut};
use super::states::States;
use crate::simd::*;

/// A sum below this share of the size of its terms has cancelled, and is zero.
const CANCELLED: f64 = 1e-11;

/// A direction has a number for each missing cell.
#[derive(Clone, Default)]
pub struct Diffuse {
    /// For each state, the directions of infinite variance. Empty if no state has any.
    pub directions: Vec<Vec<Vec<f64>>>,
    /// For how many rows there have been any.
    pub age: usize,
}

fn unit(len: usize, index: usize) -> Vec<f64> {
    (0..len).map(|i| f64::from(i == index)).collect()
}

/// The sum, which is exactly zero if it has cancelled.
pub fn net(terms: impl Iterator<Item = f64>) -> f64 {
    let (sum, size) = terms.fold((0.0, 0.0), |(sum, size), term| (sum + term, size + term.abs()));
    if sum.abs() > CANCELLED * size { sum } else { 0.0 }
}

/// Takes from `directions` the one that best moves entry `i`, scaled to move it by 1, and leaves
/// the others so that they do not move it.
fn take_pivot(directions: &mut Vec<Vec<f64>>, i: usize) -> Option<Vec<f64>> {
    let reach = |&own: &usize| directions[own][i].abs();
    let moving = (0..directions.len()).filter(|own| reach(own) > 0.0);
    let mut pivot = directions.swap_remove(moving.max_by(|a, b| reach(a).total_cmp(&reach(b)))?);
    let scale = pivot[i];
    pivot.iter_mut().for_each(|entry| *entry /= scale);
    for other in directions {
        let share = other[i];
        other.iter_mut().zip(&pivot).for_each(|(x, p)| *x = net([*x, -share * p].into_iter()));
    }
    Some(pivot)
}

impl Diffuse {
    /// With all of `size` cells diffuse.
    pub fn of_cells(num_states: usize, size: usize) -> Self {
        let all = (0..size).map(|cell| unit(size, cell)).collect();
        Self { directions: vec![all; if size > 0 { num_states } else { 0 }], age: 0 }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.directions.is_empty()
    }

    pub fn touches(&self, state: usize, cell: usize) -> bool {
        self.directions.get(state).is_some_and(|own| own.iter().any(|one| one[cell] != 0.0))
    }

    /// Whether it is just some whole cells, the same in every state. Only then can states mix.
    #[inline(always)]
    pub fn is_common(&self) -> bool {
        let Some(first) = self.directions.first() else { return true };
        let size = first.first().map_or(0, Vec::len);
        let touched = |state| (0..size).filter(move |&cell| self.touches(state, cell));
        touched(0).count() == first.len()
            && (self.directions.iter().enumerate())
                .all(|(state, own)| own.len() == first.len() && touched(state).eq(touched(0)))
    }

    /// In place of mixing, which would widen the directions without end, each state takes over the
    /// Gaussian of its likeliest origin.
    pub fn follow_likeliest(&mut self, prior: &mut Triangles, states: &States) {
        let (before, directions) = (prior.clone(), self.directions.clone());
        for state in (0..states.size).filter(|&state| states.is_reachable(state)) {
            let by_weight =
                |&a: &usize, &b: &usize| states.pair(a, state).total_cmp(&states.pair(b, state));
            let origin = (0..states.size).max_by(by_weight).unwrap_or(state);
            prior.set(state, |i, j| before.get(origin, i, j));
            self.directions[state].clone_from(&directions[origin]);
        }
    }

    /// Forgets the first `count` cells, and any direction that then adds nothing.
    pub fn drop_cells(&mut self, count: usize) {
        for own in &mut self.directions {
            let mut rest: Vec<_> = own.iter().map(|one| one[count..].to_vec()).collect();
            let size = rest.first().map_or(0, Vec::len);
            *own = (0..size).filter_map(|cell| take_pivot(&mut rest, cell)).collect();
        }
        self.age += 1;
        if self.directions.iter().all(Vec::is_empty) {
            *self = Self::default();
        }
    }
}

/// One state's Gaussian over the missing lags, and then all the row's outputs.
struct Joint {
    mean: Array1<f64>,
    covariance: Array2<f64>,
    directions: Vec<Vec<f64>>,
}

impl Joint {
    /// Conditions on entry `i` being 0. Returns its squared distance and its variance, which is at
    /// least `least`, unless it was diffuse.
    fn observe(&mut self, i: usize, least: f64) -> Option<[f64; 2]> {
        let (residual, variance) = (-self.mean[i], self.covariance[[i, i]].max(least));
        let (cross, pivot) =
            (self.covariance.row(i).to_owned(), take_pivot(&mut self.directions, i));
        let terms = pivot.is_none().then_some([residual * residual / variance, variance]);
        let gain = pivot.map_or_else(|| &cross / variance, Array1::from);
        self.mean.scaled_add(residual, &gain);
        for ((a, b), entry) in self.covariance.indexed_iter_mut() {
            *entry += gain[a] * gain[b] * variance - (gain[a] * cross[b] + cross[a] * gain[b]);
        }
        terms
    }
}

impl Belief<'_> {
    fn joint(&self, state: usize) -> Joint {
        let (window, dynamics) = (&self.window, self.window.dynamics);
        let (lagged, len) = (window.num_lagged, window.num_lagged + dynamics.num_outputs);
        let weight = |(i, j): (usize, usize)| match i.checked_sub(lagged) {
            Some(output) if window.is_modelled => dynamics.weights(state, output)[window.cells[j]],
            _ => f64::from(i == j),
        };
        let weights = Array2::from_shape_fn((len, lagged), weight);
        let prior = Array2::from_shape_fn([lagged; 2], |(i, j)| self.prior.get(state, i, j));
        let carried = |direction: &Vec<f64>| {
            let of_row = |i| net(direction.iter().enumerate().map(|(j, x)| weights[[i, j]] * x));
            (0..len).map(of_row).collect()
        };
        let mut joint = Joint {
            mean: weights.dot(&Array1::from_shape_fn(lagged, |i| self.prior.mean(state, i))),
            covariance: weights.dot(&prior).dot(&weights.t()),
            directions: self.diffuse.directions[state].iter().map(carried).collect(),
        };
        if window.is_modelled {
            for (output, mean) in joint.mean.iter_mut().skip(lagged).enumerate() {
                *mean += window.mean(state, output) - window.terms[dynamics.num_lagged() + output];
            }
            joint
                .covariance
                .slice_mut(s![lagged.., lagged..])
                .scaled_add(1.0, &dynamics.noise[state]);
        } else {
            joint.directions.extend(window.missing_outputs().map(|(_, d)| unit(len, lagged + d)));
        }
        joint
    }

    /// An output that is diffuse in any state that can be reached is scored in none, so that all
    /// states have densities in the same units.
    pub(super) fn update_diffuse(&mut self, states: &States) {
        let (dynamics, lagged) = (self.window.dynamics, self.window.num_lagged);
        self.log_densities.fill(Lanes::ZERO);
        self.num_scored = 0;
        if self.window.cells.is_empty() {
            return;
        }
        let missing: Vec<usize> = self.window.missing_outputs().map(|(_, output)| output).collect();
        let is_observed = |output: &usize| self.window.is_modelled && !missing.contains(output);
        let observed: Vec<usize> = (0..dynamics.num_outputs).filter(is_observed).collect();
        let kept: Vec<usize> = (0..lagged).chain(missing.iter().map(|d| lagged + d)).collect();
        self.diffuse.directions.resize(states.size, Vec::new());
        let (mut terms, mut is_scored) = (Vec::new(), vec![true; observed.len()]);
        for state in 0..states.size {
            let mut joint = self.joint(state);
            for (&output, is_scored) in observed.iter().zip(&mut is_scored) {
                let least = dynamics.innovations[state * dynamics.num_outputs + output];
                let own = joint.observe(lagged + output, least);
                *is_scored &= own.is_some() || !states.is_reachable(state);
                terms.push(own.unwrap_or([0.0, 1.0]));
            }
            self.posterior.set(state, |i, j| match [i, j].map(|index| kept.get(index)) {
                [Some(&i), Some(&j)] => joint.covariance[[i, j]],
                [_, j] => j.map_or(0.0, |&j| joint.mean[j]),
            });
            let of_kept = |one: &Vec<f64>| kept.iter().map(|&i| one[i]).collect();
            self.diffuse.directions[state] = joint.directions.iter().map(of_kept).collect();
        }
        self.num_scored = is_scored.iter().filter(|&&own| own).count();
        let [mut squares, mut logs] = [self.log_densities.clone(), self.log_densities.clone()];
        for (state, terms) in terms.chunks(observed.len().max(1)).enumerate() {
            for ([square, variance], _) in terms.iter().zip(&is_scored).filter(|(_, own)| **own) {
                flat_mut(&mut squares)[state] += square;
                flat_mut(&mut logs)[state] += 0.5 * variance.ln();
            }
        }
        vectorized!(|s| for (block, out) in self.log_densities.iter_mut().enumerate() {
            let square = squares[block].load(s);
            out.store(dynamics.log_density(block, self.num_scored, square, logs[block].load(s)));
            let entries = self.posterior.block_mut(block);
            entries[entries.len() - 1].store(-square);
            // The lanes past the last state follow that state, as their dynamics do.
            let last = (states.size - 1 - block * LANES).min(LANES - 1);
            entries.iter_mut().for_each(|entry| {
                let value = entry.0[last];
                entry.0[last..].fill(value);
            });
        });
    }
}
