//! Bayesian regression of a group of rows, under a prior that is learned from all groups.
//!
//! Maximum likelihood would fit a small group so closely that no row could join or leave it. The
//! prior pulls it towards the others, as far as they resemble one another and no further.

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use super::features::{Family, Features};
use crate::error::{Error, Result};
use crate::linalg::{cholesky, column_products, invert_lower, times_transpose};

/// The most rows that the prior may be worth, for the coefficients and for the covariance.
const STRONGEST: f64 = 100.0;
const STRONGEST_FOR_COVARIANCE: f64 = 1000.0;
/// States are taken to differ by this share of the average in directions that none has shown yet.
const UNSEEN_SPREAD: f64 = 0.1;
/// The rows that it is worth before anything is learned.
const WEAKEST: f64 = 0.01;
/// A prior of this many rows holds a variance still.
const IMMOVABLE: f64 = 1e8;
/// Keeps redundant regressors from making a matrix singular, as a share of its diagonal.
const RIDGE: f64 = 1e-9;
/// Rows are gathered this many at a time, to stay in cache.
const BATCH: usize = 256;

/// Sums of products over some rows.
#[derive(Clone)]
pub struct Scatter {
    /// Of each term, and of each output if they are coupled, with every column.
    products: Array2<f64>,
    /// Of each output with itself, unless they are coupled.
    squares: Array1<f64>,
}

impl Scatter {
    pub fn new(features: &Features, rows: &[usize]) -> Self {
        let (width, num_terms) = (features.values.ncols(), features.num_terms);
        let height = if features.noise.is_coupled { width } else { num_terms };
        let (mut products, mut squares) = (Array2::zeros((height, width)), vec![0.0; width]);
        for batch in rows.chunks(BATCH) {
            let values = features.gather(batch);
            products += &column_products(values.view(), height);
            for row in
                values.as_slice().filter(|_| height < width).unwrap_or_default().chunks(width)
            {
                squares.iter_mut().zip(row).for_each(|(sum, value)| *sum += value * value);
            }
        }
        Self { products, squares: squares.split_off(num_terms).into() }
    }

    pub fn count(&self) -> f64 {
        self.products[[0, 0]]
    }

    /// With `factor` times the rows of `other`.
    pub fn plus(&self, factor: f64, other: &Self) -> Self {
        let mut sum = self.clone();
        sum.products.scaled_add(factor, &other.products);
        sum.squares.scaled_add(factor, &other.squares);
        sum
    }
}

/// One group's posterior.
pub struct Regression {
    /// The inverse factor of the terms' products, and that times their products with the outputs.
    term_whitener: Array2<f64>,
    explained: Array2<f64>,
    /// For binary outputs, the share of ones.
    shares: Array1<f64>,
    /// Diagonal, and then held as one row, unless the outputs are coupled.
    pub covariance: Array2<f64>,
    /// The log posterior density at its peak, but for terms that are the same for any grouping.
    pub merit: f64,
}

impl Regression {
    /// A row of terms for each output.
    pub fn coefficients(&self) -> Array2<f64> {
        self.explained.t().dot(&self.term_whitener)
    }

    /// The coefficients on the scale of the family's linear predictor.
    pub fn linked_coefficients(&self, family: Family) -> Array2<f64> {
        let mut coefficients = self.coefficients();
        match family {
            Family::Gaussian => {}
            Family::Poisson => coefficients.mapv_inplace(|rate| rate.max(1e-9).ln()),
            // Linear discriminant analysis turns least squares into log odds.
            Family::Bernoulli => {
                for (output, mut row) in coefficients.rows_mut().into_iter().enumerate() {
                    let (p, unexplained) = (self.shares[output], self.unexplained(output));
                    row[0] -= p + (1.0 - unexplained) * (0.5 - p);
                    row /= unexplained * p * (1.0 - p);
                    row[0] += (p / (1.0 - p)).ln();
                }
            }
        }
        coefficients
    }

    /// The share of a binary output's variance that the regressors leave.
    fn unexplained(&self, output: usize) -> f64 {
        let p = self.shares[output];
        (self.covariance[[0, output]] / (p * (1.0 - p))).clamp(0.02, 1.0)
    }

    /// That of a binary output given the regressors, were its information that of a Gaussian.
    fn entropy(&self, output: usize) -> f64 {
        let p = self.shares[output];
        (0.5 * self.unexplained(output).ln() - p * p.ln() - (1.0 - p) * (1.0 - p).ln()).max(0.0)
    }

    /// The terms and the residuals of some rows, each made uncorrelated and of variance 1.
    pub fn whiten(&self, rows: ArrayView2<f64>) -> Result<Array2<f64>> {
        let (num_terms, width) = (self.term_whitener.nrows(), rows.ncols());
        let mut map = Array2::eye(width);
        let scale = (rows.nrows() as f64).sqrt();
        map.slice_mut(s![..num_terms, ..num_terms]).assign(&(&self.term_whitener * scale));
        map.slice_mut(s![num_terms.., ..num_terms]).assign(&-self.coefficients());
        let residuals = scaled_by(&whitener(&self.covariance)?, map.slice(s![num_terms.., ..]));
        map.slice_mut(s![num_terms.., ..]).assign(&residuals);
        Ok(times_transpose(rows, map.view()))
    }
}

fn is_diagonal(matrix: &Array2<f64>) -> bool {
    matrix.nrows() == 1
}

fn factor(matrix: &Array2<f64>) -> Result<Array2<f64>> {
    cholesky(matrix.view()).ok_or_else(Error::overflow)
}

fn whitener(covariance: &Array2<f64>) -> Result<Array2<f64>> {
    if is_diagonal(covariance) {
        return Ok(covariance.mapv(|variance| variance.sqrt().recip()));
    }
    Ok(invert_lower(factor(covariance)?.view()))
}

fn scaled_by(whitener: &Array2<f64>, rows: ArrayView2<f64>) -> Array2<f64> {
    if is_diagonal(whitener) { &rows * &whitener.t() } else { whitener.dot(&rows) }
}

fn inverse(matrix: &Array2<f64>) -> Result<Array2<f64>> {
    let root = whitener(matrix)?;
    Ok(if is_diagonal(matrix) { &root * &root } else { root.t().dot(&root) })
}

/// The terms of the log determinant, one for each column.
fn log_pivots(matrix: &Array2<f64>) -> Result<Array1<f64>> {
    if is_diagonal(matrix) {
        return Ok(matrix.row(0).mapv(f64::ln));
    }
    Ok(factor(matrix)?.diag().mapv(|pivot| 2.0 * pivot.ln()))
}

/// Matrix normal and inverse Wishart, held as the products of imaginary rows.
#[derive(Clone)]
pub struct Prior {
    rows: Scatter,
    /// For each output, the rows that its variance is worth.
    degrees: Array1<f64>,
    /// The inverse of the mean products of the terms.
    term_precision: Array2<f64>,
    floors: Vec<f64>,
    family: Family,
}

impl Prior {
    /// A weak one around the regression of all rows, whose sums are `pooled`.
    pub fn weak(features: &Features, pooled: &Scatter) -> Result<Self> {
        let num_terms = features.num_terms;
        let mut terms = pooled.products.slice(s![..num_terms, ..num_terms]).to_owned();
        terms /= pooled.count().max(1.0);
        terms.diag_mut().mapv_inplace(|square| square + RIDGE * (1.0 + square));
        let mut prior = Self {
            rows: pooled.plus(-1.0, pooled),
            degrees: Array1::ones(features.num_outputs()),
            term_precision: inverse(&terms)?,
            floors: features.floors.clone(),
            family: features.family,
        };
        prior.rows.products.slice_mut(s![..num_terms, ..num_terms]).assign(&(&terms * WEAKEST));
        let fit = prior.posterior(pooled)?;
        prior.centre_on(features, &fit.coefficients(), &(terms * WEAKEST), fit.covariance, 1.0);
        Ok(prior)
    }

    fn centre_on(
        &mut self,
        features: &Features,
        coefficients: &Array2<f64>,
        precision: &Array2<f64>,
        mut covariance: Array2<f64>,
        degrees: f64,
    ) {
        let (num_terms, noise) = (features.num_terms, &features.noise);
        for (output, &is_discrete) in noise.is_discrete.iter().enumerate() {
            self.degrees[output] =
                if (is_discrete && self.family != Family::Bernoulli) || noise.is_shared {
                    IMMOVABLE
                } else {
                    degrees
                };
            let variance = &mut covariance[[if noise.is_coupled { output } else { 0 }, output]];
            *variance = variance.max(self.floors[output]);
        }
        let (cross, scale) = (precision.dot(&coefficients.t()), covariance * &self.degrees);
        let Scatter { products, squares } = &mut self.rows;
        products.slice_mut(s![..num_terms, ..num_terms]).assign(precision);
        products.slice_mut(s![..num_terms, num_terms..]).assign(&cross);
        if noise.is_coupled {
            let outputs = coefficients.dot(&cross) + scale;
            products.slice_mut(s![num_terms.., num_terms..]).assign(&outputs);
        } else {
            *squares = (&cross * &coefficients.t()).sum_axis(Axis(0)) + scale.row(0);
        }
    }

    pub fn posterior(&self, scatter: &Scatter) -> Result<Regression> {
        let (num_terms, count) = (self.term_precision.nrows(), scatter.count());
        let Scatter { products, squares } = scatter.plus(1.0, &self.rows);
        let mut terms = products.slice(s![..num_terms, ..num_terms]).to_owned();
        terms.diag_mut().mapv_inplace(|square| square * (1.0 + 1e-13));
        let root = factor(&terms)?;
        let term_whitener = invert_lower(root.view());
        let explained = term_whitener.dot(&products.slice(s![..num_terms, num_terms..]));
        let is_coupled = products.nrows() > num_terms;
        let mut covariance = if is_coupled {
            &products.slice(s![num_terms.., num_terms..]) - explained.t().dot(&explained)
        } else {
            (squares - (&explained * &explained).sum_axis(Axis(0))).insert_axis(Axis(0))
        };
        let degrees = &self.degrees + count;
        for (output, floor) in self.floors.iter().enumerate() {
            let sum = &mut covariance[[if is_coupled { output } else { 0 }, output]];
            let own = if self.degrees[output] < IMMOVABLE { count + 1.0 } else { 1e-6 * count };
            *sum = sum.max(0.0) * (1.0 + 1e-12) + own * floor;
        }
        covariance /= &degrees;
        let totals = scatter.products.slice(s![0, num_terms..]);
        let shares = totals.mapv(|total| (total + 0.5) / (count + 1.0));
        let mut fit = Regression { term_whitener, explained, shares, covariance, merit: 0.0 };
        fit.merit = match self.family {
            Family::Gaussian => -0.5 * log_pivots(&fit.covariance)?.dot(&degrees),
            Family::Poisson => {
                let logs = fit.linked_coefficients(self.family).remove_axis(Axis(1));
                logs.dot(&totals) - count * logs.exp().sum()
            }
            Family::Bernoulli => -count * (0..totals.len()).map(|d| fit.entropy(d)).sum::<f64>(),
        };
        Ok(fit)
    }

    /// One step of empirical Bayes: the prior under which these groups' posteriors are likeliest.
    pub fn learn(&mut self, features: &Features, groups: &[(f64, &Regression)]) -> Result<()> {
        let (num_groups, size) = (groups.len() as f64, features.num_outputs() as f64);
        if groups.len() < 2 {
            return Ok(());
        }
        let all: Vec<_> = groups.iter().map(|(_, fit)| fit.coefficients()).collect();
        let (mut precision, mut centre) = (groups[0].1.covariance.clone() * 0.0, &all[0] * 0.0);
        let (mut log_det, mut total, mut doubt) = (0.0, Array1::zeros(centre.nrows()), 0.0);
        for ((count, fit), coefficients) in groups.iter().zip(&all) {
            precision.scaled_add(1.0 / num_groups, &inverse(&fit.covariance)?);
            log_det += log_pivots(&fit.covariance)?.sum() / num_groups;
            let variances =
                if is_diagonal(&precision) { fit.covariance.row(0) } else { fit.covariance.diag() };
            centre += &(coefficients / &variances.insert_axis(Axis(1)));
            total += &variances.mapv(f64::recip);
            doubt += 1.0 / (count + self.degrees[0]) / num_groups;
        }
        centre /= &total.insert_axis(Axis(1));

        let mut spread = Array2::zeros(self.term_precision.dim());
        for ((_, fit), coefficients) in groups.iter().zip(&all) {
            let gaps = scaled_by(&whitener(&fit.covariance)?, (coefficients - &centre).view());
            spread.scaled_add(1.0 / size / (num_groups - 1.0), &gaps.t().dot(&gaps));
            spread.scaled_add(1.0 / num_groups, &fit.term_whitener.t().dot(&fit.term_whitener));
        }
        // Few groups cannot show every direction in which states differ.
        let num_terms = features.num_terms as f64;
        let average = (inverse(&self.term_precision)? * &spread).sum() / num_terms;
        let unseen = num_terms / (num_terms + size * (num_groups - 1.0));
        let least = UNSEEN_SPREAD * unseen * average + 1.0 / STRONGEST;
        spread.scaled_add(least, &self.term_precision);
        spread.diag_mut().mapv_inplace(|variance| variance * (1.0 + 1e-12));

        // Under an inverse Wishart, Jensen's gap of the log determinant is `entries / degrees`.
        let entries = if is_diagonal(&precision) { size } else { size * (size + 1.0) / 2.0 };
        let gap = log_det + log_pivots(&precision)?.sum();
        let degrees = (gap / entries + doubt).recip().clamp(1.0, STRONGEST_FOR_COVARIANCE);
        self.centre_on(features, &centre, &inverse(&spread)?, inverse(&precision)?, degrees);
        Ok(())
    }
}
