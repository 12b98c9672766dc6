//! The forward recursion, for filtering and for Viterbi alike.

use std::ops::Range;

use super::kernels::segments::{Product, two_rows, with_compiled_size};
use super::matrix::{Direction, Matrix};
use super::recursion::{Keep, Recursion};
use super::relative::{Densities, steps_at_once};
use super::semiring::*;
use super::splitting::{LEAST_WRITTEN, UnderflowBound};
use super::{Chain, Trellis};
use crate::data::Data;
use crate::error::Result;
use crate::parallel;
use crate::simd::*;

/// With so many states, a chunk of steps takes far longer than a look for an interrupt.
const LEAST_INTERRUPTED: usize = 128;

/// What the recursion carries from one chunk of steps to the next.
#[derive(Default)]
struct Carry {
    /// The sum of the latest weights, as a cell.
    total: [Lanes; 2],
    /// What their logs have lost to rescaling.
    log_scale: Lanes,
    error: Lanes,
    /// The same at each segment's last step, with the log of what that step's rescaling took.
    last_total: [Lanes; 2],
    last_log_scale: Lanes,
    last_log_factor: Lanes,
    /// What `ExtendedRange` took from that step's log densities.
    last_lift: Lanes,
}

/// One chunk's densities, as `relate` leaves them.
struct Chunk<'a> {
    steps: Range<usize>,
    densities: &'a [Lanes],
    shifts: &'a [Lanes],
}

impl Trellis {
    /// Returns false as soon as `Scaled` weights might be inexact.
    ///
    /// The lanes in `inexact` enter over a lenient cut.
    pub fn forward(
        &mut self,
        chain: &dyn Chain,
        data: &Data,
        recursion: Recursion,
        inexact: u8,
    ) -> Result<bool> {
        let mut room = std::mem::take(&mut self.densities);
        let is_exact = self.forward_in(&mut room, chain, data, recursion, inexact);
        self.densities = room;
        is_exact
    }

    fn forward_in(
        &mut self,
        room: &mut Densities,
        chain: &dyn Chain,
        data: &Data,
        recursion: Recursion,
        inexact: u8,
    ) -> Result<bool> {
        let (size, matrix, mut carry) = (self.num_states, chain.matrix(), Carry::default());
        with_semiring!(self.form, |W| vectorized!(
            |s| self.begin::<_, W<_>>(s, chain, inexact, &mut carry)
        ))?;
        let are_known = room.begin(self.form);
        if !are_known {
            self.num_observations = 0;
        }
        for (index, steps) in chunks(self.frame.len, steps_at_once(size)).enumerate() {
            if size >= LEAST_INTERRUPTED {
                parallel::checkpoint()?;
            }
            let (shifts, densities) = room.of_chunk(index, size);
            if !are_known {
                self.find_densities(chain, data, steps.clone(), densities, shifts)?;
            }
            let chunk = Chunk { steps, densities, shifts };
            macro_rules! advance {
                ($weight:ident, $size:expr, $bounded:literal) => {
                    vectorized!(|s| self.advance::<_, $weight<_>, $size, $bounded>(
                        s, matrix, chunk, recursion, &mut carry
                    ))
                };
            }
            let is_exact = match self.form {
                Form::Scaled if matrix.is_some_and(Matrix::mixes) => {
                    with_compiled_size!(matrix, |K| advance!(Scaled, K, false))
                }
                Form::Scaled => advance!(Scaled, 0, true),
                Form::MaxPlus => with_compiled_size!(matrix, |K| advance!(MaxPlus, K, false)),
                Form::ExtendedRange => advance!(ExtendedRange, 0, false),
            };
            if !is_exact {
                return Ok(false);
            }
        }
        with_semiring!(self.form, |W| vectorized!(|s| self.finish::<_, W<_>>(s, &carry)));
        room.complete(self.form);
        Ok(true)
    }

    #[inline(always)]
    fn begin<S: Simd, W: Semiring<S>>(
        &mut self,
        s: S,
        chain: &dyn Chain,
        inexact: u8,
        carry: &mut Carry,
    ) -> Result<()> {
        let (size, starting) = (self.num_states, mask(s, self.frame.starting));
        let first_row = cells_mut::<W::Cell>(&mut self.filtered, size);
        let one = W::constant(s, W::FORM.entry(1.0));
        for (cell, log) in first_row.iter_mut().zip(&self.entering[..size]) {
            let is_needed = self.frame.starting != ALL_LANES;
            (if is_needed { W::from_log(only(!starting, log.load(s))) } else { one }).store(cell);
        }
        sized_to(&mut self.leaving, size);
        sized_to(&mut self.last_densities, size);
        one.store(cell_mut(&mut carry.total));
        one.store(cell_mut(&mut carry.last_total));
        carry.error.store(UnderflowBound::first_error(s, size, inexact));
        (self.possible_steps, self.dropped) = Default::default();
        if chain.matrix().is_none() { self.load_transitions::<S, W>(s, chain) } else { Ok(()) }
    }

    /// Calls nothing, so that what it carries stays in registers.
    #[inline(always)]
    fn advance<S: Simd, W: Semiring<S>, const K: usize, const BOUNDED: bool>(
        &mut self,
        s: S,
        matrix: Option<&Matrix>,
        Chunk { steps, densities, shifts }: Chunk,
        recursion: Recursion,
        carry: &mut Carry,
    ) -> bool {
        let (keep, mut least_weight) = (recursion.keep(), splat(s, 1.0));
        let size = if K > 0 { K } else { self.num_states };
        // Without a row for each step, the first one holds the latest weights between chunks.
        let kept = |least: Keep| if keep >= least { steps.clone() } else { 0..0 };
        let (for_filtered, for_gains) = (kept(Keep::Filtered), kept(Keep::All));
        let transitions = cells(&self.transitions, self.num_transitions(matrix.is_none()));
        let mut product = Product::new::<S, K>(s, matrix, transitions, W::FORM, Direction::Forward);
        let filtered = cells_mut::<W::Cell>(&mut self.filtered, (for_filtered.end + 1) * size);
        let (first_row, filtered) = filtered[for_filtered.start * size..].split_at_mut(size);
        let gains = cells_mut::<W::Cell>(&mut self.gains, for_gains.end * size);
        let mut filtered = filtered.chunks_exact_mut(size);
        let mut gains = gains[for_gains.start * size..].chunks_exact_mut(size);
        let log_scales = sized_to(&mut self.log_scales, for_filtered.end);
        let last_predicted = cells_mut::<W::Cell>(&mut self.last_predicted, size);
        let (live, starting) = (&self.frame.live[steps.start..=steps.end], self.frame.starting);
        let (densities, shifts) = (&densities[..size * STRIDE], &shifts[..STRIDE]);

        two_rows!(row, next: [W::Cell; size], K);
        row.copy_from_slice(first_row);
        let mut bound = UnderflowBound::new(carry.error.load(s), size);
        let mut total = W::load(s, cell_mut(&mut carry.total));
        let (mut log_scale, mut possible_steps) =
            (carry.log_scale.load(s), self.possible_steps.load(s));

        for i in 0..(live.len() - 1).min(CHUNK) {
            let (t, ending) = (steps.start + i, live[i] & !live[i + 1]);
            let (factor, log_factor) = total.rescaler();
            let (mut kept, mut gains) = (filtered.next(), gains.next());
            let address =
                |own: &Option<&mut [W::Cell]>| own.as_deref().unwrap_or(first_row).as_ptr();
            let count = usize::from(kept.is_some()) + usize::from(gains.is_some());
            product.fetch_ahead([address(&kept), address(&gains), first_row.as_ptr()], count);
            product.apply::<S, W, K>(s, t, live[i], row, next);
            if t == 0 {
                let one = W::from_log(splat(s, 0.0));
                for k in 0..size {
                    W::select(mask(s, starting), one, W::load(s, &next[k])).store(&mut next[k]);
                }
            }
            for k in 0..if ending != 0 { size } else { 0 } {
                let (last, mut predicted) = (&mut last_predicted[k], W::load(s, &next[k]));
                if BOUNDED {
                    let doubts = bound.doubts(predicted.times(factor).value());
                    predicted = W::select(doubts, W::zero(s), predicted);
                }
                W::select(mask(s, ending), predicted, W::load(s, last)).store(last);
            }

            let mut lift = splat(s, 0.0);
            if W::FORM == Form::ExtendedRange {
                lift = highest_reachable::<S, W>(s, next, &densities[i..]);
            }

            for k in 0..size {
                let (predicted, density) =
                    (W::load(s, &next[k]), densities[k * STRIDE + i].load(s));
                let lifted = if W::FORM == Form::ExtendedRange {
                    only(!predicted.is_zero(), density - lift)
                } else {
                    density
                };
                let gain = W::from_relative(lifted).times(factor);
                let mut weight = predicted.times(gain);
                if BOUNDED {
                    bound.note(predicted.times(factor).value(), density);
                    least_weight = least_weight.min(weight.value());
                    weight = W::select(weight.value().simd_ge(NEGLIGIBLE), weight, W::zero(s));
                }
                if let Some(kept) = &mut kept {
                    weight.store(&mut kept[k]);
                    if let Some(gains) = gains.as_mut().filter(|_| W::FORM != Form::MaxPlus) {
                        gain.store(&mut gains[k]);
                    }
                }
                weight.store(&mut row[k]);
                total = if k == 0 { weight } else { total.plus(weight) };
            }
            let lost = match W::FORM {
                Form::MaxPlus => log_factor,
                Form::Scaled => shifts[i].load(s) + log_factor,
                Form::ExtendedRange => shifts[i].load(s) + log_factor + lift,
            };
            log_scale += lost;
            if keep == Keep::Filtered && W::FORM != Form::MaxPlus {
                log_scales[t].store(lost);
            }
            possible_steps += only(!total.is_zero(), splat(s, 1.0));
            let mut in_doubt = splat(s, 0.0);
            if BOUNDED {
                let Some(mass) = bound.close(total.rescaler().0.value()) else { return false };
                in_doubt = mass;
            }
            if ending != 0 {
                let (ending, last_total) = (mask(s, ending), cell_mut(&mut carry.last_total));
                W::select(ending, total, W::load(s, last_total)).store(last_total);
                carry.last_log_scale.store_where(ending, log_scale);
                carry.last_log_factor.store_where(ending, log_factor);
                carry.last_lift.store_where(ending, lift);
                self.dropped.store_where(ending, in_doubt);
            }
        }

        if keep == Keep::Nothing {
            first_row.copy_from_slice(row);
        }
        total.store(cell_mut(&mut carry.total));
        carry.log_scale.store(log_scale);
        carry.error.store(bound.error);
        self.possible_steps.store(possible_steps);
        // A caller may resume from any filtered row, where a tiny probability can matter again.
        !(BOUNDED
            && matches!(recursion, Recursion::Filter)
            && least_weight.simd_lt(LEAST_WRITTEN).any_true())
    }

    #[inline(always)]
    fn finish<S: Simd, W: Semiring<S>>(&mut self, s: S, carry: &Carry) {
        let log_total = W::load(s, &cells(&carry.last_total, 1)[0]).ln();
        let predicted = cells::<W::Cell>(&self.last_predicted, self.num_states);
        for (k, (log, predicted)) in self.leaving.iter_mut().zip(predicted).enumerate() {
            let density = self.last_densities[k].load(s) - carry.last_lift.load(s);
            let log_predicted = W::load(s, predicted).ln() - carry.last_log_factor.load(s);
            log.store(raise(splat(s, f64::NEG_INFINITY), log_predicted + density - log_total));
        }
        if W::FORM == Form::ExtendedRange {
            normalize_logs(s, &mut self.leaving[..self.num_states]);
        }
        self.scores.store(carry.last_log_scale.load(s) + log_total);
    }

    /// Fills `transitions` with transitions that vary.
    #[inline(always)]
    fn load_transitions<S: Simd, W: Semiring<S>>(&mut self, s: S, chain: &dyn Chain) -> Result<()> {
        let size = self.num_states;
        let transitions = cells_mut::<W::Cell>(&mut self.transitions, self.frame.len * size * size);
        let mut logs = scratch::<Lanes>(size * STRIDE);
        for steps in chunks(self.frame.len, CHUNK) {
            for origin in 0..size {
                chain.log_transitions(&self.frame, origin, steps.clone(), &mut logs)?;
                for (j, column) in logs.chunks(STRIDE).enumerate() {
                    for (t, log) in steps.clone().zip(column) {
                        W::from_log(log.load(s))
                            .store(&mut transitions[(t * size + origin) * size + j]);
                    }
                }
            }
        }
        Ok(())
    }

    /// The number of cells in `transitions`.
    pub fn num_transitions(&self, varying: bool) -> usize {
        if varying { self.frame.len * self.num_states.pow(2) } else { 0 }
    }
}

/// The highest log density of a state with any weight, or zero if there is none.
///
/// Taking it out first keeps a log such as -1e30, if no path avoids it, from swamping the weights.
#[inline(always)]
fn highest_reachable<S: Simd, W: Semiring<S>>(
    s: S,
    weights: &[W::Cell],
    densities: &[Lanes],
) -> Vector<S> {
    let mut top = splat(s, f64::MIN);
    for (k, cell) in weights.iter().enumerate() {
        top = W::load(s, cell).is_zero().select(top, raise(top, densities[k * STRIDE].load(s)));
    }
    only(top.simd_gt(f64::MIN), top)
}

/// Huge logs are rounded too coarsely to stay a distribution by themselves.
#[inline(always)]
fn normalize_logs<S: Simd>(s: S, logs: &mut [Lanes]) {
    let (mut top, mut total) = (splat(s, f64::MIN), splat(s, 0.0));
    for log in logs.iter() {
        top = top.max(log.load(s));
    }
    for log in logs.iter() {
        total += math::exp(log.load(s) - top);
    }
    let log_total = math::ln(total.max(1.0));
    for log in logs {
        log.store(log.load(s) - top - log_total);
    }
}

#[inline(always)]
fn cell_mut<C: bytemuck::Pod>(room: &mut [Lanes; 2]) -> &mut C {
    &mut bytemuck::cast_slice_mut(room)[0]
}
