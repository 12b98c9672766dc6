//! The stationary distribution of a transition matrix, and its pull on the matrix when it is the start.

use ndarray::{Array2, ArrayView2};

use crate::error::{Error, Result};
use crate::{linalg, parallel};

/// The elimination is dense, and takes cubic time.
const MAX_STATES: usize = 2048;
/// A smaller elimination is over too soon to look for interrupts.
const INTERRUPTIBLE_FROM: usize = 64;

pub fn require_size(size: usize) -> Result<()> {
    let message = || {
        format!("a stationary distribution is limited to {MAX_STATES} states, and trans has {size}")
    };
    (size <= MAX_STATES).then_some(()).ok_or_else(|| Error::Invalid(message()))
}

/// Eliminates states without subtracting (Grassmann, Taksar and Heyman), so tiny entries survive.
pub fn stationary_distribution(matrix: Array2<f64>) -> Result<Vec<f64>> {
    let size = matrix.nrows();
    require_size(size)?;
    // The states that are left come first. Staying put plays no role, so the diagonal is zero.
    let mut censored: Vec<f64> = matrix.into_iter().collect();
    censored.iter_mut().step_by(size + 1).for_each(|stay| *stay = 0.0);
    let mut states: Vec<usize> = (0..size).collect();
    for last in (1..size).rev() {
        if last >= INTERRUPTIBLE_FROM {
            parallel::checkpoint()?;
        }
        let outflows =
            censored.chunks(size).take(last + 1).map(|row| ndarray::aview1(&row[..=last]).sum());
        let (leaving, outflow) =
            outflows.enumerate().max_by(|a, b| a.1.total_cmp(&b.1)).expect("two states");
        if outflow < f64::MIN_POSITIVE {
            let message =
                "trans has no unique stationary distribution: some states never reach each other";
            return Err(Error::Diverged(message.into()));
        }
        states.swap(leaving, last);
        (0..size).for_each(|j| censored.swap(leaving * size + j, last * size + j));
        (0..size).for_each(|i| censored.swap(i * size + leaving, i * size + last));
        let (left, onward) = censored.split_at_mut(last * size);
        for (i, row) in left.chunks_mut(size).enumerate() {
            let share = row[last] / outflow;
            if share > 0.0 {
                row.iter_mut()
                    .zip(&onward[..last])
                    .for_each(|(entry, next)| *entry += share * next);
            }
            (row[i], row[last]) = (0.0, share);
        }
    }
    let mut masses = vec![1.0];
    for last in 1..size {
        masses.push(
            masses.iter().zip(censored.chunks(size)).map(|(mass, row)| mass * row[last]).sum(),
        );
    }
    let (total, mut distribution) = (masses.iter().sum::<f64>(), vec![0.0; size]);
    states.into_iter().zip(masses).for_each(|(state, mass)| distribution[state] = mass / total);
    Ok(distribution)
}

/// Extra transition counts with the same gradient as `sum(starts * ln(stationary))`. None is negative.
pub fn start_as_counts(matrix: ArrayView2<f64>, stationary: &[f64], starts: &[f64]) -> Array2<f64> {
    let size = stationary.len();
    // The Poisson equation, whose solution is the value of moving to each state.
    let system = Array2::from_shape_fn((size, size), |(i, j)| {
        f64::from(i == j) - matrix[[i, j]] + stationary[j]
    });
    let rewards: Vec<f64> =
        starts.iter().zip(stationary).map(|(n, &p)| if p > 0.0 { n / p } else { 0.0 }).collect();
    let values = linalg::solve(system.view(), &rewards);
    let least = values.iter().copied().fold(f64::MAX, f64::min);
    Array2::from_shape_fn((size, size), |(i, j)| {
        Some(matrix[[i, j]] * stationary[i] * (values[j] - least))
            .filter(|count| count.is_finite())
            .unwrap_or(0.0)
    })
}
