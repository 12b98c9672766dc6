//! First guesses at the two halves of a state, from runs of its whitened rows.

use std::ops::Range;

use ndarray::{Array1, Array2, Axis};
use rand::RngExt;
use rand_distr::StandardNormal;

use super::features::Features;
use crate::linalg::{add_to, dot};
use crate::random::Generator;
use crate::simd::{chunks, vectorized};

/// Whitened values beyond this would let single rows decide.
pub const CLIP: f64 = 4.0;
/// The most products of a residual and another column that describe a run.
const MAX_PRODUCTS: usize = 4096;
const POWER_ITERATIONS: usize = 8;

/// In what the runs of rows of the two halves might differ.
#[derive(Clone, Copy)]
pub enum Guess {
    /// Where they pull the coefficients and the covariance, over a few rows or over many.
    ShortScores,
    LongScores,
    Level,
    /// How well the state explains them.
    Misfit,
    /// Whether they are like the run with the largest score, which may be all there is of a state.
    Outlying,
}

pub const GUESSES: [Guess; 5] =
    [Guess::ShortScores, Guess::LongScores, Guess::Level, Guess::Misfit, Guess::Outlying];

/// The half of each row. `white` holds the whitened terms and residuals of `own`.
pub fn first_guess(
    own: &Features,
    white: &Array2<f64>,
    guess: Guess,
    generator: &mut Generator,
) -> Vec<i64> {
    let lens: &[usize] = match guess {
        Guess::Level => &[1, 2],
        Guess::LongScores => &[16, 32, 64],
        Guess::Outlying => &[12],
        _ => &[4, 8],
    };
    let len = lens[generator.random_range(0..lens.len())];
    let cut = |rows: Range<usize>| {
        let even = rows.len().div_ceil(rows.len().div_ceil(len));
        chunks(rows.len(), even).map(move |run| rows.start + run.start..rows.start + run.end)
    };
    let runs: Vec<_> = own.sequences().flat_map(cut).collect();
    let (size, width) = (own.num_outputs(), white.ncols());
    let values = white.as_slice().expect("standard layout");
    let residuals = |row: usize| &values[row * width + own.num_terms..][..size];
    let mut sums = match guess {
        Guess::ShortScores | Guess::LongScores | Guess::Outlying => scores(own, white, &runs),
        Guess::Level => run_sums(&runs, size, |row, sums| add_to(sums, residuals(row))),
        Guess::Misfit => run_sums(&runs, 1, |row, sum| {
            sum[0] += (dot(residuals(row), residuals(row)) / size as f64 + 1e-3).ln();
        }),
    };
    let lens = Array1::from_iter(runs.iter().map(|run| run.len() as f64));
    let mean = sums.sum_axis(Axis(0)) / lens.sum();
    for (mut row, len) in sums.rows_mut().into_iter().zip(&lens) {
        row.scaled_add(-len, &mean);
    }
    let sides = match guess {
        Guess::Outlying => like_the_largest(&sums, &lens),
        _ => two_means(&leading_component(&sums, &lens, generator), &lens),
    };
    runs.iter().zip(sides).flat_map(|(run, side)| run.clone().map(move |_| side)).collect()
}

#[inline(always)]
fn run_sums(runs: &[Range<usize>], width: usize, add: impl Fn(usize, &mut [f64])) -> Array2<f64> {
    let mut sums = vec![0.0; runs.len() * width];
    for (run, sums) in runs.iter().zip(sums.chunks_mut(width)) {
        for row in run.clone() {
            add(row, sums);
        }
    }
    Array2::from_shape_vec((runs.len(), width), sums).expect("whole rows")
}

/// The score of each run: where it pulls the state's coefficients and covariance.
fn scores(own: &Features, white: &Array2<f64>, runs: &[Range<usize>]) -> Array2<f64> {
    let (size, num_terms, width) = (own.num_outputs(), own.num_terms, white.ncols());
    let white = white.as_slice().expect("standard layout");
    let noise = &own.noise;
    let has_variances = !noise.is_shared && noise.is_discrete.contains(&false);
    let span = if has_variances && noise.is_coupled { width } else { num_terms };
    let span = span.min(MAX_PRODUCTS / size).max(1);
    let num_squares = if has_variances && span < width { size } else { 0 };
    vectorized!(|_s| run_sums(
        runs,
        size * span + num_squares,
        #[inline(always)]
        |row, sums| {
            let row = &white[row * width..][..width];
            let (products, squares) = sums.split_at_mut(size * span);
            for (sums, residual) in products.chunks_exact_mut(span).zip(&row[num_terms..]) {
                // The product of two residuals is met twice, and a square has twice the variance.
                let (of_terms, of_residuals) = sums.split_at_mut(num_terms.min(span));
                for (sum, term) in of_terms.iter_mut().zip(row) {
                    *sum += residual * term;
                }
                for (sum, other) in of_residuals.iter_mut().zip(&row[num_terms..]) {
                    *sum += std::f64::consts::FRAC_1_SQRT_2 * residual * other;
                }
            }
            for (sum, residual) in squares.iter_mut().zip(&row[num_terms..]) {
                *sum += std::f64::consts::FRAC_1_SQRT_2 * residual * residual;
            }
        }
    ))
}

/// 1 for the runs whose mean is nearer to that of the most outlying run than to zero.
fn like_the_largest(sums: &Array2<f64>, lens: &Array1<f64>) -> Vec<i64> {
    // Two rows more in the divisor keep a lone outlier from passing for a run.
    let sizes = sums.map_axis(Axis(1), |row| row.dot(&row)) / (lens + 2.0);
    let largest =
        (0..lens.len()).max_by(|&a, &b| sizes[a].total_cmp(&sizes[b])).expect("some runs");
    let along = sums.dot(&sums.row(largest)) / lens;
    along.iter().map(|&own| i64::from(2.0 * own > along[largest])).collect()
}

/// Each run's mean along the direction in which the runs differ most.
fn leading_component(
    sums: &Array2<f64>,
    lens: &Array1<f64>,
    generator: &mut Generator,
) -> Array1<f64> {
    let width = sums.ncols();
    let mut direction: Vec<f64> = (0..width).map(|_| generator.sample(StandardNormal)).collect();
    let mut along = Array1::zeros(lens.len());
    for _ in 0..if width > 1 { POWER_ITERATIONS } else { 1 } {
        let mut next = vec![0.0; width];
        let rows = sums.as_slice().expect("standard layout").chunks_exact(width);
        vectorized!(|_s| for ((row, along), len) in rows.zip(&mut along).zip(lens) {
            *along = wide_dot(row, &direction) / len;
            next.iter_mut().zip(row).for_each(|(sum, value)| *sum += *along * value);
        });
        let norm = wide_dot(&next, &next).sqrt().max(1e-300);
        direction = next.iter().map(|value| value / norm).collect();
    }
    along
}

/// Sums in lanes, which a plain loop may not do.
#[inline(always)]
fn wide_dot(a: &[f64], b: &[f64]) -> f64 {
    let ((wide_a, rest_a), (wide_b, rest_b)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
    let mut sums = [0.0; 16];
    for (a, b) in wide_a.iter().zip(wide_b) {
        for lane in 0..16 {
            sums[lane] += a[lane] * b[lane];
        }
    }
    let wide: f64 = if wide_a.is_empty() { 0.0 } else { sums.iter().sum() };
    wide + dot(rest_a, rest_b)
}

/// The side of each run, at the threshold that leaves the least weighted variance.
fn two_means(values: &Array1<f64>, lens: &Array1<f64>) -> Vec<i64> {
    let mut order: Vec<(f64, f64)> = values.iter().copied().zip(lens.iter().copied()).collect();
    order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let total: f64 = order.iter().map(|(_, len)| len).sum();
    let (mut count, mut sum, mut best, mut threshold) = (0.0, 0.0, 0.0, 0.0);
    // The values have a weighted mean of zero, so the sum on one side gives that on the other.
    for &(value, len) in &order[..order.len() - 1] {
        (count, sum) = (count + len, sum + value * len);
        let between = sum * sum / (count * (total - count));
        if between > best {
            (best, threshold) = (between, value);
        }
    }
    values.iter().map(|&value| i64::from(value > threshold)).collect()
}
