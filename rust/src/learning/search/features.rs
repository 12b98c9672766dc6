//! The rows of a sample as a plain regression, from which labels are proposed for any model.

use ndarray::{Array2, ArrayView2, Axis, s};

use crate::data::{Data, Source};
use crate::parallel;

/// A column's centre and scale come from about this many rows.
const ROWS_FOR_SCALE: usize = 2000;
/// Beyond this many standard units values grow by their logarithm, so that squares keep digits.
const FAR: f64 = 100.0;
/// If a smaller share of the rows is complete, gaps are filled from the row before.
const LEAST_COMPLETE: f64 = 0.3;
/// Under this variance, a state for each value of a binary output gains nothing: 1 / (8 ln 2).
const DISCRETE_VARIANCE: f64 = 0.18;
/// As a share of the typical squared change between rows.
const CONTINUOUS_FLOOR: f64 = 1e-6;

/// How the model's outputs vary around their means.
#[derive(Clone, Debug, Default)]
pub struct Noise {
    /// For each output.
    pub is_discrete: Vec<bool>,
    /// Whether the outputs may correlate within a state.
    pub is_coupled: bool,
    /// Whether all states have the same variances.
    pub is_shared: bool,
}

/// The stand-in's. A Gaussian would gain by giving each value of a binary output a state, so such
/// outputs keep their units and get a density of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Gaussian,
    /// Indicators with no regressors. For symbols that is exact.
    Poisson,
    /// Binary outputs with regressors.
    Bernoulli,
}

impl Family {
    fn of(data: &Data, noise: &Noise, has_regressors: bool) -> Self {
        let obs = data.table(Source::Obs);
        let row = |row: usize| (0..obs.width()).map(move |column| obs.get(row, column));
        let rows = || (0..data.num_rows()).map(row);
        let is_binary = |y: f64| y == 0.0 || y == 1.0 || y.is_nan();
        if noise.is_discrete.contains(&false) || !rows().flatten().all(is_binary) {
            return Self::Gaussian;
        }
        let are_symbols = || obs.width() > 1 && !rows().any(|row| row.sum::<f64>() > 1.0);
        match has_regressors {
            false => Self::Poisson,
            true if are_symbols() => Self::Gaussian,
            true => Self::Bernoulli,
        }
    }
}

#[derive(Clone)]
pub struct Features {
    /// Rows of `[1, lags, controls, outputs]` in robust standard units. The outputs of a row that
    /// is not usable are NaN.
    pub(super) values: Array2<f64>,
    /// The columns before the outputs.
    pub(super) num_terms: usize,
    pub(super) ends: Vec<usize>,
    pub(super) usable: Vec<usize>,
    pub(super) noise: Noise,
    pub(super) family: Family,
    /// For each output, a variance that no state should go below.
    pub(super) floors: Vec<f64>,
}

fn median(values: &mut [f64]) -> f64 {
    if values.is_empty() {
        0.0
    } else {
        *values.select_nth_unstable_by(values.len() / 2, f64::total_cmp).1
    }
}

/// The median of a column, and a scale that neither outliers nor ties upset.
pub(super) fn centre_and_scale(len: usize, value: impl Fn(usize) -> f64) -> [f64; 2] {
    let of_every = |stride: usize| {
        let mut values: Vec<f64> =
            (0..len).step_by(stride).map(&value).filter(|value| value.is_finite()).collect();
        let centre = median(&mut values);
        values.iter_mut().for_each(|value| *value = (*value - centre).abs());
        values.retain(|&gap| gap > 0.0);
        Some([centre, 1.5 * median(&mut values)]).filter(|[_, scale]| *scale > 0.0).ok_or(centre)
    };
    let spread = of_every((len / ROWS_FOR_SCALE) | 1).or_else(|_| of_every(1));
    spread.unwrap_or_else(|centre| [centre, 1.0])
}

fn standardized(value: f64, [centre, scale]: [f64; 2]) -> f64 {
    let z = ((value - centre) / scale).clamp(-1e300, 1e300);
    if z.abs() > FAR { (FAR * (1.0 + (z.abs() / FAR).ln())).copysign(z) } else { z }
}

impl Features {
    /// Every column of the controls is a regressor.
    pub fn new(data: &Data, num_lags: usize, noise: Noise) -> crate::error::Result<Self> {
        let (obs, controls) = (data.table(Source::Obs), data.table(Source::Controls));
        let (size, num_rows) = (obs.width(), data.num_rows());
        let [mut units, control_units] = [obs, controls].map(|table| {
            let of_column = |column| centre_and_scale(num_rows, |row| table.get(row, column));
            (0..table.width()).map(of_column).collect::<Vec<_>>()
        });
        let num_terms = 1 + size * num_lags + controls.width();
        let family = Family::of(data, &noise, num_terms > 1);
        if family != Family::Gaussian {
            units.fill([0.0, 1.0]);
        }
        let mut values = Vec::with_capacity(num_rows * (num_terms + size));
        let mut window = vec![0.0; size * (num_lags + 1)];
        for sequence in 0..data.ends.len() {
            for (entry, lag) in window[size..].iter_mut().enumerate() {
                let value = data.lag(sequence, 0, num_lags - entry / size, entry % size);
                *lag = standardized(value, units[entry % size]);
            }
            for row in data.rows_of(sequence) {
                window.copy_within(size.., 0);
                let (lags, outputs) = window.split_at_mut(size * num_lags);
                obs.read_row(row, outputs);
                outputs.iter_mut().zip(&units).for_each(|(y, &unit)| *y = standardized(*y, unit));
                values.push(1.0);
                values.extend_from_slice(lags);
                let own = control_units.iter().enumerate();
                values.extend(own.map(|(c, &unit)| standardized(controls.get(row, c), unit)));
                values.extend_from_slice(outputs);
                if row % 4096 == 0 {
                    parallel::checkpoint()?;
                }
            }
        }
        let values = Array2::from_shape_vec((num_rows, num_terms + size), values).expect("rows");
        let (ends, usable, floors) = (data.ends.to_vec(), Vec::new(), Vec::new());
        let mut new = Self { values, num_terms, ends, usable, noise, family, floors };
        new.close_gaps();
        new.floors = (0..size).map(|output| new.floor(output, units[output][1])).collect();
        Ok(new)
    }

    fn close_gaps(&mut self) {
        let (width, num_terms) = (self.values.ncols(), self.num_terms);
        let values = self.values.as_slice_mut().expect("standard layout");
        let is_complete = |row: &[f64]| !row.iter().fold(false, |gap, value| gap | value.is_nan());
        let has_output = |row: &[f64]| row[num_terms..].iter().any(|value| !value.is_nan());
        let count = |has: &dyn Fn(&[f64]) -> bool| values.chunks(width).filter(|r| has(r)).count();
        let fills = (count(&is_complete) as f64) < LEAST_COMPLETE * count(&has_output) as f64;
        let mut latest = vec![0.0; width];
        for (index, row) in values.chunks_mut(width).enumerate() {
            let is_usable = if fills { has_output(row) } else { is_complete(row) };
            if fills || !is_usable {
                for (value, latest) in row.iter_mut().zip(&mut latest) {
                    if value.is_nan() { *value = *latest } else { *latest = *value }
                }
            }
            if is_usable { self.usable.push(index) } else { row[num_terms..].fill(f64::NAN) }
        }
    }

    /// Under a lower floor a discrete output would be split into states that each hold one value.
    fn floor(&self, output: usize, scale: f64) -> f64 {
        let value = |index: usize| self.values[[self.usable[index], self.num_terms + output]];
        let len = self.usable.len();
        if self.family == Family::Bernoulli {
            return 1e-4;
        }
        if self.noise.is_discrete[output] {
            let picks = || (0..len).step_by((len / (4 * ROWS_FOR_SCALE)) | 1).map(value);
            let count = picks().count().max(1) as f64;
            let mean = picks().sum::<f64>() / count;
            let variance = picks().map(|y| (y - mean).powi(2)).sum::<f64>() / count;
            return (2.0 * variance.max(1.0 / count))
                .min(DISCRETE_VARIANCE / scale / scale)
                .max(1e-10);
        }
        let [_, change] = centre_and_scale(len.saturating_sub(1), |i| value(i + 1) - value(i));
        (CONTINUOUS_FLOOR * change * change).max(1e-10)
    }

    pub(super) fn num_rows(&self) -> usize {
        self.values.nrows()
    }

    pub(super) fn num_outputs(&self) -> usize {
        self.values.ncols() - self.num_terms
    }

    /// The columns that one regression must estimate together.
    pub(super) fn num_joint(&self) -> usize {
        self.num_terms + if self.noise.is_coupled { self.num_outputs() } else { 1 }
    }

    pub(super) fn outputs(&self) -> ArrayView2<'_, f64> {
        self.values.slice(s![.., self.num_terms..])
    }

    pub(super) fn sequences(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        [0].iter().chain(&self.ends).zip(&self.ends).map(|(&start, &end)| start..end)
    }

    /// The usable rows of each label.
    pub(super) fn members(&self, labels: &[i64], count: usize) -> Vec<Vec<usize>> {
        let mut members = vec![Vec::new(); count];
        for &row in self.usable.iter().filter(|&&row| labels[row] >= 0) {
            members[labels[row] as usize].push(row);
        }
        members
    }

    pub(super) fn gather(&self, rows: &[usize]) -> Array2<f64> {
        let mut values = Vec::with_capacity(rows.len() * self.values.ncols());
        for &row in rows {
            values.extend_from_slice(self.values.row(row).as_slice().expect("standard layout"));
        }
        Array2::from_shape_vec((rows.len(), self.values.len_of(Axis(1))), values).expect("rows")
    }

    /// Some usable rows, in order. Each unbroken run of them becomes a sequence.
    pub(super) fn select(&self, rows: &[usize]) -> Self {
        let follows = |a: &usize, b: &usize| a + 1 == *b && self.ends.binary_search(b).is_err();
        let ends = rows.chunk_by(follows).scan(0, |end, run| {
            *end += run.len();
            Some(*end)
        });
        Self {
            values: self.gather(rows),
            num_terms: self.num_terms,
            ends: ends.collect(),
            usable: (0..rows.len()).collect(),
            noise: self.noise.clone(),
            family: self.family,
            floors: self.floors.clone(),
        }
    }
}
