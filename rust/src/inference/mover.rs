//! One step of the chain: a row of weights times the transition matrix, or its transpose.

use super::matrix::{Direction, Lists, Matrix, SMALL};
use super::weight::{Form, Weight};
use crate::simd::*;

#[derive(Clone, Copy)]
pub enum Mover<'a, Cell> {
    Tiled(&'a Panels),
    Listed(&'a Lists),
    /// A matrix for each step.
    Varying(&'a [Cell], Direction),
}

/// The size that kernels are compiled for, or 0 for any size.
pub fn compiled_size(matrix: Option<&Matrix>) -> usize {
    matrix.map(Matrix::num_states).filter(|&size| size <= SMALL).unwrap_or(0)
}

impl<'a, Cell> Mover<'a, Cell> {
    pub fn new(
        matrix: Option<&'a Matrix>,
        varying: &'a [Cell],
        form: Form,
        direction: Direction,
    ) -> Self {
        match matrix {
            None => Self::Varying(varying, direction),
            Some(matrix) if form != Form::Wide && matrix.is_dense() => {
                Self::Tiled(matrix.panels(form, direction))
            }
            Some(matrix) => Self::Listed(matrix.lists(form, direction)),
        }
    }

    /// Applies the move into step `t`. `K` is the `compiled_size`.
    #[inline(always)]
    pub fn apply<S: Simd, W: Weight<S, Cell = Cell>, const K: usize>(
        &self,
        s: S,
        t: usize,
        from: &[Cell],
        to: &mut [Cell],
    ) {
        match *self {
            Self::Tiled(panels) if K > 0 => {
                tile::<S, W, K>(s, &panels.entries()[..K * K], from, to)
            }
            _ if K > 0 => unreachable!("small chains are dense"),
            Self::Tiled(_) if W::FORM == Form::Wide => unreachable!("wide weights use lists"),
            Self::Tiled(panels) => {
                for (first, rows, entries) in panels.tiles() {
                    sized!(rows, [1, 2, 3, 4, 5] else 6, R => {
                        tile::<S, W, R>(s, entries, from, &mut to[first..])
                    });
                }
            }
            Self::Listed(lists) => {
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
            Self::Varying(matrices, direction) => {
                let size = from.len();
                let matrix = &matrices[t * size * size..][..size * size];
                let (across, along) =
                    if direction == Direction::Forward { (1, size) } else { (size, 1) };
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

#[inline(always)]
fn tile<S: Simd, W: Weight<S>, const R: usize>(
    s: S,
    entries: &[f64],
    from: &[W::Cell],
    to: &mut [W::Cell],
) {
    let mut sums = [W::zero(s); R];
    for (entries, cell) in entries.as_chunks::<R>().0.iter().zip(from) {
        let weight = W::load(s, cell);
        for r in 0..R {
            sums[r] = weight.times_plus(W::constant(s, [entries[r], 0.0]), sums[r]);
        }
    }
    let to = &mut to[..R];
    for r in 0..R {
        sums[r].store(&mut to[r]);
    }
}
