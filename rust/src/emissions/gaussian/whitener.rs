//! Squared Mahalanobis distances under a full covariance, by the inverse of its lower factor.

use std::sync::OnceLock;

use ndarray::{Array2, ArrayView2};

use super::precision::Precision;
use crate::simd::*;

/// So many rows, for as many steps, keep sixteen sums in registers.
const BAND: usize = 4;

#[derive(Clone)]
pub struct Whitener {
    /// Band of rows after band, each by columns up to its diagonal.
    columns: Vec<[f64; BAND]>,
    size: usize,
    precision: OnceLock<Precision>,
}

impl Whitener {
    pub fn new(inverse: ArrayView2<f64>) -> Self {
        let column = |first: usize, j: usize| {
            std::array::from_fn(|r| inverse.get([first + r, j]).copied().unwrap_or(0.0))
        };
        let bands = chunks(inverse.nrows(), BAND);
        let columns = bands.flat_map(|rows| (0..rows.end).map(move |j| column(rows.start, j)));
        Self { columns: columns.collect(), size: inverse.nrows(), precision: OnceLock::new() }
    }

    /// `variance` gives the covariance's diagonal.
    pub fn precision(&self, variance: impl Fn(usize) -> f64) -> &Precision {
        self.precision.get_or_init(|| {
            let (mut inverse, mut columns) = (Array2::zeros([self.size; 2]), self.columns.iter());
            for rows in chunks(self.size, BAND) {
                for (j, column) in columns.by_ref().take(rows.end).enumerate() {
                    rows.clone().zip(column).for_each(|(i, &entry)| inverse[[i, j]] = entry);
                }
            }
            Precision::new(inverse.view(), variance)
        })
    }

    /// Writes `line[0]` times the squared distance of `y` from `centres`, plus `line[1]`.
    pub fn measure(&self, y: Columns, centres: &[f64], line: [f64; 2], out: &mut [Lanes]) {
        vectorized!(|s| if is_wide(s) {
            self.measure_as::<_, STEP_TILE>(s, y, centres, line, out)
        } else {
            self.measure_as::<_, 1>(s, y, centres, line, out)
        });
    }

    #[inline(always)]
    fn measure_as<S: Simd, const T: usize>(
        &self,
        s: S,
        y: Columns,
        centres: &[f64],
        line: [f64; 2],
        out: &mut [Lanes],
    ) {
        let size = centres.len();
        for (tile, out) in out.as_chunks_mut::<T>().0.iter_mut().enumerate() {
            let y = Columns { values: &y.values[tile * T..], offsets: &y.offsets[..size] };
            let (mut totals, mut rest, mut first) = ([splat(s, 0.0); T], &self.columns[..], 0);
            while first < size {
                sized!(size - first, [1, 2, 3], 4, |R| {
                    add_band::<S, R, T>(s, &rest[..first + R], y, centres, &mut totals);
                    (rest, first) = (&rest[first + R..], first + R);
                });
            }
            for step in 0..T {
                out[step].store(totals[step].mul_add(line[0], line[1]));
            }
        }
    }
}

/// Adds the squares of `R` whitened outputs. The last `R` of the `columns` hold a triangle.
#[inline(always)]
fn add_band<S: Simd, const R: usize, const T: usize>(
    s: S,
    columns: &[[f64; BAND]],
    y: Columns,
    centres: &[f64],
    totals: &mut [Vector<S>; T],
) {
    let (mut sums, first) = ([[splat(s, 0.0); T]; R], columns.len() - R);
    let (offsets, centres) = (&y.offsets[..columns.len()], &centres[..columns.len()]);
    macro_rules! add_column {
        ($j:expr, $rows:expr) => {
            let values = &y.values[offsets[$j]..offsets[$j] + T];
            for step in 0..T {
                let value = values[step].load(s) - centres[$j];
                for r in $rows {
                    sums[r][step] = value.mul_add(columns[$j][r], sums[r][step]);
                }
            }
        };
    }
    for j in 0..first {
        add_column!(j, 0..R);
    }
    for diagonal in 0..R {
        add_column!(first + diagonal, diagonal..R);
        for step in 0..T {
            totals[step] = sums[diagonal][step].mul_add(sums[diagonal][step], totals[step]);
        }
    }
}
