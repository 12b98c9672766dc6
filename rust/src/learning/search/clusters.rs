//! Cheap labels for a start: clusters of levels, of local variance or of local regression fits.

use ndarray::{Array2, Axis, s};
use rand::RngExt;

use super::conjugate::{Prior, Scatter};
use super::features::{Features, centre_and_scale};
use super::kmeans::kmeans;
use crate::error::Result;
use crate::random::Generator;

/// The most products of a residual and a regressor that describe local dynamics.
const MAX_PRODUCTS: usize = 96;
/// Standardised values beyond this would let single rows decide a stretch's cluster.
const CLIP: f64 = 5.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum View {
    Levels,
    Residuals,
    Variance,
    Dynamics,
    Random,
}

/// By which view rows are labelled, and over stretches of how many rows.
const RECIPES: [(View, usize); 12] = [
    (View::Levels, 1),
    (View::Variance, 10),
    (View::Dynamics, 8),
    (View::Residuals, 1),
    (View::Levels, 5),
    (View::Random, 12),
    (View::Dynamics, 1),
    (View::Variance, 3),
    (View::Dynamics, 20),
    (View::Residuals, 4),
    (View::Variance, 40),
    (View::Random, 3),
];

/// Equal stretches of each sequence in order, which is what a left-to-right chain needs.
pub fn in_order(features: &Features, count: usize) -> Vec<i64> {
    let lens = features.sequences().map(|rows| rows.len());
    lens.flat_map(|len| (0..len).map(move |step| (step * count / len) as i64)).collect()
}

/// A label below `count` for each usable row. Successive values of `recipe` give different kinds.
pub fn clusters(
    features: &Features,
    count: usize,
    recipe: usize,
    generator: &mut Generator,
) -> Result<Vec<i64>> {
    let (rows, (view, window)) = (&features.usable, RECIPES[recipe % RECIPES.len()]);
    let window = window.min(rows.len() / (4 * count)).max(1);
    let runs = rows.chunk_by(|a, b| a + 1 == *b);
    let lens: Vec<usize> = runs.flat_map(|run| run.chunks(window).map(<[usize]>::len)).collect();
    let clusters = if view == View::Random || rows.is_empty() {
        lens.iter().map(|_| generator.random_range(0..count)).collect()
    } else {
        let values = viewed(features, view, generator)?;
        let (mut points, mut first) = (Vec::new(), 0);
        for &len in &lens {
            let averages = (0..values.ncols()).map(|column| {
                (first..first + len).map(|row| values[[row, column]]).sum::<f64>() / len as f64
            });
            points
                .extend(averages.map(|x| if view == View::Variance { (x + 1e-3).ln() } else { x }));
            first += len;
        }
        let weights: Vec<f64> = lens.iter().map(|&len| len as f64).collect();
        kmeans(&points, values.ncols(), &weights, count, generator)?
    };
    let mut labels = vec![-1; features.num_rows()];
    let repeated = clusters.into_iter().zip(lens).flat_map(|(k, len)| std::iter::repeat_n(k, len));
    rows.iter().zip(repeated).for_each(|(&row, cluster)| labels[row] = cluster as i64);
    Ok(labels)
}

/// What is averaged over each stretch.
fn viewed(features: &Features, view: View, generator: &mut Generator) -> Result<Array2<f64>> {
    let (values, num_terms) = (features.gather(&features.usable), features.num_terms);
    let (terms, outputs) = values.view().split_at(Axis(1), num_terms);
    if view == View::Levels {
        return Ok(outputs.to_owned());
    }
    let pooled = Scatter::new(features, &features.usable);
    let coefficients = Prior::weak(features, &pooled)?.posterior(&pooled)?.coefficients();
    let mut residuals = &outputs - terms.dot(&coefficients.t());
    for mut column in residuals.columns_mut() {
        let [centre, scale] = centre_and_scale(column.len(), |row| column[row]);
        column.mapv_inplace(|residual| ((residual - centre) / scale).clamp(-1e50, 1e50));
    }
    if view != View::Dynamics {
        return Ok(if view == View::Variance { residuals.mapv(|r| r * r) } else { residuals });
    }
    // The score of the regression and of its covariance: where each stretch pulls them.
    let size = residuals.ncols();
    let mut columns = ndarray::concatenate![Axis(1), residuals, terms.slice(s![.., ..])];
    columns.mapv_inplace(|value| value.clamp(-CLIP, CLIP));
    let width = columns.ncols();
    let mut pairs: Vec<(usize, usize)> =
        (0..size).flat_map(|d| (d..width).map(move |other| (d, other))).collect();
    while pairs.len() > MAX_PRODUCTS {
        pairs.swap_remove(generator.random_range(0..pairs.len()));
    }
    Ok(Array2::from_shape_fn((columns.nrows(), pairs.len()), |(row, pair)| {
        let (d, other) = pairs[pair];
        let weight = if other < size { 0.3 } else { 1.0 };
        weight * columns[[row, d]] * columns[[row, other]]
    }))
}
