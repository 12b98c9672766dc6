//! The forward recursion, for filtering and for Viterbi alike.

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
    pub(super) fn forward(&mut self, chain: &dyn Chain, data: &Data, keep: Keep) -> Result<bool> {
        let size = compiled_size(chain.matrix());
        match self.form {
            Form::Scaled => sized!(size, [2, 3, 4] else 0, K => {
                vectorized!(s => self.forward_as::<_, Scaled<_>, K>(s, chain, data, keep))
            }),
            Form::Best => sized!(size, [2, 3, 4] else 0, K => {
                vectorized!(s => self.forward_as::<_, Best<_>, K>(s, chain, data, keep))
            }),
            Form::Wide => vectorized!(s => self.forward_as::<_, Wide<_>, 0>(s, chain, data, keep)),
        }
    }

    #[inline(always)]
    fn forward_as<S: Simd, W: Weight<S>, const K: usize>(
        &mut self,
        s: S,
        chain: &dyn Chain,
        data: &Data,
        keep: Keep,
    ) -> Result<bool> {
        let (size, len) = (if K > 0 { K } else { self.num_states }, self.frame.len);
        let num_moves = self.load_moves::<S, W>(s, chain)?;
        let mover =
            Mover::new(chain.matrix(), cells(&self.moves, num_moves), W::FORM, Direction::Forward);
        // Rows that are not kept take turns in the same memory.
        let wrap = if keep == Keep::Nothing { 1 } else { usize::MAX };
        let wrap_gains = if keep == Keep::All { usize::MAX } else { 0 };
        let filtered = cells_mut::<W::Cell>(&mut self.filtered, (len.min(wrap) + 1) * size);
        let gains = cells_mut::<W::Cell>(&mut self.gains, (len.min(wrap_gains) + 1) * size);
        let log_scales = sized_to(&mut self.log_scales, len.min(wrap) + 1);
        let last_predicted = cells_mut::<W::Cell>(&mut self.last_predicted, size);
        let (entering, leaving) = (&self.entering[..size], sized_to(&mut self.leaving, size));
        let mut densities = scratch::<Lanes>(size * STRIDE);
        let densities = &mut densities[..size * STRIDE];
        let (live, starting) = (&self.frame.live[..=len], mask(s, self.frame.starting));

        let (zero, one) = (splat(s, 0.0), W::from_log(splat(s, 0.0)));
        for k in 0..size {
            W::from_log(only(!starting, entering[k].load(s))).store(&mut filtered[k]);
        }
        let (mut factor, mut log_factor) = (one, zero);
        let (mut log_scale, mut last_log_scale, mut last_total) = (zero, zero, one);
        let (mut lowest, mut possible_steps) = (splat(s, 1.0), zero);
        self.num_observations = 0;

        for steps in chunks(len, (256 / size).next_multiple_of(STEP_TILE).clamp(16, CHUNK)) {
            self.num_observations +=
                log_densities(chain, data, &self.frame, steps.clone(), densities)?;
            for t in steps.clone() {
                let logs = &mut densities[t - steps.start..][..(size - 1) * STRIDE + 1];
                let (before, row) = two_rows(filtered, t & wrap, (t + 1) & wrap, size);
                mover.apply::<S, W, K>(s, t, before, row);
                if t == 0 {
                    // The initial law joins the densities, where its zeros cannot harm scaling.
                    for k in 0..size {
                        W::select(starting, one, W::load(s, &row[k])).store(&mut row[k]);
                        logs[k * STRIDE].add(only(starting, entering[k].load(s)));
                    }
                }
                let mut shift = splat(s, f64::MIN);
                for k in 0..size {
                    shift = raise(shift, logs[k * STRIDE].load(s));
                }
                let ending = live[t] & !live[t + 1];
                if ending != 0 {
                    for k in 0..size {
                        let (predicted, other) =
                            (W::load(s, &row[k]), W::load(s, &last_predicted[k]));
                        W::select(mask(s, ending), predicted, other).store(&mut last_predicted[k]);
                        let log_gain = logs[k * STRIDE].load(s) - shift - log_factor;
                        leaving[k].store_where(mask(s, ending), log_gain);
                    }
                }

                let gains = &mut gains[(t & wrap_gains) * size..][..size];
                let mut total = W::zero(s);
                for k in 0..size {
                    let predicted = W::load(s, &row[k]);
                    let gain = W::from_log(logs[k * STRIDE].load(s) - shift).times(factor);
                    if W::FORM == Form::Scaled {
                        lowest = lowest.min(predicted.times(factor).value());
                    }
                    if W::FORM != Form::Best {
                        gain.store(&mut gains[k]);
                    }
                    predicted.times(gain).store(&mut row[k]);
                    total = if k == 0 {
                        predicted.times(gain)
                    } else {
                        total.plus(predicted.times(gain))
                    };
                }
                log_scale += shift + log_factor;
                log_scales[t & wrap].store(shift + log_factor);
                (factor, log_factor) = total.rescaler();
                if W::FORM == Form::Scaled {
                    lowest = total.value().simd_ge(lowest).select(lowest, total.value());
                } else {
                    possible_steps += only(!total.is_zero(), splat(s, 1.0));
                }
                if ending != 0 {
                    last_log_scale = mask(s, ending).select(log_scale, last_log_scale);
                    last_total = W::select(mask(s, ending), total, last_total);
                }
                if W::FORM == Form::Scaled && !lowest.simd_ge(SCALED_FLOOR).all_true() {
                    return Ok(false);
                }
            }
        }

        let (log_total, nothing) = (last_total.ln(), splat(s, f64::NEG_INFINITY));
        for k in 0..size {
            let log = W::load(s, &last_predicted[k]).ln() + leaving[k].load(s) - log_total;
            leaving[k].store(raise(nothing, log));
        }
        self.scores.store(last_log_scale + log_total);
        self.possible_steps.store(if W::FORM == Form::Scaled { -nothing } else { possible_steps });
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
