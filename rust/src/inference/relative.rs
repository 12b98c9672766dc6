//! Each row's densities relative to its highest, in the form that the recursion takes.

use std::ops::Range;

use super::weight::{Form, NEGLIGIBLE};
use super::{Chain, Trellis, log_densities};
use crate::data::{Data, Source};
use crate::error::Result;
use crate::simd::*;

impl Trellis {
    /// Fills `densities` with what `from_relative` takes, and `shifts` with the logs that they lack.
    pub(super) fn find_densities(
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
            // Idle lanes would get the densities of a placeholder, which could alarm a guard.
            && (live == ALL_LANES || chain.matrix().is_some_and(|matrix| matrix.mixes()))
            && !frame.has_gaps.contains(&true)
            && [Source::Known, Source::Densities].iter().all(|&own| data.table(own).width() == 0);
        if is_plain && chain.relative_densities(frame, steps.clone(), densities, shifts) {
            self.num_observations += steps.len() * live.count_ones() as usize;
            return Ok(());
        }
        self.num_observations += log_densities(chain, data, frame, steps.clone(), densities)?;
        self.relate(steps, densities, shifts);
        Ok(())
    }

    /// Makes log densities relative, and notes those of each last step.
    fn relate(&mut self, steps: Range<usize>, densities: &mut [Lanes], shifts: &mut [Lanes]) {
        let (frame, size, len) =
            (&self.frame, self.num_states, steps.len().next_multiple_of(STEP_TILE));
        let (form, leaving) = (self.form, &mut self.leaving[..size]);
        vectorized!(s => {
            if steps.start == 0 && frame.starting != 0 {
                // The initial law joins the densities, where its zeros cannot harm scaling.
                for (column, log) in densities.chunks_mut(STRIDE).zip(&self.entering[..size]) {
                    column[0].add(only(mask(s, frame.starting), log.load(s)));
                }
            }
            for (tile, shifts) in shifts[..len].as_chunks_mut::<STEP_TILE>().0.iter_mut().enumerate() {
                let mut tops = [splat(s, if form == Form::Best { 0.0 } else { f64::MIN }); STEP_TILE];
                for state in 0..if form == Form::Best { 0 } else { size } {
                    let logs = &densities[state * STRIDE + tile * STEP_TILE..][..STEP_TILE];
                    for i in 0..STEP_TILE {
                        tops[i] = raise(tops[i], logs[i].load(s));
                    }
                }
                for i in 0..STEP_TILE {
                    shifts[i].store(tops[i]);
                }
            }
            if frame.live[steps.start] != frame.live[steps.end] {
                for (i, live) in frame.live[steps.start..=steps.end].windows(2).enumerate().filter(|(_, l)| l[0] != l[1]) {
                    for (last, column) in leaving.iter_mut().zip(densities.chunks(STRIDE)) {
                        last.store_where(mask(s, live[0] & !live[1]), column[i].load(s) - shifts[i].load(s));
                    }
                }
            }
            if form == Form::Best {
                return;
            }
            let (whole, densities) = (steps.len() / STEP_TILE * STEP_TILE, &mut densities[..size * STRIDE]);
            for column in densities.chunks_mut(STRIDE) {
                let done = if is_wide(s) { relate_steps::<_, 8>(s, column, &shifts[..whole], form) } else { 0 };
                relate_steps::<_, STEP_TILE>(s, &mut column[done..], &shifts[done..whole], form);
            }
            // Short sequences would waste much on padding, so the last steps go by tiles of states.
            for t in whole..steps.len() {
                for columns in densities.chunks_mut(STEP_TILE * STRIDE) {
                    let mut logs = [splat(s, 0.0); STEP_TILE];
                    for i in 0..STEP_TILE {
                        logs[i] = columns.get(i * STRIDE + t).unwrap_or(&shifts[t]).load(s) - shifts[t].load(s);
                    }
                    let values = in_form(logs, form);
                    for i in 0..STEP_TILE {
                        if let Some(density) = columns.get_mut(i * STRIDE + t) {
                            density.store(values[i]);
                        }
                    }
                }
            }
        });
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
