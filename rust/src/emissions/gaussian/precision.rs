//! The inverse of a covariance, and the distributions of a few outputs given all the others.

use ndarray::ArrayView2;

use crate::simd::*;

/// The covariance of two outputs given all the others.
#[derive(Clone, Copy)]
pub struct Pair {
    /// Of the lower output, between the two, and of the higher.
    pub covariance: [f64; 3],
    pub half_log_det: f64,
}

#[derive(Clone)]
pub struct Precision {
    /// By rows.
    pub entries: Vec<f64>,
    /// No conditional variance is above the marginal one, whatever rounding says. So the inverse of
    /// that is a floor under each output's pivot.
    pub least_pivots: Vec<f64>,
    /// Each output's variance given all the others, and half its log.
    pub singles: Vec<[f64; 2]>,
    pairs: Vec<Pair>,
}

impl Precision {
    /// From the inverse of the covariance's lower factor, and the covariance's diagonal.
    pub fn new(inverse_factor: ArrayView2<f64>, variance: impl Fn(usize) -> f64) -> Self {
        let (size, matrix) = (inverse_factor.nrows(), inverse_factor.t().dot(&inverse_factor));
        let least_pivots: Vec<f64> = (0..size).map(|output| variance(output).recip()).collect();
        let singles: Vec<_> =
            matrix.diag().iter().map(|own| [own.recip(), -0.5 * own.ln()]).collect();
        let pair = |(low, high): (usize, usize)| {
            let ([first, half_log], between) = (singles[low], matrix[[low, high]]);
            let slope = between * first;
            let second = (matrix[[high, high]] - slope * between).max(least_pivots[high]).recip();
            let covariance = [first + slope * slope * second, -slope * second, second];
            Pair { covariance, half_log_det: half_log + 0.5 * second.ln() }
        };
        let pairs =
            (0..size).flat_map(|high| (0..high).map(move |low| (low, high))).map(pair).collect();
        Self { entries: matrix.into_iter().collect(), least_pivots, singles, pairs }
    }

    #[inline(always)]
    pub fn pair(&self, low: usize, high: usize) -> &Pair {
        &self.pairs[packed(high - 1, low)]
    }
}

/// Where entry `(i, j)` of a lower triangle lies, by rows.
#[inline(always)]
pub fn packed(i: usize, j: usize) -> usize {
    i * (i + 1) / 2 + j
}

/// The sweep operator, on all pivots of a symmetric matrix but the last. Their block becomes minus
/// its inverse, and the last row its solution.
///
/// `pivots` holds a floor for each, and gets what each was.
#[inline(always)]
pub fn sweep<S: Simd>(s: S, matrix: &mut [Lanes], pivots: &mut [Lanes], column: &mut [Lanes]) {
    for (p, least) in pivots.iter_mut().enumerate() {
        let pivot = matrix[packed(p, p)].load(s).max(least.load(s));
        let inverse = splat(s, 1.0) / pivot;
        least.store(pivot);
        for i in 0..column.len() {
            column[i] = matrix[packed(i.max(p), i.min(p))];
        }
        for i in 0..column.len() {
            let factor = -(column[i].load(s) * inverse);
            for (entry, other) in matrix[packed(i, 0)..][..=i].iter_mut().zip(&*column) {
                entry.store(factor.mul_add(other.load(s), entry.load(s)));
            }
        }
        for i in 0..column.len() {
            matrix[packed(i.max(p), i.min(p))].store(column[i].load(s) * inverse);
        }
        matrix[packed(p, p)].store(-inverse);
    }
}
