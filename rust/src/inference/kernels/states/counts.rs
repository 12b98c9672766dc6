//! The expected number of transitions along each entry of the matrix, from a smoothed block.

use std::ops::Range;

use super::block::Block;
use super::operator::load_coefficients;
use super::rows::as_numbers;
use super::sweep::WINDOW;
use crate::inference::matrix::Direction::{Backward, Forward};
use crate::inference::semiring::*;
use crate::inference::splitting::FLOOR_NOISE;
use crate::inference::tiling::with_tile;
use crate::simd::*;

impl Block<'_> {
    /// Adds the transitions into all the block's rows to `counts`, which follow the pattern.
    pub fn add_counts(&self, counts: &mut [f64]) {
        self.add_counts_into(0..self.len, counts);
    }

    pub(super) fn add_counts_into(&self, rows: Range<usize>, counts: &mut [f64]) {
        let (layout, matrix) = (&self.space.layout, self.space.matrix);
        let tiling = matrix.tiling(Backward);
        let mut sums = zeroed::<Lanes>(tiling.terms.len() * layout.tile);
        let mut start = rows.start.max(usize::from(self.at_edge[Forward as usize]));
        while start < rows.end {
            let own = start..rows.end.min((start + 1).next_multiple_of(WINDOW));
            start = own.end;
            with_probability!(layout.form, |W| with_tile!(layout.tile, |T| {
                vectorized!(|s| self.add_window::<_, W<_>, T>(s, own, &mut sums))
            }));
        }
        let (sums, noise) = (as_numbers(&sums), self.noise());
        for (count, &place) in counts.iter_mut().zip(&tiling.places) {
            *count += if sums[place] > noise { sums[place] } else { 0.0 };
        }
    }

    /// A probability up to this may be no more than the floor under the weights.
    pub(super) fn noise(&self) -> f64 {
        if self.space.layout.form == Form::Scaled { FLOOR_NOISE } else { 0.0 }
    }

    /// For rows of one window. `sums` has a tile for each term of the backward product.
    #[inline(always)]
    fn add_window<S: Simd, W: Semiring<S>, const T: usize>(
        &self,
        s: S,
        rows: Range<usize>,
        sums: &mut [Lanes],
    ) {
        let layout = &self.space.layout.compiled::<S, W, T>();
        let (operator, window) = (self.space.operator(Backward, false), rows.start / WINDOW);
        let (tiling, scale) = (operator.tiling, W::constant(s, self.scales[window]));
        let (stride, end) = (layout.stride, self.len.min((window + 1) * WINDOW));
        let [before, after] = [(Forward, rows.start % WINDOW), (Backward, end + 1 - rows.end)].map(
            |(direction, first)| {
                &self.sweeps[direction as usize].window(window)[first * stride..]
                    [..rows.len() * stride]
            },
        );
        for (tile, terms) in operator.terms.iter().enumerate() {
            let hub =
                tile.checked_sub(tiling.num_tiles).filter(|_| T > 1).map(|hub| tiling.hubs[hub]);
            for (term, (&source, cells)) in tiling.terms_of(tile).zip(terms.iter::<S, W, T>()) {
                let mut factors = load_coefficients::<S, W, T>(s, cells);
                for i in 0..T {
                    factors[i] = factors[i].times(scale);
                }
                let mut totals = [splat(s, 0.0); T];
                let (mut earlier, mut later) = (before, after);
                while let Some((before, rest)) = earlier.split_at_checked(stride) {
                    let after;
                    (later, after) = later.split_at(later.len() - stride);
                    earlier = rest;
                    let origins: [W; T] = match hub {
                        Some(state) => [W::constant(s, layout.entry(before, state)); T],
                        None => layout.load_tile(s, before, tile),
                    };
                    let held = if T == 1 { layout.load(s, after, 0) } else { scale };
                    let sources = source.read::<S, W, T>(s, layout, after, held);
                    for i in 0..T {
                        // Plain numbers can wait for their constant factors.
                        totals[i] = match W::FORM {
                            Form::Scaled => origins[i].raw().mul_add(sources[i].raw(), totals[i]),
                            _ => totals[i] + origins[i].times(sources[i]).times(factors[i]).value(),
                        };
                    }
                }
                for (i, sum) in sums[term * T..][..T].iter_mut().enumerate() {
                    sum.add(if W::FORM == Form::Scaled {
                        totals[i] * factors[i].raw()
                    } else {
                        totals[i]
                    });
                }
            }
        }
    }
}
