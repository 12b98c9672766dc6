//! The stationary law of a transition matrix, and its pull on the matrix when it is the start.

use ndarray::{Array2, ArrayView2};

use crate::error::{Error, Result};
use crate::linalg;

/// The elimination is dense, and takes cubic time.
const MAX_STATES: usize = 2048;

/// Eliminates states without subtracting (Grassmann, Taksar and Heyman), so tiny entries survive.
pub fn stationary_distribution(matrix: ArrayView2<f64>) -> Result<Vec<f64>> {
    if matrix.nrows() > MAX_STATES {
        let size = matrix.nrows();
        return Err(Error::Invalid(format!(
            "a stationary distribution is limited to {MAX_STATES} states, and trans has {size}"
        )));
    }
    let mut censored = matrix.to_owned();
    let mut left: Vec<usize> = (0..matrix.nrows()).collect();
    let mut removed = Vec::with_capacity(left.len());
    while left.len() > 1 {
        let outflow =
            |i: usize| left.iter().filter(|&&j| j != i).map(|&j| censored[[i, j]]).sum::<f64>();
        let flows = left.iter().map(|&i| outflow(i)).enumerate();
        let (position, flow) =
            flows.max_by(|a, b| a.1.total_cmp(&b.1)).expect("two states or more");
        if flow < f64::MIN_POSITIVE {
            let message =
                "trans has no unique stationary distribution: some states never reach each other";
            return Err(Error::Diverged(message.into()));
        }
        let state = left.swap_remove(position);
        for &i in &left {
            let share = censored[[i, state]] / flow;
            censored[[i, state]] = share;
            if share > 0.0 {
                left.iter().for_each(|&j| censored[[i, j]] += share * censored[[state, j]]);
            }
        }
        removed.push(state);
    }
    let mut law = vec![0.0; matrix.nrows()];
    law[left[0]] = 1.0;
    for &state in removed.iter().rev() {
        law[state] = left.iter().map(|&i| law[i] * censored[[i, state]]).sum();
        left.push(state);
    }
    let total: f64 = law.iter().sum();
    Ok(law.into_iter().map(|mass| mass / total).collect())
}

/// Extra transition counts with the same gradient as `sum(starts * ln(law))`. None is negative.
pub fn start_as_counts(matrix: ArrayView2<f64>, law: &[f64], starts: &[f64]) -> Array2<f64> {
    let size = law.len();
    // The Poisson equation, whose solution is the value of moving to each state.
    let system =
        Array2::from_shape_fn((size, size), |(i, j)| f64::from(i == j) - matrix[[i, j]] + law[j]);
    let rewards: Vec<f64> =
        starts.iter().zip(law).map(|(n, &p)| if p > 0.0 { n / p } else { 0.0 }).collect();
    let values = linalg::solve(system.view(), &rewards);
    let least = values.iter().copied().fold(f64::MAX, f64::min);
    Array2::from_shape_fn((size, size), |(i, j)| {
        Some(matrix[[i, j]] * law[i] * (values[j] - least))
            .filter(|count| count.is_finite())
            .unwrap_or(0.0)
    })
}
