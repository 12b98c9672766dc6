//! One part's Gaussians over its missing cells, one for each state: the interacting multiple model
//! filter. Each row mixes them by the transitions, and then updates each under its own state.

use std::f64::consts::LN_2;

use super::ahead::Ahead;
use super::diffuse::Diffuse;
use super::quadratic::*;
use super::states::{States, UNREACHABLE};
use super::window::Window;
use crate::data::Data;
use crate::emissions::Dynamics;
use crate::simd::*;

/// An explosive state's moments stop growing here, so that a long gap cannot overflow them.
const LARGEST: f64 = 1e140;

/// Means are measured from the window's reference values.
#[derive(Clone)]
pub struct Belief<'a> {
    pub window: Window<'a>,
    /// Of the missing lags: given the state at the row before or, once mixed, at this row.
    pub prior: Triangles,
    /// Of all missing cells, given this row too.
    pub posterior: Triangles,
    /// The quadratic in the posterior's exponent, unless the row `is_diffuse`.
    pub information: Triangles,
    pub diffuse: Diffuse,
    /// Whether the row met infinite variances, or has no distribution.
    pub is_diffuse: bool,
    /// How many of the row's outputs are scored.
    pub num_scored: usize,
    pub log_densities: Vec<Lanes>,
    pub ahead: Ahead,
    room: Vec<Lanes>,
}

impl<'a> Belief<'a> {
    pub fn new(dynamics: &'a Dynamics) -> Self {
        Self {
            window: Window::new(dynamics),
            prior: Triangles::default(),
            posterior: Triangles::default(),
            information: Triangles::default(),
            diffuse: Diffuse::default(),
            is_diffuse: false,
            num_scored: 0,
            log_densities: vec![Lanes::ZERO; dynamics.num_blocks],
            ahead: Ahead::default(),
            room: vec![Lanes::ZERO; 4 * (dynamics.num_cells + 1)],
        }
    }

    /// Begins at a step whose missing lags, if it has any, are diffuse.
    pub fn open(&mut self, data: &Data, sequence: usize, step: usize) {
        self.window.open(data, sequence, step);
        self.ahead.clear();
        let (dynamics, size) = (self.window.dynamics, self.window.num_lagged);
        self.prior.resize(dynamics.num_blocks, size);
        (0..dynamics.num_blocks).for_each(|block| self.prior.block_mut(block).fill(Lanes::ZERO));
        self.diffuse = Diffuse::of_cells(dynamics.num_states, size);
    }

    /// Turns the Gaussians given the last state into ones given the next, by matching moments.
    #[inline(always)]
    pub fn mix<S: Simd>(&mut self, s: S, states: &States) {
        let (size, num_blocks) = (self.prior.size, states.filtered.len());
        if size == 0 || states.is_first || states.size == 1 {
            return;
        }
        if !self.diffuse.is_common() {
            return self.diffuse.follow_likeliest(&mut self.prior, states);
        }
        // Raw moments, times the origin's probability. The references keep the means small.
        let (len, weighted) = (triangle(size), &mut self.posterior);
        // A spare block lets the last tile of entries run over.
        weighted.resize(num_blocks + 1, size);
        for block in 0..num_blocks {
            let (own, out) = (self.prior.block(block), weighted.block_mut(block));
            let (means, probability) = (&own[packed(size, 0)..], states.filtered[block].load(s));
            for i in 0..size {
                let (mean, first) = (means[i].load(s), packed(i, 0));
                for ((out, own), other) in
                    out[first..][..=i].iter_mut().zip(&own[first..]).zip(means)
                {
                    out.store(mean.mul_add(other.load(s), own.load(s)) * probability);
                }
                out[packed(size, i)].store(mean * probability);
            }
        }
        let weighted = weighted.entries();
        for block in 0..num_blocks {
            let predicted = states.predicted[block].load(s);
            let (is_reachable, scale) = (predicted.simd_gt(UNREACHABLE), splat(s, 1.0) / predicted);
            let out = self.prior.block_mut(block);
            sized!(len - 1, [2, 5], 9, |TILE| for entries in chunks(len - 1, TILE) {
                let mut sums = [splat(s, 0.0); TILE];
                let mut rows = states.transitions[block..].iter().step_by(num_blocks);
                for origins in 0..num_blocks {
                    let tile = &weighted[origins * len + entries.start..][..TILE];
                    for (lane, weights) in (0..LANES).zip(&mut rows) {
                        for i in 0..TILE {
                            sums[i] = weights.load(s).mul_add(tile[i].0[lane], sums[i]);
                        }
                    }
                }
                let out = &mut out[entries];
                for i in 0..TILE {
                    if let Some(out) = out.get_mut(i) {
                        out.store_where(is_reachable, sums[i] * scale);
                    }
                }
            });
            let (matrix, means) = out.split_at_mut(packed(size, 0));
            for i in 0..size {
                let row = &mut matrix[packed(i, 0)..][..=i];
                let least = row[i].load(s) * ROUNDING;
                add_scaled(row, only(is_reachable, -means[i].load(s)), means);
                row[i].store(row[i].load(s).max(least));
            }
        }
    }

    /// Conditions on the row. Its log densities are right only if they are `wanted`.
    #[inline(always)]
    pub fn update<S: Simd>(&mut self, s: S, states: &States, wanted: bool) {
        let dynamics = self.window.dynamics;
        let (num_lagged, size) = (self.window.num_lagged, self.window.cells.len());
        self.is_diffuse = !self.window.is_modelled || !self.diffuse.is_empty();
        self.posterior.resize(dynamics.num_blocks, size);
        if self.is_diffuse {
            return self.update_diffuse(states);
        }
        if size > num_lagged {
            let state = states.likeliest();
            for i in num_lagged..size {
                let cell = self.window.cells[i];
                let mean = self.window.mean(state, cell - dynamics.num_lagged());
                self.window.terms[cell] = mean.clamp(-LARGEST, LARGEST);
            }
        }
        self.num_scored = self.window.num_observed();
        let needs_square = wanted || dynamics.dofs.is_some();
        self.information.resize(dynamics.num_blocks, size);
        let (of_prior, room) = self.room.split_at_mut(2 * (dynamics.num_cells + 1));
        for block in 0..dynamics.num_blocks {
            let (information, posterior) =
                (self.information.block_mut(block), self.posterior.block_mut(block));
            let residuals = &mut room[..dynamics.num_outputs];
            if needs_square && !self.ahead.write_residuals(s, &self.window, block, residuals) {
                self.window.write_residuals(s, block, residuals);
            }
            self.window.write_quadratic(s, block, needs_square.then_some(&*residuals), information);
            if num_lagged > 0 {
                let (prior, first) = (self.prior.block_mut(block), packed(num_lagged, 0));
                prior[first + num_lagged] = Lanes::ZERO;
                invert(prior, num_lagged, of_prior);
                add_scaled(&mut information[..first], splat(s, 1.0), prior);
                let vector = &mut information[packed(size, 0)..];
                add_scaled(&mut vector[..num_lagged], splat(s, 1.0), &prior[first..]);
                vector[size].add(prior[first + num_lagged].load(s));
            }
            for (out, entry) in posterior.iter_mut().zip(&*information) {
                *out = *entry;
            }
            invert(posterior, size, room);
            if !wanted || self.num_scored == 0 {
                self.log_densities[block] = Lanes::ZERO;
                continue;
            }
            // The product of the pivots, as a mantissa and an exponent, needs one logarithm.
            let (mut product, mut exponent) = (splat(s, 1.0), splat(s, 0.0));
            for i in 0..size {
                // A lag's two pivots have opposite units, so their product is in range.
                let scale = if i < num_lagged { of_prior[i].load(s) } else { splat(s, 1.0) };
                let (mantissa, power) = math::split(product * room[i].load(s) * scale);
                (product, exponent) = (mantissa, exponent + power);
            }
            let log_det =
                if size > 0 { exponent.mul_add(LN_2, math::ln(product)) } else { exponent };
            let half_log_det = log_det.mul_add(0.5, dynamics.half_log_dets[block].load(s));
            let negated = posterior[packed(size, size)].load(s);
            let log =
                dynamics.log_density(block, self.num_scored, (-negated).max(0.0), half_log_det);
            // A square that overflows is a density of zero.
            let is_finite = negated.abs().simd_lt(f64::INFINITY) & !log.is_nan();
            self.log_densities[block].store(is_finite.select(log, splat(s, f64::NEG_INFINITY)));
        }
    }

    /// Moves the references to the filtered means over all states, and the means with them.
    #[inline(always)]
    pub fn recentre<S: Simd>(&mut self, s: S, states: &States) {
        let size = self.posterior.size;
        for (i, &cell) in self.window.cells.iter().enumerate() {
            let mut sum = splat(s, 0.0);
            for (block, probability) in states.filtered.iter().enumerate() {
                let entries = self.posterior.block_mut(block);
                let [mean, variance] = [packed(size, i), packed(i, i)];
                // What has overflowed in one state must not spread to the others.
                let is_sound = entries[mean].load(s).abs().simd_lt(LARGEST)
                    & entries[variance].load(s).simd_lt(LARGEST * LARGEST);
                if !is_sound.all_true() {
                    forget(entries, size, i, is_sound.to_bitmask() as u8);
                }
                sum = entries[mean].load(s).mul_add(probability.load(s), sum);
            }
            let shift = sum.reduce_sum();
            self.window.terms[cell] += shift;
            for block in 0..states.filtered.len() {
                self.posterior.block_mut(block)[packed(size, i)].add(splat(s, -shift));
            }
        }
    }

    /// Keeps the cells that the next row reads.
    #[inline(always)]
    pub fn shift(&mut self) {
        let (first, num_blocks) = (self.window.num_leaving(), self.log_densities.len());
        let size = self.posterior.size - first;
        self.prior.resize(num_blocks, size);
        for block in 0..if size > 0 { num_blocks } else { 0 } {
            let (from, to) = (self.posterior.block(block), self.prior.block_mut(block));
            for i in 0..=size {
                let row = &from[packed(first + i, first)..];
                to[packed(i, 0)..][..=i].iter_mut().zip(row).for_each(|(to, from)| *to = *from);
            }
        }
        if self.is_diffuse {
            self.diffuse.drop_cells(first);
        }
        self.window.shift();
        self.ahead.shift();
    }
}

/// Outside the `sound` lanes, makes a cell independent of the others and as vague as can be.
#[cold]
fn forget(entries: &mut [Lanes], size: usize, cell: usize, sound: u8) {
    for lane in lanes_of(!sound) {
        (0..=size).for_each(|other| entries[symmetric(cell, other)].0[lane] = 0.0);
        entries[packed(cell, cell)].0[lane] = LARGEST * LARGEST;
    }
}
