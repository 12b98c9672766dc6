//! State paths traced through a block, against the direction of its sweep.

use super::block::Block;
use super::rows::Layout;
use crate::inference::Paths;
use crate::inference::matrix::Direction::{self, Forward};
use crate::inference::semiring::{Entry, Form};
use crate::random::{Numbered, pick};
use crate::simd::*;

impl Block<'_> {
    /// Chooses each path's state at the block's last row, given the backward message.
    pub(super) fn choose_last(&mut self, paths: Paths, message: &[Lanes]) -> Vec<usize> {
        let (layout, last) = (&self.space.layout, self.len - 1);
        let future = self.future(message);
        let terms: Vec<_> = (0..layout.num_states).map(|k| (k, layout.entry(future, k))).collect();
        let mut shares = scratch::<f64>(layout.num_states);
        let choose = |path| {
            let weights = self.weights(Forward, last);
            let state = match paths.seed {
                None => best(layout, weights, &terms),
                Some(seed) => {
                    let uniform = Numbered::new(seed, path).uniform(self.first_row() + self.len);
                    draw(layout, weights, &terms, uniform, &mut shares)
                }
            };
            self.write_state(paths, path, last, state);
            state
        };
        (0..paths.count).map(choose).collect()
    }

    /// Continues each path from its entry of `states`, through the first `len` rows of the sweep.
    pub(super) fn trace(
        &self,
        paths: Paths,
        direction: Direction,
        len: usize,
        states: &mut [usize],
    ) {
        let layout = self.space.layout;
        let lists = self.space.matrix.lists(layout.form, direction);
        let mut shares = scratch::<f64>(layout.num_states);
        for (path, state) in states.iter_mut().enumerate() {
            let Some(seed) = paths.seed else {
                self.trace_by(paths, path, direction, len, state, |_, weights, state| {
                    best(&layout, weights, lists.of(state))
                });
                continue;
            };
            let numbers = Numbered::new(seed, path);
            self.trace_by(paths, path, direction, len, state, |row, weights, state| {
                let uniform = numbers.uniform(self.first_row() + row + 1);
                draw(&layout, weights, lists.of(state), uniform, &mut shares)
            });
        }
    }

    /// `choose` takes a row, its weights and the state of the row that was traced before it.
    #[inline(always)]
    fn trace_by(
        &self,
        paths: Paths,
        path: usize,
        direction: Direction,
        len: usize,
        state: &mut usize,
        mut choose: impl FnMut(usize, &[Lanes], usize) -> usize,
    ) {
        let (out, mut step) = (paths.out.skip(path * paths.num_rows + self.first_row()), len);
        let shown = |state| self.space.map.map_or(state, |map| map.of(state)) as i64;
        // Paths mostly stay, and a loop for each visit lets the processor run ahead on that guess.
        while step > 0 {
            let (visited, label) = (*state, shown(*state));
            while step > 0 {
                step -= 1;
                let row = if direction == Forward { step } else { self.len - 1 - step };
                let chosen = choose(row, self.weights(direction, row), visited);
                if chosen != visited {
                    *state = chosen;
                    out.set(row, 0, shown(chosen));
                    break;
                }
                out.set(row, 0, label);
            }
        }
    }

    #[inline(always)]
    fn write_state(&self, paths: Paths, path: usize, row: usize, state: usize) {
        let state = self.space.map.map_or(state, |map| map.of(state));
        paths.out.set(path * paths.num_rows + self.first_row() + row, 0, state as i64);
    }
}

/// The first state with the highest weight times its term.
#[inline(always)]
fn best(layout: &Layout, weights: &[Lanes], terms: &[(usize, Entry)]) -> usize {
    let (mut chosen, mut top) = (0, f64::NEG_INFINITY);
    for &(state, term) in terms {
        let score = layout.entry(weights, state)[0] + term[0];
        if score > top {
            (chosen, top) = (state, score);
        }
    }
    chosen
}

/// A state drawn in proportion to its weight times its term.
fn draw(
    layout: &Layout,
    weights: &[Lanes],
    terms: &[(usize, Entry)],
    uniform: f64,
    shares: &mut [f64],
) -> usize {
    debug_assert_eq!(layout.form, Form::ExtendedRange);
    let product = |&(state, [mantissa, exponent]): &(usize, Entry)| {
        let weight = layout.entry(weights, state);
        [weight[0] * mantissa, weight[1] + exponent]
    };
    let top = terms.iter().map(|term| product(term)[1]).fold(f64::MIN, f64::max);
    let shares = &mut shares[..terms.len()];
    for (share, [mantissa, exponent]) in shares.iter_mut().zip(terms.iter().map(product)) {
        *share = mantissa * (exponent - top).exp2();
    }
    terms[pick(shares, uniform * shares.iter().sum::<f64>())].0
}
