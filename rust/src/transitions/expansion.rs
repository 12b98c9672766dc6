//! A chain with more states than its model, which is what the recursions then run on.

use std::sync::Arc;

use crate::inference::{Matrix, Pattern, StateMap};

pub struct Expansion {
    pub map: StateMap,
    /// None if the transitions vary.
    pub matrix: Option<Matrix>,
    /// Each chain state's share of the sequences that begin in its model state.
    pub shares: Vec<f64>,
}

/// The matrix whose rows have these destinations and probabilities, in any order.
pub fn sparse_matrix(size: usize, mut fill: impl FnMut(usize, &mut Vec<(usize, f64)>)) -> Matrix {
    let (mut pattern, mut values) = (Pattern { bounds: vec![0], columns: Vec::new() }, Vec::new());
    let mut row = Vec::new();
    for origin in 0..size {
        fill(origin, &mut row);
        row.sort_unstable_by_key(|&(destination, _)| destination);
        for (destination, probability) in row.drain(..) {
            pattern.columns.push(destination);
            values.push(probability);
        }
        pattern.bounds.push(values.len());
    }
    Matrix::new(Arc::new(pattern), values)
}
