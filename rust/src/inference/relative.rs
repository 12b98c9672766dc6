//! Each row's densities relative to its highest, in the form that the recursion takes.

use std::ops::Range;

use super::semiring::{Form, NEGLIGIBLE};
use super::{Chain, Trellis, log_densities};
use crate::data::{Data, Source};
use crate::error::Result;
use crate::simd::*;

impl Trellis {
    /// Fills `densities` with what `from_relative` takes, and `shifts` with the logs left out.
    pub fn find_densities(
        &mut self,
        chain: &dyn Chain,
        data: &Data,
        steps: Range<usize>,
        densities: &mut [Lanes],
        shifts: &mut [Lanes],
    ) -> Result<()> {
        let (frame, live) = (&self.frame, self.frame.live[steps.start]);
        // First and last steps, gaps and known states all need the logs.
        let is_plain = self.form == Form::Scaled
            && steps.start >= frame.complete_from.max(usize::from(frame.starting != 0))
            && live == frame.live[steps.end]
            // Idle lanes would get the densities of a placeholder, which could raise the underflow bound.
            && (live == ALL_LANES || chain.matrix().is_some_and(|matrix| matrix.mixes()))
            && !frame.has_gaps.contains(&true)
            && [Source::Known, Source::Densities].iter().all(|&own| data.table(own).width() == 0);
        let shared = chain.state_map().filter(|map| map.shares_densities());
        let mut unexpanded = shared.map(|map| scratch::<Lanes>(map.num_model_states() * STRIDE));
        let own = unexpanded.as_deref_mut().unwrap_or(densities);
        let is_relative = is_plain && chain.relative_densities(frame, steps.clone(), own, shifts);
        self.num_observations += if is_relative {
            steps.len() * live.count_ones() as usize
        } else {
            log_densities(chain, data, frame, steps.clone(), own)?
        };
        if let Some((map, own)) = shared.zip(unexpanded) {
            map.expand(&own, steps.len().next_multiple_of(STEP_TILE), densities);
        }
        if !is_relative {
            self.relate(steps, densities, shifts);
        }
        Ok(())
    }

    /// Makes log densities relative, and notes those of each last step.
    fn relate(&mut self, steps: Range<usize>, densities: &mut [Lanes], shifts: &mut [Lanes]) {
        let (frame, size, form) = (&self.frame, self.num_states, self.form);
        let densities = &mut densities[..size * STRIDE];
        let shifts = &mut shifts[..steps.len().next_multiple_of(STEP_TILE)];
        let live = &frame.live[steps.start..=steps.end];
        vectorized!(|s| {
            if steps.start == 0 && frame.starting != 0 {
                // The initial distribution joins the densities, where its zeros cannot harm scaling.
                for (column, log) in densities.chunks_mut(STRIDE).zip(&self.entering) {
                    column[0].add(only(mask(s, frame.starting), log.load(s)));
                }
            }
            match form {
                Form::MaxPlus => shifts.fill(Lanes::ZERO),
                _ => find_highest(s, densities, shifts),
            }
            let any_ends = live[0] != live[steps.len()];
            for t in (0..if any_ends { steps.len() } else { 0 }).filter(|&t| live[t] != live[t + 1])
            {
                let ending = mask(s, live[t] & !live[t + 1]);
                for (last, column) in self.leaving.iter_mut().zip(densities.chunks(STRIDE)) {
                    last.store_where(ending, column[t].load(s) - shifts[t].load(s));
                }
            }
            if form != Form::MaxPlus {
                relate_all(s, densities, &shifts[..steps.len()], form);
            }
        });
    }
}

#[inline(always)]
fn find_highest<S: Simd>(s: S, densities: &[Lanes], shifts: &mut [Lanes]) {
    for (tile, shifts) in shifts.as_chunks_mut::<STEP_TILE>().0.iter_mut().enumerate() {
        let mut tops = [splat(s, f64::MIN); STEP_TILE];
        for column in densities.as_chunks::<STRIDE>().0 {
            let logs = &column[tile * STEP_TILE..][..STEP_TILE];
            for i in 0..STEP_TILE {
                tops[i] = raise(tops[i], logs[i].load(s));
            }
        }
        for i in 0..STEP_TILE {
            shifts[i].store(tops[i]);
        }
    }
}

#[inline(always)]
fn relate_all<S: Simd>(s: S, densities: &mut [Lanes], shifts: &[Lanes], form: Form) {
    for column in densities.chunks_mut(STRIDE) {
        let done = if is_wide(s) { relate_steps::<_, 8>(s, column, shifts, form) } else { 0 };
        relate_steps::<_, STEP_TILE>(s, &mut column[done..], &shifts[done..], form);
    }
    // Short sequences would waste much on padding, so the last steps go by tiles of states.
    for t in shifts.len() / STEP_TILE * STEP_TILE..shifts.len() {
        for columns in densities.chunks_mut(STEP_TILE * STRIDE) {
            let mut logs = [splat(s, 0.0); STEP_TILE];
            for i in 0..STEP_TILE {
                let log = columns.get(i * STRIDE + t).unwrap_or(&shifts[t]);
                logs[i] = log.load(s) - shifts[t].load(s);
            }
            let values = in_form(logs, form);
            for i in 0..STEP_TILE {
                if let Some(density) = columns.get_mut(i * STRIDE + t) {
                    density.store(values[i]);
                }
            }
        }
    }
}

#[inline(always)]
fn in_form<S: Simd, const N: usize>(logs: [Vector<S>; N], form: Form) -> [Vector<S>; N] {
    if form == Form::Scaled { math::exp_each_above(logs, NEGLIGIBLE.ln()) } else { logs }
}

/// Takes `T` steps at once, and returns how many are done.
#[inline(always)]
fn relate_steps<S: Simd, const T: usize>(
    s: S,
    column: &mut [Lanes],
    shifts: &[Lanes],
    form: Form,
) -> usize {
    for (column, shifts) in column.as_chunks_mut::<T>().0.iter_mut().zip(shifts.as_chunks::<T>().0)
    {
        let mut logs = [splat(s, 0.0); T];
        for i in 0..T {
            logs[i] = column[i].load(s) - shifts[i].load(s);
        }
        let values = in_form(logs, form);
        for i in 0..T {
            column[i].store(values[i]);
        }
    }
    shifts.len() / T * T
}
