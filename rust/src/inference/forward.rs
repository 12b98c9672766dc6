//! The forward recursion, for filtering and for Viterbi alike.

use super::guard::Guard;
use super::matrix::Direction;
use super::mover::{Mover, compiled_size};
use super::weight::*;
use super::{Chain, Trellis, log_densities};
use crate::data::Data;
use crate::error::Result;
use crate::simd::*;

/// Which rows of the trellis outlive their step.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    Nothing,
    Filtered,
    All,
}

impl Trellis {
    /// Returns false as soon as `Scaled` weights might be inexact.
    ///
    /// The lanes in `inexact` enter over a lenient cut.
    pub(super) fn forward(
        &mut self,
        chain: &dyn Chain,
        data: &Data,
        keep: Keep,
        inexact: u8,
    ) -> Result<bool> {
        macro_rules! run {
            ($weight:ident, $size:expr, $guarded:literal) => {
                vectorized!(s => self.forward_as::<_, $weight<_>, $size, $guarded>(s, chain, data, keep, inexact))
            };
        }
        let size = compiled_size(chain.matrix());
        match self.form {
            Form::Scaled if chain.matrix().is_some_and(|matrix| matrix.mixes()) => {
                sized!(size, [2, 3, 4] else 0, K => run!(Scaled, K, false))
            }
            Form::Scaled => run!(Scaled, 0, true),
            Form::Best => sized!(size, [2, 3, 4] else 0, K => run!(Best, K, false)),
            Form::Wide => run!(Wide, 0, false),
        }
    }

    #[inline(always)]
    fn forward_as<S: Simd, W: Weight<S>, const K: usize, const GUARDED: bool>(
        &mut self,
        s: S,
        chain: &dyn Chain,
        data: &Data,
        keep: Keep,
        inexact: u8,
    ) -> Result<bool> {
        let (size, len) = (if K > 0 { K } else { self.num_states }, self.frame.len);
        // Rows that are not kept take turns in the same memory.
        let wrap = if keep == Keep::Nothing { 1 } else { usize::MAX };
        let wrap_gains = if keep == Keep::All { usize::MAX } else { 0 };
        let (zero, one) = (splat(s, 0.0), W::from_log(splat(s, 0.0)));
        let starting = mask(s, self.frame.starting);
        let num_moves = self.load_moves::<S, W>(s, chain)?;
        let first_row = cells_mut::<W::Cell>(&mut self.filtered, (len.min(wrap) + 1) * size);
        for (cell, log) in first_row.iter_mut().zip(&self.entering[..size]) {
            W::from_log(only(!starting, log.load(s))).store(cell);
        }

        let mut buffer = scratch::<Lanes>((size + 1) * STRIDE);
        let (shifts, densities) = buffer.split_at_mut(STRIDE);
        let mut guard = Guard::new(s, size, inexact);
        let (mut factor, mut log_factor) = (one, zero);
        let (mut log_scale, mut last_log_scale, mut last_total) = (zero, zero, one);
        let (mut possible_steps, mut last_log_factor, mut dropped) = (zero, zero, zero);
        self.num_observations = 0;

        for steps in chunks(len, (256 / size).next_multiple_of(STEP_TILE).clamp(16, CHUNK)) {
            self.num_observations +=
                log_densities(chain, data, &self.frame, steps.clone(), densities)?;
            self.relate(steps.clone(), densities, shifts);
            let mut mover = Mover::new(
                chain.matrix(),
                cells(&self.moves, num_moves),
                W::FORM,
                Direction::Forward,
            );
            let filtered = cells_mut::<W::Cell>(&mut self.filtered, (len.min(wrap) + 1) * size);
            let gains = cells_mut::<W::Cell>(&mut self.gains, (len.min(wrap_gains) + 1) * size);
            let log_scales = sized_to(&mut self.log_scales, len.min(wrap) + 1);
            let last_predicted = cells_mut::<W::Cell>(&mut self.last_predicted, size);
            let live = &self.frame.live[..=len];

            for (i, t) in steps.enumerate() {
                let densities = &densities[i..][..(size - 1) * STRIDE + 1];
                let (before, row) = two_rows(filtered, t & wrap, (t + 1) & wrap, size);
                mover.apply::<S, W, K>(s, t, live[t], before, row);
                if t == 0 {
                    for cell in row.iter_mut() {
                        W::select(starting, one, W::load(s, cell)).store(cell);
                    }
                }
                let ending = live[t] & !live[t + 1];
                if ending != 0 {
                    for (last, cell) in last_predicted.iter_mut().zip(&*row) {
                        let mut predicted = W::load(s, cell);
                        if GUARDED {
                            predicted = W::select(
                                guard.doubts(predicted.times(factor).value()),
                                W::zero(s),
                                predicted,
                            );
                        }
                        W::select(mask(s, ending), predicted, W::load(s, last)).store(last);
                    }
                    last_log_factor = mask(s, ending).select(log_factor, last_log_factor);
                }

                let gains = &mut gains[(t & wrap_gains) * size..][..size];
                let mut total = W::zero(s);
                for k in 0..size {
                    let (predicted, density) = (W::load(s, &row[k]), densities[k * STRIDE].load(s));
                    let gain = W::from_relative(density).times(factor);
                    let mut weight = predicted.times(gain);
                    if GUARDED {
                        guard.note(predicted.times(factor).value(), density);
                        weight = W::select(weight.value().simd_ge(NEGLIGIBLE), weight, W::zero(s));
                    }
                    if W::FORM != Form::Best {
                        gain.store(&mut gains[k]);
                    }
                    weight.store(&mut row[k]);
                    total = if K > 0 && k == 0 { weight } else { total.plus(weight) };
                }
                let lost =
                    if W::FORM == Form::Best { log_factor } else { shifts[i].load(s) + log_factor };
                log_scale += lost;
                log_scales[t & wrap].store(lost);
                (factor, log_factor) = total.rescaler();
                possible_steps += only(!total.is_zero(), splat(s, 1.0));
                let Some(in_doubt) =
                    (if GUARDED { guard.close(factor.value()) } else { Some(zero) })
                else {
                    return Ok(false);
                };
                if ending != 0 {
                    last_log_scale = mask(s, ending).select(log_scale, last_log_scale);
                    last_total = W::select(mask(s, ending), total, last_total);
                    dropped = mask(s, ending).select(in_doubt, dropped);
                }
            }
        }

        let (log_total, nothing) = (last_total.ln(), splat(s, f64::NEG_INFINITY));
        for (log, predicted) in
            self.leaving.iter_mut().zip(cells::<W::Cell>(&self.last_predicted, size))
        {
            log.store(raise(
                nothing,
                (W::load(s, predicted).ln() - last_log_factor) + log.load(s) - log_total,
            ));
        }
        self.scores.store(last_log_scale + log_total);
        self.possible_steps.store(possible_steps);
        self.dropped.store(dropped);
        Ok(true)
    }

    /// Fills `moves` if the transitions vary, and returns the number of cells.
    #[inline(always)]
    fn load_moves<S: Simd, W: Weight<S>>(&mut self, s: S, chain: &dyn Chain) -> Result<usize> {
        if chain.matrix().is_some() {
            return Ok(0);
        }
        let size = self.num_states;
        let moves = cells_mut::<W::Cell>(&mut self.moves, self.frame.len * size * size);
        let mut logs = scratch::<Lanes>(size * STRIDE);
        for steps in chunks(self.frame.len, CHUNK) {
            for origin in 0..size {
                chain.log_moves(&self.frame, origin, steps.clone(), &mut logs)?;
                for (j, column) in logs.chunks(STRIDE).enumerate() {
                    for (t, log) in steps.clone().zip(column) {
                        W::from_log(log.load(s)).store(&mut moves[(t * size + origin) * size + j]);
                    }
                }
            }
        }
        Ok(moves.len())
    }

    /// The number of cells in `moves`.
    pub(super) fn num_moves(&self, varying: bool) -> usize {
        if varying { self.frame.len * self.num_states.pow(2) } else { 0 }
    }
}

/// Two neighbouring rows, one to read and one to write.
#[inline(always)]
fn two_rows<C>(cells: &mut [C], read: usize, write: usize, size: usize) -> (&[C], &mut [C]) {
    let (low, high) = cells[read.min(write) * size..][..2 * size].split_at_mut(size);
    if read < write { (&low[..size], &mut high[..size]) } else { (&high[..size], &mut low[..size]) }
}
