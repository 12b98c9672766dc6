//! Small dense factorisations. The only module that knows `faer`.

use faer::linalg::solvers::Solve;
use faer::{Mat, Side};
use ndarray::{Array2, ArrayView2};

fn to_faer(matrix: ArrayView2<f64>) -> Mat<f64> {
    Mat::from_fn(matrix.nrows(), matrix.ncols(), |i, j| matrix[[i, j]])
}

fn from_faer(matrix: faer::MatRef<f64>) -> Array2<f64> {
    Array2::from_shape_fn(matrix.shape(), |(i, j)| matrix[(i, j)])
}

/// The lower factor, if the matrix is positive definite.
pub fn cholesky(matrix: ArrayView2<f64>) -> Option<Array2<f64>> {
    Some(from_faer(to_faer(matrix).llt(Side::Lower).ok()?.L()))
}

pub fn invert_lower(lower: ArrayView2<f64>) -> Array2<f64> {
    let mut inverse = Mat::identity(lower.nrows(), lower.nrows());
    to_faer(lower).solve_lower_triangular_in_place(&mut inverse);
    from_faer(inverse.as_ref())
}

/// Ascending eigenvalues, and eigenvectors in columns.
pub fn symmetric_eigen(matrix: ArrayView2<f64>) -> Option<(Vec<f64>, Array2<f64>)> {
    let eigen = to_faer(matrix).self_adjoint_eigen(Side::Lower).ok()?;
    Some((eigen.S().column_vector().iter().copied().collect(), from_faer(eigen.U())))
}

pub fn solve(matrix: ArrayView2<f64>, right: &[f64]) -> Vec<f64> {
    let mut solution = Mat::from_fn(right.len(), 1, |i, _| right[i]);
    to_faer(matrix).partial_piv_lu().solve_in_place(&mut solution);
    solution.col_as_slice(0).to_vec()
}

/// Likewise for each column of `right`.
pub fn solve_columns(matrix: ArrayView2<f64>, right: ArrayView2<f64>) -> Array2<f64> {
    let mut solution = to_faer(right);
    to_faer(matrix).partial_piv_lu().solve_in_place(&mut solution);
    from_faer(solution.as_ref())
}

#[inline]
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

#[inline]
pub fn add_to(sum: &mut [f64], terms: &[f64]) {
    sum.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
}

/// `a` times the transpose of `b`. Both have their rows one after another in memory.
pub fn times_transpose(a: ArrayView2<f64>, b: ArrayView2<f64>) -> Array2<f64> {
    product(borrowed(&a), borrowed(&b).transpose())
}

/// The products of the first `count` columns with all columns, summed over the rows.
pub fn column_products(rows: ArrayView2<f64>, count: usize) -> Array2<f64> {
    product(borrowed(&rows).subcols(0, count).transpose(), borrowed(&rows))
}

fn borrowed<'a>(matrix: &'a ArrayView2<f64>) -> faer::MatRef<'a, f64> {
    let values = matrix.as_slice().expect("standard layout");
    faer::MatRef::from_row_major_slice(values, matrix.nrows(), matrix.ncols())
}

fn product(a: faer::MatRef<f64>, b: faer::MatRef<f64>) -> Array2<f64> {
    let mut values = vec![0.0; a.nrows() * b.ncols()];
    let out = faer::MatMut::from_row_major_slice_mut(&mut values, a.nrows(), b.ncols());
    faer::linalg::matmul::matmul(out, faer::Accum::Replace, a, b, 1.0, faer::Par::Seq);
    Array2::from_shape_vec((a.nrows(), b.ncols()), values).expect("whole rows")
}

/// The log of the sum of the exponentials, of which at least one must be finite.
pub fn log_sum_exp(logs: &[f64]) -> f64 {
    let top = logs.iter().copied().fold(f64::MIN, f64::max);
    top + logs.iter().map(|log| (log - top).exp()).sum::<f64>().ln()
}
