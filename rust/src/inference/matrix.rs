//! A constant transition matrix, and the layouts of it that the recursions ask for.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use ndarray::Array2;

use super::semiring::{Entry, Form};
use super::tiling::Tiling;
use crate::simd::{LANES, Lanes, Panels, TILE_ROWS};

/// If no transition is less likely than this, a flushed weight of 1e-150 stays below 1e-30 of any
/// predicted one, even after a step that only the least likely state explains.
const LEAST_MIXING: f64 = 1e-60;
/// A share of a sum that is lost in its rounding.
const BELOW_ROUNDING: f64 = 1e-17;
/// The same for each of the thousands of rows in a frame.
const ROW_BELOW_ROUNDING: f64 = 1e-20;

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
pub enum Direction {
    Forward,
    Backward,
}

impl Direction {
    pub const BOTH: [Self; 2] = [Self::Forward, Self::Backward];

    pub fn opposite(self) -> Self {
        Self::BOTH[1 - self as usize]
    }

    /// An entry's result, and the state that it sums over.
    fn orient(self, (origin, destination): (usize, usize)) -> (usize, usize) {
        if self == Self::Forward { (destination, origin) } else { (origin, destination) }
    }
}

/// For each result, the states that it sums over and their weights.
pub struct Lists {
    pub bounds: Vec<usize>,
    pub terms: Vec<(usize, Entry)>,
}

impl Lists {
    #[inline(always)]
    pub fn of(&self, state: usize) -> &[(usize, Entry)] {
        &self.terms[self.bounds[state]..self.bounds[state + 1]]
    }
}

/// Each origin's entries, with neighbouring states in one vector.
pub struct ByRows {
    /// In vectors.
    pub width: usize,
    pub rows: Vec<Lanes>,
}

pub struct Matrix {
    pub pattern: Arc<Pattern>,
    pub values: Vec<f64>,
    lists: [[OnceLock<Lists>; 2]; 3],
    panels: [[[OnceLock<Panels>; 2]; 2]; 3],
    small: [[OnceLock<Vec<f64>>; 2]; 3],
    by_rows: [[OnceLock<ByRows>; 2]; 3],
    tilings: [OnceLock<Tiling>; 2],
    /// The least entry, zeros included, and the greatest.
    range: [f64; 2],
}

impl Matrix {
    pub fn new(pattern: Arc<Pattern>, values: Vec<f64>) -> Self {
        let is_full = values.len() == pattern.num_rows().pow(2);
        let widen = |[low, high]: [f64; 2], &value: &f64| [low.min(value), high.max(value)];
        let range = values.iter().fold([f64::from(is_full), 0.0], widen);
        let (lists, panels, small, by_rows, tilings) = Default::default();
        Self { pattern, values, lists, panels, small, by_rows, tilings, range }
    }

    /// Whether every state is always likely enough for `Scaled` weights to need no `UnderflowBound`.
    pub(super) fn mixes(&self) -> bool {
        self.range[0] >= LEAST_MIXING
    }

    /// An origin with less than this share of the best one's weight changes no result.
    pub(super) fn negligible_share(&self, form: Form) -> f64 {
        let [low, high] = self.range;
        match form {
            Form::MaxPlus => (low / high).ln() - 1.0,
            _ if self.mixes() => BELOW_ROUNDING * low / self.num_states() as f64,
            _ => 0.0,
        }
    }

    /// A visit with less than this share of a state's likeliest one changes none of its counts, not
    /// even once they are divided by their probabilities for a gradient.
    pub(super) fn negligible_visit(&self) -> f64 {
        ROW_BELOW_ROUNDING * self.range[0]
    }

    /// Whether no path returns to a state that it has left.
    pub(super) fn is_left_to_right(&self) -> bool {
        let (pattern, mut num_origins) = (&self.pattern, vec![0; self.num_states()]);
        let destinations =
            |state: usize| pattern.columns[pattern.row(state)].iter().filter(move |&&j| j != state);
        (0..self.num_states()).flat_map(destinations).for_each(|&j| num_origins[j] += 1);
        // Kahn's algorithm: states that nothing enters go, until a cycle or nothing is left.
        let mut sources: Vec<_> = (0..self.num_states()).filter(|&j| num_origins[j] == 0).collect();
        while let Some(source) = sources.pop() {
            for &j in destinations(source) {
                num_origins[j] -= 1;
                sources.extend((num_origins[j] == 0).then_some(j));
            }
        }
        num_origins.iter().all(|&count| count == 0)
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
        self.num_states() <= 4 || self.values.len() * 5 > self.num_states().pow(2) * 2
    }

    pub(super) fn lists(&self, form: Form, direction: Direction) -> &Lists {
        self.lists[form as usize][direction as usize].get_or_init(|| {
            let oriented = |at| direction.orient(at);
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

    pub(super) fn tiling(&self, direction: Direction) -> &Tiling {
        self.tilings[direction as usize].get_or_init(|| {
            Tiling::new(self.num_states(), self.pattern.positions().map(|at| direction.orient(at)))
        })
    }

    /// The entries in that form, with a row for each state that is summed over.
    fn oriented(&self, form: Form, direction: Direction) -> Vec<f64> {
        let size = self.num_states();
        let mut dense = vec![form.entry(0.0)[0]; size * size];
        for ((i, j), &value) in self.pattern.positions().zip(&self.values) {
            let at = if direction == Direction::Forward { i * size + j } else { j * size + i };
            dense[at] = form.entry(value)[0];
        }
        dense
    }

    #[inline]
    pub(super) fn small(&self, form: Form, direction: Direction) -> &[f64] {
        self.small[form as usize][direction as usize].get_or_init(|| self.oriented(form, direction))
    }

    /// Tiles are twice as tall for `wide` registers.
    #[inline]
    pub(super) fn panels(&self, form: Form, direction: Direction, wide: bool) -> &Panels {
        self.panels[form as usize][direction as usize][usize::from(wide)].get_or_init(|| {
            let (size, dense) = (self.num_states(), self.oriented(form, direction));
            Panels::new([size; 2], TILE_ROWS << usize::from(wide), |to, from| {
                dense[from * size + to]
            })
        })
    }

    #[inline]
    pub(super) fn by_rows(&self, form: Form, direction: Direction) -> &ByRows {
        self.by_rows[form as usize][direction as usize].get_or_init(|| {
            let (size, width) = (self.num_states(), self.num_states().div_ceil(LANES));
            let mut rows = vec![Lanes::ZERO; size * width];
            for (row, dense) in
                rows.chunks_mut(width).zip(self.oriented(form, direction).chunks(size))
            {
                bytemuck::cast_slice_mut(row)[..size].copy_from_slice(dense);
            }
            ByRows { width, rows }
        })
    }
}
