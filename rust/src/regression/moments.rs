//! Weighted means and centred co-moments of `[regressors, residuals]`.
//!
//! Raw sums of squares would not survive timestamps, prices or states that lie far apart.

use ndarray::{Array2, ArrayView2};
use serde::{Deserialize, Serialize};

use super::centred::Centred;
use crate::linalg::{add_to, dot};
use crate::parameters::NO_WEIGHT;
use crate::simd::*;

/// A regressor is redundant if the earlier ones leave less than this share of its variance.
const REDUNDANT_VARIANCE: f64 = 1e-13;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Moments {
    pub weight: f64,
    pub mean: Vec<f64>,
    /// `num_full_rows` rows, valid from the diagonal on, and then the rest of the diagonal.
    products: Vec<f64>,
    num_full_rows: usize,
    num_regressors: usize,
}

/// The least-squares problem that moments stand for, in square-root form.
pub struct Root {
    /// Rows of `[1, regressors, residuals]`.
    pub rows: Array2<f64>,
    /// The residuals' co-moments that no regression can remove: a matrix, or its diagonal.
    pub remainder: Vec<f64>,
}

impl Moments {
    /// `coupled` asks for the co-moments between different residuals too.
    pub fn new(num_regressors: usize, num_residuals: usize, coupled: bool) -> Self {
        let width = num_regressors + num_residuals;
        let num_full_rows = if coupled && width > 1 { width } else { num_regressors };
        let products = vec![0.0; num_full_rows * width + width - num_full_rows];
        Self { weight: 0.0, mean: vec![0.0; width], products, num_full_rows, num_regressors }
    }

    pub fn size(&self) -> usize {
        self.products.len()
    }

    /// For `i <= j`.
    #[inline]
    fn index(&self, i: usize, j: usize) -> usize {
        let (width, full) = (self.mean.len(), self.num_full_rows);
        if i < full { i * width + j } else { full * width + i - full }
    }

    pub fn centred(&self, i: usize, j: usize) -> f64 {
        self.products[self.index(i.min(j), i.max(j))]
    }

    /// The weighted sum of residual `residual` times entry `term` of `[1, regressors]`.
    pub fn score(&self, residual: usize, term: usize) -> f64 {
        let column = self.num_regressors + residual;
        let total = self.weight * self.mean[column];
        term.checked_sub(1).map_or(total, |x| self.centred(x, column) + total * self.mean[x])
    }

    /// Adds to the co-moment of two residuals, `i <= j`.
    #[inline]
    pub fn add_spread(&mut self, i: usize, j: usize, value: f64) {
        self.add_product(self.num_regressors + i, self.num_regressors + j, value);
    }

    /// Adds to the co-moment of two columns, `i <= j`.
    #[inline]
    pub fn add_product(&mut self, i: usize, j: usize, value: f64) {
        let index = self.index(i, j);
        self.products[index] += value;
    }

    fn add_outer(&mut self, factor: f64, vector: &[f64]) {
        let (full, diagonal) = self.products.split_at_mut(self.num_full_rows * vector.len());
        for (i, row) in full.chunks_exact_mut(vector.len()).enumerate() {
            let scaled = factor * vector[i];
            row[i..].iter_mut().zip(&vector[i..]).for_each(|(sum, x)| *sum += scaled * x);
        }
        diagonal
            .iter_mut()
            .zip(&vector[self.num_full_rows..])
            .for_each(|(sum, x)| *sum += factor * x * x);
    }

    /// Chan's formula.
    pub fn merge(&mut self, other: &Self) {
        if other.weight == 0.0 {
            return;
        }
        let share = other.weight / (self.weight + other.weight);
        let gap: Vec<f64> =
            other.mean.iter().zip(&self.mean).map(|(theirs, ours)| theirs - ours).collect();
        add_to(&mut self.products, &other.products);
        if self.weight > 0.0 {
            self.add_outer(self.weight * share, &gap);
        }
        if share > 0.5 {
            // Stepping from the lighter mean would leave its rounding error behind.
            let rest = self.weight / (self.weight + other.weight);
            self.mean = other.mean.iter().zip(&gap).map(|(mean, gap)| mean - rest * gap).collect();
        } else {
            self.mean.iter_mut().zip(&gap).for_each(|(mean, gap)| *mean += share * gap);
        }
        self.weight += other.weight;
    }

    /// Adds what the rows of a `Root` stand for.
    pub fn add_root(&mut self, rows: &Array2<f64>) {
        let mut other = Self { products: vec![0.0; self.size()], ..self.clone() };
        other.weight = rows[[0, 0]].powi(2);
        other.mean = rows.row(0).iter().skip(1).map(|entry| entry / rows[[0, 0]]).collect();
        for row in rows.rows().into_iter().skip(1) {
            other.add_outer(1.0, &row.to_vec()[1..]);
        }
        self.merge(&other);
    }

    /// Adds a multiple of `STEP_TILE` steps. The residuals are `y` less any `origins`.
    ///
    /// Returns the weight that was added.
    pub fn add(&mut self, x: Columns, y: Columns, origins: &[f64], weights: &[Lanes]) -> f64 {
        vectorized!(|s| self.add_steps(s, x, y, origins, weights))
    }

    #[inline(always)]
    fn add_steps<S: Simd>(
        &mut self,
        s: S,
        x: Columns,
        y: Columns,
        origins: &[f64],
        weights: &[Lanes],
    ) -> f64 {
        let (width, full) = (self.mean.len(), self.num_full_rows);
        let (mut total, mut top) = (splat(s, 0.0), splat(s, 0.0));
        for [a, b] in weights.as_chunks::<2>().0 {
            total += a.load(s) + b.load(s);
            top = top.max(a.load(s).max(b.load(s)));
        }
        let (total, top) = (total.reduce_sum(), top.reduce_max());
        if top < 1e-290 {
            return 0.0;
        }
        // A centre that holds as much weight as any new row keeps cancellation small.
        let mut heaviest = None;
        for (t, weight) in weights.iter().enumerate().filter(|_| top > self.weight) {
            let lanes = weight.load(s).simd_eq(top).to_bitmask();
            if lanes != 0 {
                heaviest = Some((t, lanes.trailing_zeros() as usize));
                break;
            }
        }

        let mut numbers = scratch::<f64>(3 * width);
        let (centres, rest) = numbers.split_at_mut(width);
        let (gaps, sums) = rest.split_at_mut(width);
        let num_x = self.num_regressors;
        let mut centred = Centred { x, y, centres, weights, sums };
        for c in 0..width {
            let origin = c.checked_sub(num_x).and_then(|d| origins.get(d)).copied().unwrap_or(0.0);
            let centre =
                heaviest.map_or(self.mean[c] + origin, |(t, lane)| centred.column(c)[t].0[lane]);
            gaps[c] = self.mean[c] - (centre - origin);
            self.mean[c] = centre - origin;
            (centred.centres[c], centred.sums[c]) = (centre, self.weight * gaps[c]);
        }
        centred.add_products(s, full, &mut self.products);
        let sums = centred.sums;
        if self.weight > 0.0 && (heaviest.is_some() || !origins.is_empty()) {
            self.add_outer(self.weight, gaps);
        }
        self.weight += total;
        let inverse = 1.0 / self.weight;
        self.add_outer(-inverse, sums);
        self.mean.iter_mut().zip(sums).for_each(|(mean, sum)| *mean += *sum * inverse);
        total
    }

    /// Turns the outputs' moments into those of residuals against rows of `[bias, weights]`.
    ///
    /// That cancels as many digits as the regression explains.
    pub fn subtract_fit(&mut self, coefficients: &[f64]) {
        let (width, num_x) = (self.mean.len(), self.num_regressors);
        if num_x == 0 {
            return self.mean.iter_mut().zip(coefficients).for_each(|(mean, bias)| *mean -= bias);
        }
        let weights = |output: usize| &coefficients[output * (1 + num_x)..][1..=num_x];
        let mut numbers = scratch::<f64>((width + width - num_x) * num_x);
        let (by_column, residual_columns) = numbers.split_at_mut(width * num_x);
        for (column, products) in by_column.chunks_mut(num_x).enumerate() {
            products
                .iter_mut()
                .enumerate()
                .for_each(|(x, product)| *product = self.centred(x, column));
        }
        let (of_x, of_y) = by_column.split_at(num_x * num_x);
        residual_columns.copy_from_slice(of_y);
        for (d, products) in residual_columns.chunks_mut(num_x).enumerate() {
            for (weight, column) in weights(d).iter().zip(of_x.chunks(num_x)) {
                products.iter_mut().zip(column).for_each(|(product, x)| *product -= weight * x);
            }
            (0..num_x).for_each(|x| self.products[x * width + num_x + d] = products[x]);
            self.mean[num_x + d] -= coefficients[d * (1 + num_x)] + dot(weights(d), &self.mean);
            for e in d..if self.num_full_rows == width { width - num_x } else { d + 1 } {
                self.add_spread(
                    d,
                    e,
                    -dot(weights(d), &of_y[e * num_x..]) - dot(weights(e), products),
                );
            }
        }
    }

    /// With a new regressor for each row of `map`, which weighs `[1, regressors]`.
    pub fn with_regressors(&self, map: ArrayView2<f64>) -> Self {
        let (width, num_x, count) = (self.mean.len(), self.num_regressors, map.nrows());
        let (size, is_coupled) = (width - num_x, self.num_full_rows == width);
        let mut new = Self { weight: self.weight, ..Self::new(count, size, is_coupled) };
        let weights =
            |i: usize| &map.to_slice().expect("standard layout")[i * (1 + num_x)..][1..=num_x];
        let mut products = scratch::<f64>(width);
        for i in 0..count {
            products.fill(0.0);
            for (x, weight) in weights(i).iter().enumerate().filter(|(_, weight)| **weight != 0.0) {
                products
                    .iter_mut()
                    .enumerate()
                    .for_each(|(c, sum)| *sum += weight * self.centred(x, c));
            }
            let row = &mut new.products[i * (count + size)..][..count + size];
            (i..count).for_each(|j| row[j] = dot(weights(j), &products));
            row[count..].copy_from_slice(&products[num_x..]);
            new.mean[i] = map[[i, 0]] + dot(weights(i), &self.mean);
        }
        new.mean[count..].copy_from_slice(&self.mean[num_x..]);
        for d in 0..size {
            for e in d..if is_coupled { size } else { d + 1 } {
                new.add_spread(d, e, self.centred(num_x + d, num_x + e));
            }
        }
        new
    }

    /// The first row of `root`, or nothing if there is no weight.
    pub fn row_of_means(&self) -> impl Iterator<Item = f64> {
        let (scale, has_weight) = (self.weight.sqrt(), self.weight >= NO_WEIGHT);
        [1.0].iter().chain(&self.mean).filter(move |_| has_weight).map(move |mean| scale * mean)
    }

    /// A Cholesky factorisation that passes over redundant regressors.
    pub fn root(&self) -> Root {
        let (width, num_x) = (self.mean.len(), self.num_regressors);
        let mut rest = self.clone();
        let mut rows = Vec::with_capacity((1 + num_x) * (1 + width));
        if self.weight >= NO_WEIGHT {
            rows.extend(self.row_of_means());
            for x in 0..num_x {
                let pivot = rest.centred(x, x);
                // The second term is the rounding noise of a column that is constant.
                let noise = REDUNDANT_VARIANCE * self.centred(x, x)
                    + self.weight * (1e-15 * self.mean[x]).powi(2);
                if pivot > noise {
                    let (start, scale) = (rows.len() + 1, pivot.sqrt().recip());
                    rows.resize(start + x, 0.0);
                    rows.extend(rest.products[x * width..][x..width].iter().map(|sum| sum * scale));
                    rest.add_outer(-1.0, &rows[start..]);
                }
            }
        }
        let residuals = num_x..width;
        let remainder = if self.num_full_rows == width {
            let rest = &rest;
            residuals
                .clone()
                .flat_map(|i| residuals.clone().map(move |j| rest.centred(i, j)))
                .collect()
        } else {
            residuals.map(|i| rest.centred(i, i)).collect()
        };
        let shape = (rows.len() / (1 + width), 1 + width);
        Root { rows: Array2::from_shape_vec(shape, rows).expect("whole rows"), remainder }
    }
}

impl Root {
    pub fn each_row(&self) -> impl DoubleEndedIterator<Item = &[f64]> {
        self.rows.as_slice().expect("standard layout").chunks_exact(self.rows.ncols())
    }
}
