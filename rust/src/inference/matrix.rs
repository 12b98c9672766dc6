//! A constant transition matrix, and the layouts of it that the recursions ask for.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use ndarray::Array2;

use super::weight::{Entry, Form};
use crate::simd::Panels;

/// Chains up to this size get kernels compiled for their size, and are always dense.
pub(super) const SMALL: usize = 4;

/// Where a matrix may be non-zero, in compressed rows.
#[derive(Clone, Debug)]
pub struct Pattern {
    pub bounds: Vec<usize>,
    pub columns: Vec<usize>,
}

impl Pattern {
    pub fn full(size: usize) -> Self {
        let bounds = (0..=size).map(|row| row * size).collect();
        Self { bounds, columns: (0..size * size).map(|entry| entry % size).collect() }
    }

    pub fn one_row(size: usize) -> Self {
        Self { bounds: vec![0, size], columns: (0..size).collect() }
    }

    pub fn num_rows(&self) -> usize {
        self.bounds.len() - 1
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> Range<usize> {
        self.bounds[row]..self.bounds[row + 1]
    }

    /// The row and column of each entry.
    pub fn positions(&self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.num_rows()).flat_map(|i| self.columns[self.row(i)].iter().map(move |&j| (i, j)))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    Forward,
    Backward,
}

/// For each result, the states that it sums over and their weights.
pub(super) struct Lists {
    pub bounds: Vec<usize>,
    pub terms: Vec<(usize, Entry)>,
}

impl Lists {
    #[inline(always)]
    pub fn of(&self, state: usize) -> &[(usize, Entry)] {
        &self.terms[self.bounds[state]..self.bounds[state + 1]]
    }
}

pub struct Matrix {
    pub pattern: Arc<Pattern>,
    pub values: Vec<f64>,
    lists: [[OnceLock<Lists>; 2]; 3],
    panels: [[OnceLock<Panels>; 2]; 3],
}

impl Matrix {
    pub fn new(pattern: Arc<Pattern>, values: Vec<f64>) -> Self {
        Self { pattern, values, lists: Default::default(), panels: Default::default() }
    }

    pub fn num_states(&self) -> usize {
        self.pattern.num_rows()
    }

    pub fn to_dense(&self) -> Array2<f64> {
        let mut dense = Array2::zeros([self.num_states(); 2]);
        self.pattern.positions().zip(&self.values).for_each(|(at, &value)| dense[at] = value);
        dense
    }

    /// Whether tiled products over all entries beat visiting the non-zeros.
    pub(super) fn is_dense(&self) -> bool {
        self.num_states() <= SMALL || self.values.len() * 5 > self.num_states().pow(2) * 2
    }

    pub(super) fn lists(&self, form: Form, direction: Direction) -> &Lists {
        self.lists[form as usize][direction as usize].get_or_init(|| {
            let oriented = |(i, j)| if direction == Direction::Forward { (j, i) } else { (i, j) };
            let mut bounds = vec![0; self.num_states() + 1];
            self.pattern.positions().for_each(|at| bounds[oriented(at).0 + 1] += 1);
            (0..self.num_states()).for_each(|state| bounds[state + 1] += bounds[state]);
            let (mut next, mut terms) = (bounds.clone(), vec![(0, [0.0; 2]); self.values.len()]);
            for ((to, from), &value) in self.pattern.positions().map(oriented).zip(&self.values) {
                terms[next[to]] = (from, form.entry(value));
                next[to] += 1;
            }
            Lists { bounds, terms }
        })
    }

    pub(super) fn panels(&self, form: Form, direction: Direction) -> &Panels {
        self.panels[form as usize][direction as usize].get_or_init(|| {
            let dense = self.to_dense();
            let dense = if direction == Direction::Forward { dense.t() } else { dense.view() };
            Panels::new(
                dense.nrows(),
                |_| dense.nrows(),
                |to, from| form.entry(dense[[to, from]])[0],
            )
        })
    }
}
