//! The best one-to-one match, by shortest augmenting paths (Jonker and Volgenant).
//!
//! It takes cubic time at worst, so unlike the libraries' it can be interrupted.

use ndarray::ArrayView2;

use crate::error::Result;
use crate::parallel;

/// The column for each row of a finite square matrix, one to one, with the highest total score.
pub fn best_assignment(scores: ArrayView2<f64>) -> Result<Vec<usize>> {
    let size = scores.nrows();
    // The last column is a dummy from which each new row sets out.
    let mut owners: Vec<Option<usize>> = vec![None; size + 1];
    let (mut row_prices, mut column_prices) = (vec![0.0; size], vec![0.0; size + 1]);
    for new_row in 0..size {
        parallel::checkpoint()?;
        owners[size] = Some(new_row);
        let (mut slacks, mut came_from) = (vec![f64::INFINITY; size], vec![size; size]);
        let (mut visited, mut column) = (vec![false; size + 1], size);
        while let Some(row) = owners[column] {
            visited[column] = true;
            let mut nearest = None;
            for other in (0..size).filter(|&other| !visited[other]) {
                let slack = -scores[[row, other]] - row_prices[row] - column_prices[other];
                if slack < slacks[other] {
                    (slacks[other], came_from[other]) = (slack, column);
                }
                if nearest.is_none_or(|nearest: usize| slacks[other] < slacks[nearest]) {
                    nearest = Some(other);
                }
            }
            column = nearest.expect("there are as many columns as rows");
            let step = slacks[column];
            for other in 0..=size {
                match owners[other].filter(|_| visited[other]) {
                    Some(owner) => {
                        row_prices[owner] += step;
                        column_prices[other] -= step;
                    }
                    None => slacks[other] -= step,
                }
            }
        }
        while column != size {
            owners[column] = owners[came_from[column]];
            column = came_from[column];
        }
    }
    let mut columns = vec![0; size];
    for (column, owner) in owners[..size].iter().enumerate() {
        columns[owner.expect("every column is taken")] = column;
    }
    Ok(columns)
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;
    use rand::RngExt;

    use super::*;

    fn best_total(scores: &Array2<f64>, row: usize, taken: u32) -> f64 {
        let free = (0..scores.ncols()).filter(|column| taken >> column & 1 == 0);
        free.map(|column| scores[[row, column]] + best_total(scores, row + 1, taken | 1 << column))
            .reduce(f64::max)
            .unwrap_or(0.0)
    }

    #[test]
    fn equals_the_best_of_all_permutations() {
        for seed in 0..60 {
            let (mut generator, size) = (crate::random::stream(seed, 0), 1 + seed as usize % 6);
            let scores = Array2::from_shape_fn([size; 2], |_| generator.random_range(-4..5).into());
            let columns = best_assignment(scores.view()).unwrap();
            assert!((0..size).all(|column| columns.contains(&column)));
            let total: f64 = columns.iter().enumerate().map(|(row, &c)| scores[[row, c]]).sum();
            assert_eq!(total, best_total(&scores, 0, 0));
        }
    }
}
