//! State paths traced back through the filtered weights: the best one, or draws from the posterior.

use super::kernels::segments::with_compiled_size;
use super::matrix::{Direction, Matrix};
use super::semiring::*;
use super::{Chain, Paths, Trellis};
use crate::data::Frame;
use crate::error::Result;
use crate::parallel;
use crate::random::Numbered;
use crate::simd::*;

/// So few paths take a moment, even through a long group.
const PATHS_BETWEEN_CHECKS: usize = 16;

/// States ride in vectors as the bits of integers.
#[inline(always)]
fn state_of(states: &Lanes, lane: usize) -> usize {
    states.0[lane].to_bits() as usize
}

impl Trellis {
    /// The lanes in `given` have the state of their last step in `returning`.
    pub fn trace_paths(
        &mut self,
        chain: &dyn Chain,
        paths: Paths,
        given: u8,
        write: bool,
    ) -> Result<()> {
        let matrix = chain.matrix();
        let mut states = scratch::<Lanes>(self.frame.len + 1);
        let mut uniforms = scratch::<Lanes>(self.frame.len + 1);
        // Without cuts nothing travels, and very many paths need no memory of their own.
        let has_cuts =
            self.frame.segments.iter().any(|own| own.cut_before.or(own.cut_after).is_some());
        sized_to(&mut self.returning, if has_cuts { paths.count } else { 0 });
        for path in 0..paths.count {
            if path % PATHS_BETWEEN_CHECKS == PATHS_BETWEEN_CHECKS - 1 {
                parallel::checkpoint()?;
            }
            let last = if has_cuts { self.returning[path] } else { Lanes::ZERO };
            let last = Lanes(last.0.map(|state| f64::from_bits(state as u64)));
            let mut trace = Trace {
                trellis: self,
                matrix,
                uniforms: &mut uniforms,
                states: &mut states,
                last,
                given,
            };
            if let Some(seed) = paths.seed {
                draw_uniforms(&self.frame, seed, path, trace.uniforms);
            }
            match self.form {
                Form::Scaled => {
                    with_compiled_size!(
                        matrix,
                        |K| vectorized!(|s| trace.run::<_, Scaled<_>, K>(s))
                    )
                }
                Form::MaxPlus => {
                    with_compiled_size!(matrix, |K| vectorized!(
                        |s| trace.run::<_, MaxPlus<_>, K>(s)
                    ))
                }
                Form::ExtendedRange => vectorized!(|s| trace.run::<_, ExtendedRange<_>, 0>(s)),
            }
            if has_cuts {
                self.returning[path] = Lanes(states[0].0.map(|state| state.to_bits() as f64));
            }
            if write {
                if let Some(map) = chain.state_map() {
                    let states: &mut [u64] = bytemuck::cast_slice_mut(&mut states[1..]);
                    states.iter_mut().for_each(|state| *state = map.of(*state as usize) as u64);
                }
                paths.out.skip(path * paths.num_rows).scatter(&self.frame, 0, &states[1..]);
            }
        }
        Ok(())
    }
}

/// Each row has its own number, so a path does not depend on where the data is cut.
fn draw_uniforms(frame: &Frame, seed: u64, path: usize, uniforms: &mut [Lanes]) {
    let (numbers, mut rows) = (Numbered::new(seed, path), [0; LANES]);
    rows.iter_mut().zip(&frame.segments).for_each(|(row, segment)| *row = segment.row);
    vectorized!(|_s| for (t, uniforms) in uniforms.iter_mut().enumerate() {
        for lane in 0..LANES {
            uniforms.0[lane] = numbers.uniform(rows[lane] + t);
        }
    });
}

/// Entry `t + 1` of `uniforms` and `states` belongs to step `t`.
struct Trace<'a> {
    trellis: &'a Trellis,
    matrix: Option<&'a Matrix>,
    uniforms: &'a mut [Lanes],
    states: &'a mut [Lanes],
    last: Lanes,
    given: u8,
}

impl Trace<'_> {
    #[inline(always)]
    fn run<S: Simd, W: Semiring<S>, const K: usize>(&mut self, s: S) {
        let Trellis { frame, leaving, .. } = self.trellis;
        let size = if K > 0 { K } else { self.trellis.num_states };
        let filtered = cells::<W::Cell>(&self.trellis.filtered, (frame.len + 1) * size);
        let transitions = cells::<W::Cell>(
            &self.trellis.transitions,
            self.trellis.num_transitions(self.matrix.is_none()),
        );
        let lists = self.matrix.filter(|_| K == 0).map(|m| m.lists(W::FORM, Direction::Forward));
        let small = self.matrix.filter(|_| K > 0);
        let small = small.map_or(&[][..], |m| m.small(W::FORM, Direction::Forward));
        let is_full = lists.is_some_and(|lists| lists.terms.len() == size * size);
        let mut candidates = scratch::<W::Cell>(size);
        let (candidates, nothing) = (&mut candidates[..size], W::FORM.entry(0.0));

        let final_uniform = gather(s, |lane| {
            frame.segments.get(lane).map_or(0.0, |segment| self.uniforms[segment.len].0[lane])
        });
        let from_filter = choose(
            s,
            size,
            final_uniform,
            candidates,
            #[inline(always)]
            |k| W::from_log(leaving[k].load(s)),
        );
        let last = mask(s, self.given).select(self.last.load(s), from_filter);

        let mut current = Lanes::ZERO;
        for t in (0..frame.len).rev() {
            let ending = frame.live[t] & !frame.live[t + 1];
            if ending != 0 {
                current.store_where(mask(s, ending), last);
            }
            self.states[t + 1] = current;
            let (before, uniform) = (&filtered[t * size..][..size], self.uniforms[t].load(s));
            let next = current;
            if K == 0 {
                prefetch(&filtered[t.saturating_sub(4) * size..][..size]);
            }
            if K > 0 {
                // Choosing among a few entries is quicker than fetching one for each lane.
                let (next, rows) = (next.load(s), &small[..K * K]);
                current.store(choose(
                    s,
                    size,
                    uniform,
                    candidates,
                    #[inline(always)]
                    |i| {
                        let row = &rows[i * K..][..K];
                        let mut entry = splat(s, row[0]);
                        if is_wide(s) && K > 2 {
                            let at = |j: usize| row.get(j).copied().unwrap_or(0.0);
                            entry = look_up(gather(s, at), gather(s, |j| at(LANES + j)), next);
                        } else {
                            for j in 1..K {
                                entry = next
                                    .to_bits()
                                    .simd_eq(j as u64)
                                    .select(splat(s, row[j]), entry);
                            }
                        }
                        W::load(s, &before[i]).times(W::from_raw(entry))
                    },
                ));
                continue;
            }
            let Some(lists) = lists else {
                let matrix = &transitions[t * size * size..][..size * size];
                current.store(choose(
                    s,
                    size,
                    uniform,
                    candidates,
                    #[inline(always)]
                    |i| {
                        let entry = W::gather(s, |lane| {
                            W::lane(&matrix[i * size + state_of(&next, lane)], lane)
                        });
                        W::load(s, &before[i]).times(entry)
                    },
                ));
                continue;
            };
            if is_full {
                let mut terms = [&lists.terms[..size]; LANES];
                for lane in 0..LANES {
                    terms[lane] = &lists.terms[state_of(&next, lane) * size..][..size];
                }
                current.store(choose(
                    s,
                    size,
                    uniform,
                    candidates,
                    #[inline(always)]
                    |i| W::load(s, &before[i]).times(W::gather(s, |lane| terms[lane][i].1)),
                ));
                continue;
            }
            let terms: [_; LANES] = std::array::from_fn(|lane| lists.of(state_of(&next, lane)));
            let term =
                |lane: usize, slot: usize| terms[lane].get(slot).copied().unwrap_or((0, nothing));
            let longest = terms.iter().map(|terms| terms.len()).max().unwrap_or(0);
            current.store(choose(
                s,
                longest,
                uniform,
                candidates,
                #[inline(always)]
                |slot| {
                    let weight = W::gather(s, |lane| W::lane(&before[term(lane, slot).0], lane));
                    weight.times(W::gather(s, |lane| term(lane, slot).1))
                },
            ));
            for lane in 0..LANES {
                current.0[lane] = f64::from_bits(term(lane, state_of(&current, lane)).0 as u64);
            }
        }
        self.states[0] = current;
    }
}

/// The first best of the weights, or one drawn in proportion to them.
#[inline(always)]
fn choose<S: Simd, W: Semiring<S>>(
    s: S,
    count: usize,
    uniform: Vector<S>,
    candidates: &mut [W::Cell],
    weight: impl Fn(usize) -> W,
) -> Vector<S> {
    let (mut chosen, mut total) = (splat(s, 0.0), W::zero(s));
    for index in 0..count {
        let weight = weight(index);
        if W::FORM == Form::MaxPlus {
            chosen = weight
                .ln()
                .simd_gt(total.ln())
                .select(splat(s, f64::from_bits(index as u64)), chosen);
        } else {
            weight.store(&mut candidates[index]);
        }
        total = total.plus(weight);
    }
    if W::FORM != Form::MaxPlus {
        let factor = total.rescaler().0;
        let (target, mut sum) = (uniform * total.times(factor).value(), splat(s, 0.0));
        for (index, cell) in candidates[..count].iter().enumerate() {
            let share = W::load(s, cell).times(factor).value();
            let reached = sum.simd_le(target) & share.simd_gt(0.0);
            chosen = reached.select(splat(s, f64::from_bits(index as u64)), chosen);
            sum += share;
        }
    }
    chosen
}
