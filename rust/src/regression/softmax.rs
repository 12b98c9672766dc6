//! Softmax regression, for categorical emissions and logit transitions alike.
//!
//! Its Hessian is a sum over pairs of classes, each a weighted least-squares problem on the
//! difference of two coefficient rows. So it collects the same moments as every other family.

use super::{Coefficients, Moments, Sums};
use crate::simd::math::{exp, ln};
use crate::simd::*;

#[derive(Clone)]
pub struct Softmax {
    pub coefficients: Coefficients,
}

impl Moments {
    /// Adds the least-squares problem of a Newton step. Overwrites both derivatives.
    pub fn add_newton(&mut self, x: Columns, slopes: &mut [Lanes], curvatures: &mut [Lanes]) {
        vectorized!(|s| {
            for (slope, curvature) in slopes.iter_mut().zip(curvatures.iter_mut()) {
                // More curvature only shortens the step, and this much keeps the ratio finite.
                let weight = curvature.load(s).max(slope.load(s).abs() * 1e-8);
                slope.store(only(weight.simd_gt(0.0), slope.load(s) / weight));
                curvature.store(weight);
            }
        });
        self.add(x, Columns { values: slopes, offsets: &[0] }, &[], curvatures);
    }
}

impl Softmax {
    fn num_classes(&self) -> usize {
        self.coefficients.num_rows()
    }

    fn num_pairs(&self) -> usize {
        self.num_classes() * (self.num_classes() - 1) / 2
    }

    fn pairs(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        (0..self.num_classes()).flat_map(|high| (0..high).map(move |low| (low, high)))
    }

    /// One column of `out` for each class: log probabilities, or probabilities.
    pub fn evaluate(&self, state: usize, x: Columns, len: usize, as_logs: bool, out: &mut [Lanes]) {
        self.coefficients.predict(state, x, len, Output::Values, out);
        vectorized!(|s| {
            for t in 0..len {
                let mut top = splat(s, f64::MIN);
                for class in 0..self.num_classes() {
                    top = raise(top, out[class * STRIDE + t].load(s));
                }
                let mut total = splat(s, 0.0);
                for class in 0..self.num_classes() {
                    let shifted = out[class * STRIDE + t].load(s) - top;
                    let weight = exp(shifted);
                    out[class * STRIDE + t].store(if as_logs { shifted } else { weight });
                    total += weight;
                }
                let normalizer = if as_logs { ln(total) } else { splat(s, 1.0) / total };
                for class in 0..self.num_classes() {
                    let value = out[class * STRIDE + t].load(s);
                    out[class * STRIDE + t].store(if as_logs {
                        value - normalizer
                    } else {
                        value * normalizer
                    });
                }
            }
        });
    }

    /// Turns one step's linear predictor into probabilities.
    pub fn normalize(values: &mut [f64]) {
        let top = values.iter().copied().fold(f64::MIN, f64::max);
        values.iter_mut().for_each(|value| *value = (*value - top).exp());
        let total: f64 = values.iter().sum();
        values.iter_mut().for_each(|value| *value /= total);
    }

    /// Roughly the number of values in `zero`.
    pub fn sums_len(&self) -> usize {
        self.coefficients.num_states()
            * self.num_pairs()
            * (self.coefficients.num_terms() + 4).pow(2)
    }

    pub fn zero(&self, num_totals: usize) -> Sums {
        let num_x = self.coefficients.design.num_regressors();
        let count = self.coefficients.num_states() * self.num_pairs();
        Sums::new(vec![Moments::new(num_x, 1, false); count], num_totals, num_x)
    }

    /// `counts` has a column for each class. `len` is a multiple of `STEP_TILE`.
    pub fn collect(&self, state: usize, x: Columns, counts: &[Lanes], len: usize, sums: &mut Sums) {
        let mut buffer = scratch::<Lanes>((self.num_classes() + 3) * STRIDE);
        let (probs, rest) = buffer.split_at_mut(self.num_classes() * STRIDE);
        let (totals, rest) = rest.split_at_mut(STRIDE);
        let (slopes, curvatures) = rest.split_at_mut(STRIDE);
        self.evaluate(state, x, len, false, probs);
        vectorized!(|s| {
            totals[..len].fill(Lanes::ZERO);
            for column in counts.chunks(STRIDE).take(self.num_classes()) {
                for t in 0..len {
                    totals[t].add(column[t].load(s));
                }
            }
        });
        for ((low, high), moments) in
            self.pairs().zip(&mut sums.moments[state * self.num_pairs()..])
        {
            vectorized!(|s| {
                for t in 0..len {
                    let (p, q) =
                        (probs[low * STRIDE + t].load(s), probs[high * STRIDE + t].load(s));
                    slopes[t].store(
                        counts[high * STRIDE + t].load(s) * p
                            - counts[low * STRIDE + t].load(s) * q,
                    );
                    curvatures[t].store(totals[t].load(s) * p * q);
                }
            });
            moments.add_newton(x, &mut slopes[..len], &mut curvatures[..len]);
        }
    }

    /// One damped Newton step.
    pub fn improve(&self, sums: &Sums) -> Self {
        let (num_classes, num_terms) = (self.num_classes(), self.coefficients.num_terms());
        let mut change = self.coefficients.solve(num_classes, |state, add| {
            for ((low, high), moments) in
                self.pairs().zip(&sums.moments[state * self.num_pairs()..])
            {
                let mut entries = vec![0.0; num_classes * num_terms];
                for row in moments.root().each_row() {
                    for term in 0..num_terms {
                        entries[high * num_terms + term] = row[term];
                        entries[low * num_terms + term] = -row[term];
                    }
                    add(&entries, row[num_terms]);
                }
            }
        });
        self.coefficients.damp(&mut change, num_classes, &sums.ranges);
        Self { coefficients: self.coefficients.moved_by(&change) }
    }

    pub fn gradient(&self, sums: &Sums) -> Vec<f64> {
        let num_terms = self.coefficients.num_terms();
        let mut gradient = vec![0.0; self.coefficients.flat().len()];
        for (state, gradient) in gradient.chunks_mut(self.num_classes() * num_terms).enumerate() {
            for ((low, high), moments) in
                self.pairs().zip(&sums.moments[state * self.num_pairs()..])
            {
                for term in 0..num_terms {
                    gradient[high * num_terms + term] += moments.score(0, term);
                    gradient[low * num_terms + term] -= moments.score(0, term);
                }
            }
        }
        gradient
    }
}
