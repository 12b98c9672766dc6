//! Each row's densities relative to its highest, in the form that the recursion takes.

use std::ops::Range;

use super::semiring::{Form, NEGLIGIBLE};
use super::{Chain, Matrix, Trellis, log_densities};
use crate::data::{Data, Frame, Source};
use crate::error::Result;
use crate::shortcuts::Shortcut;
use crate::simd::*;

/// The densities of so many states and steps stay in the nearest cache.
const CACHED_DENSITIES: usize = 512;
/// With fewer steps, a model spends more on its calls for each state than on their rows.
const FEWEST_STEPS: usize = 32;
/// More vectors than this would leave the caches before they are read again.
const MOST_KEPT: usize = 1 << 16;

/// How many steps' densities to find in one call.
pub fn steps_at_once(num_states: usize) -> usize {
    (CACHED_DENSITIES / num_states).next_multiple_of(STEP_TILE).clamp(FEWEST_STEPS, CHUNK)
}

/// Room for the shifts and relative densities of one chunk or, if they are kept, of a whole frame.
#[derive(Default)]
pub struct Densities {
    values: Vec<Lanes>,
    are_kept: bool,
    /// The form that all the frame's are in, once they are.
    form: Option<Form>,
}

impl Densities {
    pub fn forget(&mut self) {
        (self.are_kept, self.form) = (false, None);
    }

    /// For a frame that will run again, unless it is too large.
    pub fn keep(&mut self, num_states: usize, len: usize) {
        let num_chunks = len.div_ceil(steps_at_once(num_states));
        self.are_kept = num_chunks * (num_states + 1) * STRIDE <= MOST_KEPT;
    }

    /// Begins a run. Returns whether an earlier one has left all that it needs.
    pub fn begin(&mut self, form: Form) -> bool {
        self.form.take() == Some(form)
    }

    /// Ends a run that has reached the last step.
    pub fn complete(&mut self, form: Form) {
        self.form = self.are_kept.then_some(form);
    }

    /// The shifts, and a column for each state.
    pub fn of_chunk(&mut self, index: usize, num_states: usize) -> (&mut [Lanes], &mut [Lanes]) {
        let len = (num_states + 1) * STRIDE;
        let start = if self.are_kept { index * len } else { 0 };
        sized_to(&mut self.values, start + len)[start..].split_at_mut(STRIDE)
    }

    pub fn num_bytes(&self) -> usize {
        size_of_val(&self.values[..])
    }
}

/// Whether all rows from this step on have just the model's densities: no gap, and no known state.
pub fn is_complete(data: &Data, frame: &Frame, step: usize) -> bool {
    step >= frame.complete_from
        && !frame.has_gaps.contains(&true)
        && [Source::Known, Source::Densities].iter().all(|&own| data.table(own).width() == 0)
}

/// Fills a column of `out` for each emitting state with what `from_relative` takes, and `shifts`
/// with the logs left out. Returns the number of scored rows.
pub fn relative_densities(
    chain: &dyn Chain,
    data: &Data,
    frame: &Frame,
    form: Form,
    steps: Range<usize>,
    out: &mut [Lanes],
    shifts: &mut [Lanes],
) -> Result<usize> {
    let live = frame.live[steps.start];
    let is_plain = form == Form::Scaled
        && is_complete(data, frame, steps.start)
        && live == frame.live[steps.end - 1]
        // Idle lanes would get the densities of a placeholder, and raise the underflow bound.
        && (live == ALL_LANES || chain.matrix().is_some_and(Matrix::mixes));
    if is_plain && chain.relative_densities(frame, steps.clone(), out, shifts) {
        Shortcut::RelativeDensities.note();
        return Ok(steps.len() * live.count_ones() as usize);
    }
    let num_scored = log_densities(chain, data, frame, steps.clone(), out)?;
    find_shifts(form, steps.len(), out, shifts);
    apply_shifts(form, out, &shifts[..steps.len()]);
    Ok(num_scored)
}

impl Trellis {
    /// Like `relative_densities`, for each chain state.
    pub fn find_densities(
        &mut self,
        chain: &dyn Chain,
        data: &Data,
        steps: Range<usize>,
        densities: &mut [Lanes],
        shifts: &mut [Lanes],
    ) -> Result<()> {
        let frame = &self.frame;
        let has_edges = (steps.start == 0 && frame.starting != 0)
            || frame.live[steps.start] != frame.live[steps.end];
        let shared = chain.state_map().filter(|map| map.shares_densities());
        let mut unexpanded = shared.map(|map| scratch::<Lanes>(map.num_model_states() * STRIDE));
        let own = unexpanded.as_deref_mut().unwrap_or(densities);
        self.num_observations += if has_edges {
            log_densities(chain, data, frame, steps.clone(), own)?
        } else {
            relative_densities(chain, data, frame, self.form, steps.clone(), own, shifts)?
        };
        if let Some((map, own)) = shared.zip(unexpanded) {
            map.expand(&own, steps.len().next_multiple_of(STEP_TILE), densities);
        }
        if has_edges {
            self.relate_at_edges(steps, densities, shifts);
        }
        Ok(())
    }

    /// Makes log densities relative, with the start at a first step, and notes each last step's.
    fn relate_at_edges(
        &mut self,
        steps: Range<usize>,
        densities: &mut [Lanes],
        shifts: &mut [Lanes],
    ) {
        let (starting, live) = (self.frame.starting, &self.frame.live[steps.start..=steps.end]);
        if steps.start == 0 && starting != 0 {
            // The start joins the densities, where its zeros cannot harm scaling.
            vectorized!(
                |s| for (column, log) in densities.chunks_mut(STRIDE).zip(&self.entering) {
                    column[0].add(only(mask(s, starting), log.load(s)));
                }
            );
        }
        find_shifts(self.form, steps.len(), densities, shifts);
        vectorized!(|s| for t in (0..steps.len()).filter(|&t| live[t] != live[t + 1]) {
            let ending = mask(s, live[t] & !live[t + 1]);
            for (last, column) in self.last_densities.iter_mut().zip(densities.chunks(STRIDE)) {
                last.store_where(ending, column[t].load(s) - shifts[t].load(s));
            }
        });
        apply_shifts(self.form, densities, &shifts[..steps.len()]);
    }
}

/// `MaxPlus` works on logs of any size, and needs none.
fn find_shifts(form: Form, len: usize, densities: &[Lanes], shifts: &mut [Lanes]) {
    let shifts = &mut shifts[..len.next_multiple_of(STEP_TILE)];
    match form {
        Form::MaxPlus => shifts.fill(Lanes::ZERO),
        _ => vectorized!(|s| find_highest(s, densities, shifts)),
    }
}

fn apply_shifts(form: Form, densities: &mut [Lanes], shifts: &[Lanes]) {
    if form != Form::MaxPlus {
        vectorized!(|s| relate_all(s, densities, shifts, form));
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
