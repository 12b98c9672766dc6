//! Least squares by Givens rotations, one row at a time, with redundant unknowns left at zero.

/// An unknown is redundant if the earlier ones leave less than this share of its column's norm.
const REDUNDANT_NORM: f64 = 1e-11;

/// A row of means holds no more error than their rounding, so it counts for this share of its size.
/// A regressor far from zero, such as a lag at a level of 1e12, then keeps its weight.
const MEAN_SHARE: f64 = 1e-3;

/// The triangular factor of the rows so far. Each row ends with its right-hand side.
#[derive(Default)]
pub struct GivensQr {
    size: usize,
    rows: Vec<f64>,
    /// The largest entry that each unknown's column has had.
    pub scales: Vec<f64>,
}

impl GivensQr {
    pub fn new(size: usize) -> Self {
        Self { size, rows: vec![0.0; size * (size + 1)], scales: vec![0.0; size] }
    }

    pub fn row(&self, index: usize) -> &[f64] {
        &self.rows[index * (self.size + 1)..][..=self.size]
    }

    /// Like `insert`, for a row whose size says how much of a column may be rounding error.
    pub fn insert_data(&mut self, row: &mut [f64], holds_means: bool) {
        let share = if holds_means { MEAN_SHARE } else { 1.0 };
        for (scale, entry) in self.scales.iter_mut().zip(&*row) {
            *scale = scale.max(share * entry.abs());
        }
        self.insert(row);
    }

    /// Uses up `row`.
    pub fn insert(&mut self, row: &mut [f64]) {
        for (j, kept) in self.rows.chunks_exact_mut(self.size + 1).enumerate() {
            if row[j] == 0.0 {
                continue;
            }
            if kept[j] == 0.0 {
                return kept[j..].copy_from_slice(&row[j..]);
            }
            let norm = kept[j].hypot(row[j]);
            let (cos, sin) = (kept[j] / norm, row[j] / norm);
            for (a, b) in kept[j..].iter_mut().zip(&mut row[j..]) {
                (*a, *b) = (cos * *a + sin * *b, cos * *b - sin * *a);
            }
        }
    }

    /// Gives up those of the first `count` unknowns that earlier ones make redundant.
    pub fn drop_redundant(&mut self, count: usize) {
        for j in 0..count {
            let diagonal = self.row(j)[j];
            if diagonal != 0.0 && diagonal.abs() <= REDUNDANT_NORM * self.scales[j] {
                let mut row = self.row(j).to_vec();
                self.rows[j * (self.size + 1)..][..=self.size].fill(0.0);
                row[j] = 0.0;
                self.insert(&mut row);
            }
        }
    }

    pub fn is_redundant(&self, unknown: usize) -> bool {
        self.row(unknown)[unknown] == 0.0
    }

    /// Solves for the leading unknowns, given the trailing ones.
    pub fn solve(&self, trailing: &[f64]) -> Vec<f64> {
        let mut solution = vec![0.0; self.size - trailing.len()];
        solution.extend_from_slice(trailing);
        for j in (0..self.size - trailing.len()).rev().filter(|&j| !self.is_redundant(j)) {
            let row = self.row(j);
            solution[j] =
                (row[self.size] - crate::linalg::dot(&row[j + 1..], &solution[j + 1..])) / row[j];
        }
        solution
    }
}
