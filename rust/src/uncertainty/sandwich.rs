//! The filling of a sandwich: the scores of rows or of sequences, and their outer products.

use ndarray::{Array2, ArrayView2, s};

use super::ErrorKind;
use super::directions::Direction;
use super::information::{IDEAL_STEP, is_worth_threads};
use crate::data::{Data, Sink};
use crate::error::Result;
use crate::linalg::{symmetric_eigen, times_transpose};
use crate::model::{FilterOutputs, Model};
use crate::{memory, parallel, simd};

/// The products are summed over this many scores at a time, between looks for an interrupt.
const PRODUCT_RUN: usize = 2048;

/// The terms that the log-likelihood is the sum of: one for each row, or for each sequence.
fn terms(model: &Model, data: &Data, kind: ErrorKind, count: usize) -> Result<Vec<f64>> {
    let mut terms = vec![0.0; count];
    let sink = Some(Sink::new(&mut terms, 1));
    let outputs = match kind {
        ErrorKind::Cluster => FilterOutputs { scores: sink, ..FilterOutputs::default() },
        _ => FilterOutputs { log_densities: sink, ..FilterOutputs::default() },
    };
    model.filter(data, outputs)?;
    Ok(terms)
}

/// The sum of the scores' outer products, with a row and a column for each direction.
///
/// A row's score passes through the filter, which no E-step differentiates, so the scores are
/// central differences. They are zero along a direction in which the model cannot move.
pub fn score_products(
    model: &Model,
    data: &Data,
    kind: ErrorKind,
    directions: &[Direction],
    information: ArrayView2<f64>,
) -> Result<Array2<f64>> {
    let size = directions.len();
    let count = if kind == ErrorKind::Cluster { data.ends.len() } else { data.num_rows() };
    memory::require(8.0 * size as f64 * count as f64, "the scores of robust errors")?;
    let scores = parallel::map(size, is_worth_threads(model, data, size), |index| {
        let (direction, curvature) = (&directions[index], information[[index, index]]);
        let step = (IDEAL_STEP / curvature.sqrt()).min(direction.longest_step);
        let moved = [step, -step].map(|step| direction.applied(model, step));
        let (true, [Some(ahead), Some(behind)]) = (curvature > 0.0, moved) else {
            return Ok(vec![0.0; count]);
        };
        let mut scores = terms(&ahead, data, kind, count)?;
        for (score, behind) in scores.iter_mut().zip(terms(&behind, data, kind, count)?) {
            *score = (*score - behind) / (2.0 * step);
        }
        Ok(scores)
    })?;
    let mut products = Array2::zeros([size; 2]);
    for run in simd::chunks(count, PRODUCT_RUN).filter(|_| size > 0) {
        parallel::checkpoint()?;
        let block = Array2::from_shape_fn((size, run.len()), |(i, j)| scores[i][run.start + j]);
        products += &times_transpose(block.view(), block.view());
    }
    Ok(products)
}

/// Turns a root of the inverse information into one of the sandwich around `products`.
pub fn sandwich_root(root: &Array2<f64>, products: &Array2<f64>) -> Array2<f64> {
    let filling = root.t().dot(products).dot(root);
    let eigen = (root.ncols() > 0).then(|| symmetric_eigen(filling.view())).flatten();
    let Some((values, mut vectors)) = eigen else { return root * f64::NAN };
    for (axis, value) in values.into_iter().enumerate() {
        vectors.slice_mut(s![.., axis]).mapv_inplace(|entry| entry * value.max(0.0).sqrt());
    }
    root.dot(&vectors)
}
