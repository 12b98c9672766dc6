//! Labels for the rows, from clusters of levels, of local variance or of local regression fits.

use ndarray::{Array2, Axis, s};
use rand::RngExt;

use super::kmeans::kmeans;
use crate::data::{Data, Source};
use crate::random::Generator;
use crate::regression::{GivensQr, Moments};

/// The most products of a residual and a regressor that describe local dynamics.
const MAX_PRODUCTS: usize = 96;
/// Standardised values beyond this would let single rows decide a stretch's cluster.
const CLIP: f64 = 5.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    Levels,
    Residuals,
    Variance,
    Dynamics,
    Random,
}

/// How to label rows: by which view of them, over stretches of how many rows.
pub type Recipe = (View, usize);

/// The data as a plain regression, in robust standard units, with gaps filled by zero.
pub struct Features {
    pub(super) x: Array2<f64>,
    pub(super) y: Array2<f64>,
    pub(super) ends: Vec<usize>,
    /// The rows that have every regressor and some output.
    pub(super) usable: Vec<usize>,
    /// For each output, a variance that no cluster should go below.
    pub(super) floors: Vec<f64>,
}

fn median(values: &mut [f64]) -> f64 {
    if values.is_empty() {
        0.0
    } else {
        *values.select_nth_unstable_by(values.len() / 2, f64::total_cmp).1
    }
}

fn standardize(columns: &mut Array2<f64>) {
    for mut column in columns.columns_mut() {
        let mut values: Vec<f64> =
            column.iter().copied().filter(|value| value.is_finite()).collect();
        let centre = median(&mut values);
        values =
            values.iter().map(|value| (value - centre).abs()).filter(|&gap| gap > 0.0).collect();
        let scale = Some(1.5 * median(&mut values)).filter(|&scale| scale > 0.0).unwrap_or(1.0);
        column.mapv_inplace(|value| {
            if value.is_finite() { ((value - centre) / scale).clamp(-1e100, 1e100) } else { 0.0 }
        });
    }
}

impl Features {
    /// Every column of the controls is a regressor.
    pub fn new(data: &Data, num_lags: usize, is_discrete: &[bool]) -> Self {
        let (obs, controls) = (data.table(Source::Obs), data.table(Source::Controls));
        let (width, num_lagged) = (obs.width(), obs.width() * num_lags);
        let mut x = Array2::zeros((data.num_rows(), num_lagged + controls.width()));
        for sequence in 0..data.ends.len() {
            for (step, row) in data.rows_of(sequence).enumerate() {
                for (term, value) in x.row_mut(row).iter_mut().enumerate() {
                    *value = match term.checked_sub(num_lagged) {
                        Some(column) => controls.get(row, column),
                        None => data.lag(sequence, step, num_lags - term / width, term % width),
                    };
                }
            }
        }
        let mut y =
            Array2::from_shape_fn((data.num_rows(), width), |(row, column)| obs.get(row, column));
        let is_usable = |&row: &usize| {
            x.row(row).iter().all(|v| v.is_finite()) && y.row(row).iter().any(|v| v.is_finite())
        };
        let usable = (0..data.num_rows()).filter(is_usable).collect();
        standardize(&mut x);
        standardize(&mut y);
        let scales = crate::data::scales(&Data::new(data.ends).with(Source::Obs, y.view().into()));
        let floor = |(column, &discrete): (usize, &bool)| {
            if discrete { 0.05 } else { 1e6 * scales.floor(column) }
        };
        Self {
            floors: is_discrete.iter().enumerate().map(floor).collect(),
            x,
            y,
            ends: data.ends.to_vec(),
            usable,
        }
    }

    pub(super) fn moments(&self, rows: &[usize], coupled: bool) -> Moments {
        let mut moments = Moments::new(self.x.ncols(), self.y.ncols(), coupled);
        moments.add_rows(
            self.x.view(),
            self.y.view(),
            &rows.iter().map(|&row| (row, 1.0)).collect::<Vec<_>>(),
        );
        moments
    }

    /// The standardised regressors and residuals of one regression on these rows.
    fn regress(&self, rows: &[usize]) -> (Array2<f64>, Array2<f64>) {
        let (root, num_terms) = (self.moments(rows, false).root(), 1 + self.x.ncols());
        let (mut x, mut residuals) = (self.x.select(Axis(0), rows), self.y.select(Axis(0), rows));
        for (output, mut column) in residuals.columns_mut().into_iter().enumerate() {
            let mut triangle = GivensQr::new(num_terms);
            root.each_row().for_each(|row| {
                triangle.insert(&mut [&row[..num_terms], &[row[num_terms + output]]].concat())
            });
            let weights = ndarray::Array1::from(triangle.solve(&[]));
            column -= &(x.dot(&weights.slice(s![1..])) + weights[0]);
        }
        standardize(&mut x);
        standardize(&mut residuals);
        (x, residuals)
    }

    /// A label below `count` for each of `rows`, which are in order.
    pub fn cluster(
        &self,
        rows: &[usize],
        count: usize,
        (view, window): Recipe,
        generator: &mut Generator,
    ) -> Vec<usize> {
        let runs = rows.chunk_by(|a, b| a + 1 == *b);
        let lens: Vec<usize> =
            runs.flat_map(|run| run.chunks(window).map(<[usize]>::len)).collect();
        let clusters = if view == View::Random || rows.is_empty() {
            lens.iter().map(|_| generator.random_range(0..count)).collect()
        } else {
            let values = self.view(rows, view, generator);
            let (mut points, mut first) = (Vec::new(), 0);
            for &len in &lens {
                let average = |column: usize| {
                    (first..first + len).map(|row| values[[row, column]]).sum::<f64>() / len as f64
                };
                points.extend(
                    (0..values.ncols())
                        .map(average)
                        .map(|x| if view == View::Variance { (x + 1e-3).ln() } else { x }),
                );
                first += len;
            }
            kmeans(
                &points,
                values.ncols(),
                &lens.iter().map(|&len| len as f64).collect::<Vec<_>>(),
                count,
                generator,
            )
        };
        clusters
            .into_iter()
            .zip(lens)
            .flat_map(|(cluster, len)| std::iter::repeat_n(cluster, len))
            .collect()
    }

    /// What is averaged over each stretch.
    fn view(&self, rows: &[usize], view: View, generator: &mut Generator) -> Array2<f64> {
        if view == View::Levels {
            return self.y.select(Axis(0), rows);
        }
        let (x, residuals) = self.regress(rows);
        if view != View::Dynamics {
            return if view == View::Variance { residuals.mapv(|r| r * r) } else { residuals };
        }
        // The score of the regression and of its covariance: where each stretch pulls them.
        let terms =
            ndarray::concatenate![Axis(1), residuals, x].mapv(|value| value.clamp(-CLIP, CLIP));
        let (size, width) = (residuals.ncols(), terms.ncols());
        let mut pairs: Vec<(usize, usize)> =
            (0..size).flat_map(|d| (d..=width).map(move |term| (d, term))).collect();
        while pairs.len() > MAX_PRODUCTS {
            pairs.swap_remove(generator.random_range(0..pairs.len()));
        }
        Array2::from_shape_fn((rows.len(), pairs.len()), |(row, pair)| {
            let (d, term) = pairs[pair];
            let weight = if term < size { 0.3 } else { 1.0 };
            weight * terms[[row, d]] * if term < width { terms[[row, term]] } else { 1.0 }
        })
    }
}
