//! One step of the chain: a row of weights times the transition matrix, or its transpose.

use super::pruned::{self, LEAST_PRUNED};
use crate::inference::matrix::{Direction, Lists, Matrix};
use crate::inference::semiring::{Form, Semiring};
use crate::shortcuts::Shortcut;
use crate::simd::*;

/// After a step with too many likely states, this many pass before the next look.
const PRUNING_PAUSE: usize = 15;

/// The rows of fewer states stay in cache, or are fetched in time by the hardware.
const LEAST_FETCHED: usize = 24;

enum Layout<'a, Cell> {
    /// The entries of a compiled size, origin after origin.
    Small(&'a [f64]),
    Tiled(&'a Panels, &'a Matrix),
    Sparse(&'a Lists),
    /// A matrix for each step.
    Varying(&'a [Cell]),
}

pub struct Product<'a, Cell> {
    layout: Layout<'a, Cell>,
    direction: Direction,
    pause: usize,
    /// Rows that the caller turns to next. A large product is slow enough to hide their fetching.
    upcoming: [*const Cell; 3],
    num_upcoming: usize,
}

/// Runs `body` with `name` as the chain's size, if kernels are compiled for it, and else as 0.
macro_rules! with_compiled_size {
    ($matrix:expr, |$name:ident| $body:expr) => {
        sized!(
            $matrix.map_or(0, |matrix| matrix.num_states()),
            [2, 3, 4, 5, 6, 7, 8, 9, 10],
            0,
            |$name| { $body }
        )
    };
}
pub(crate) use with_compiled_size;

/// Declares two rows of weights, which stay in registers if their size `K` is compiled in.
macro_rules! two_rows {
    ($first:ident, $second:ident: [$cell:ty; $size:expr], $compiled:ident) => {
        let mut held: [[$cell; $compiled]; 2] = [[bytemuck::Zeroable::zeroed(); $compiled]; 2];
        let mut spare;
        let ($first, $second) = if $compiled > 0 {
            let [first, second] = &mut held;
            (&mut first[..], &mut second[..])
        } else {
            spare = scratch::<$cell>(2 * $size);
            spare[..2 * $size].split_at_mut($size)
        };
    };
}
pub(crate) use two_rows;

impl<'a, Cell: Copy> Product<'a, Cell> {
    /// `K` is the compiled size, or 0.
    #[inline(always)]
    pub fn new<S: Simd, const K: usize>(
        s: S,
        matrix: Option<&'a Matrix>,
        varying: &'a [Cell],
        form: Form,
        direction: Direction,
    ) -> Self {
        let layout = match matrix {
            None => Layout::Varying(varying),
            Some(matrix) if K > 0 => Layout::Small(&matrix.small(form, direction)[..K * K]),
            Some(matrix) if form != Form::ExtendedRange && matrix.is_dense() => {
                Layout::Tiled(matrix.panels(form, direction, is_wide(s)), matrix)
            }
            Some(matrix) => Layout::Sparse(matrix.lists(form, direction)),
        };
        Self { layout, direction, pause: 0, upcoming: [varying.as_ptr(); 3], num_upcoming: 0 }
    }

    /// Names the rows that the caller turns to after the next product: the first `count` of these.
    #[inline(always)]
    pub fn fetch_ahead(&mut self, rows: [*const Cell; 3], count: usize) {
        (self.upcoming, self.num_upcoming) = (rows, count);
    }

    /// Applies the transition into step `t`. Lanes that are not `live` may stay where they are.
    #[inline(always)]
    pub fn apply<S: Simd, W: Semiring<S, Cell = Cell>, const K: usize>(
        &mut self,
        s: S,
        t: usize,
        live: u8,
        from: &[Cell],
        to: &mut [Cell],
    ) {
        match self.layout {
            Layout::Small(rows) if K > 0 => {
                let rows = rows[..K * K].as_chunks::<K>().0;
                if is_wide(s) || K <= TILE_ROWS {
                    return tile::<S, W, K, K>(s, rows, 0, from, to);
                }
                tile::<S, W, 4, K>(s, rows, 0, from, to);
                sized!(K - 4, [3, 4, 5], 6, |R| tile::<S, W, R, K>(s, rows, 4, from, to));
            }
            Layout::Small(_) => unreachable!("only compiled sizes have this layout"),
            _ if K > 0 => unreachable!("small chains are dense"),
            Layout::Tiled(..) if W::FORM == Form::ExtendedRange => {
                unreachable!("extended range uses lists")
            }
            Layout::Tiled(panels, matrix) => {
                let num_fetched = if from.len() >= LEAST_FETCHED { self.num_upcoming } else { 0 };
                let (upcoming, direction) = (&self.upcoming[..num_fetched], self.direction);
                if from.len() >= LEAST_PRUNED && self.pause == 0 {
                    if s.vectorize(
                        #[inline(always)]
                        || {
                            pruned::try_product::<S, W>(
                                s, matrix, direction, live, from, to, upcoming,
                            )
                        },
                    ) {
                        return Shortcut::PrunedProduct.note();
                    }
                    self.pause = PRUNING_PAUSE + 1;
                }
                self.pause = self.pause.saturating_sub(1);
                for (first, rows, entries) in panels.tiles() {
                    for row in upcoming {
                        (first..first + rows)
                            .for_each(|state| prefetch_at(row.wrapping_add(state)));
                    }
                    macro_rules! run {
                        ($rows:ident) => {
                            tile::<S, W, $rows, $rows>(
                                s,
                                entries.as_chunks().0,
                                0,
                                from,
                                &mut to[first..],
                            )
                        };
                    }
                    if is_wide(s) && rows > TILE_ROWS {
                        sized!(rows, [7, 8, 9, 10, 11], 12, |R| run!(R));
                    } else {
                        sized!(rows, [1, 2, 3, 4, 5], 6, |R| run!(R));
                    }
                }
            }
            Layout::Sparse(lists) => {
                for state in 0..to.len() {
                    let terms = lists.of(state);
                    let sum = W::sum_of_products(
                        s,
                        terms.len(),
                        #[inline(always)]
                        |index| (W::load(s, &from[terms[index].0]), W::constant(s, terms[index].1)),
                    );
                    sum.store(&mut to[state]);
                }
            }
            Layout::Varying(matrices) => {
                let size = from.len();
                let matrix = &matrices[t * size * size..][..size * size];
                let (across, along) =
                    if self.direction == Direction::Forward { (1, size) } else { (size, 1) };
                for state in 0..size {
                    let sum = W::sum_of_products(
                        s,
                        size,
                        #[inline(always)]
                        |other| {
                            (
                                W::load(s, &from[other]),
                                W::load(s, &matrix[state * across + other * along]),
                            )
                        },
                    );
                    sum.store(&mut to[state]);
                }
            }
        }
    }
}

/// Fills `R` results from `first` on. Each origin has `WIDTH` entries.
#[inline(always)]
fn tile<S: Simd, W: Semiring<S>, const R: usize, const WIDTH: usize>(
    s: S,
    entries: &[[f64; WIDTH]],
    first: usize,
    from: &[W::Cell],
    to: &mut [W::Cell],
) {
    let (mut sums, weight) = ([W::zero(s); R], W::load(s, &from[0]));
    for r in 0..R {
        sums[r] = weight.times(W::constant(s, [entries[0][first + r], 0.0]));
    }
    for origin in 1..from.len().min(entries.len()) {
        let weight = W::load(s, &from[origin]);
        for r in 0..R {
            sums[r] = weight.times_plus(W::constant(s, [entries[origin][first + r], 0.0]), sums[r]);
        }
    }
    let to = &mut to[first..first + R];
    for r in 0..R {
        sums[r].store(&mut to[r]);
    }
}
