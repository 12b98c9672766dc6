//! Softmax regression, for categorical emissions and logit transitions alike.
//!
//! Its Hessian is a sum over pairs of classes, each a weighted least-squares problem on the
//! difference of two coefficient rows. So it collects the same moments as every other family.
//!
//! Many classes have too many pairs. The Hessian's quadratic form is the variance, over the classes,
//! of the predictors' change, and no variance exceeds the mean square about some other centre. That
//! bound has one problem for each class. With the classes' average shares as the centre, it is exact
//! for probabilities that do not vary. It gives shorter steps, towards the same maximum.

use super::{Coefficients, Concave, Contrast, FarRow, Moments, Sums};
use crate::data::Inputs;
use crate::simd::math::{exp, ln};
use crate::simd::*;

/// With more classes, the pairs would cost several times as much as all else in an E-step.
const MOST_PAIRED: usize = 12;

pub struct Softmax {
    pub coefficients: Coefficients,
}

impl Softmax {
    fn num_classes(&self) -> usize {
        self.coefficients.num_rows()
    }

    fn num_pairs(&self) -> usize {
        self.num_classes() * (self.num_classes() - 1) / 2
    }

    fn is_paired(&self) -> bool {
        self.num_classes() <= MOST_PAIRED
    }

    fn num_contrasts(&self) -> usize {
        if self.is_paired() { self.num_pairs() } else { self.num_classes() }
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
    fn normalize(values: &mut [f64]) {
        let top = values.iter().copied().fold(f64::MIN, f64::max);
        values.iter_mut().for_each(|value| *value = (*value - top).exp());
        let total: f64 = values.iter().sum();
        values.iter_mut().for_each(|value| *value /= total);
    }

    /// At least the number of values in `zero`. It counts all pairs, as an M-step solves for them.
    pub fn sums_len(&self) -> usize {
        self.coefficients.num_states()
            * self.num_pairs()
            * (self.coefficients.num_terms() + 4).pow(2)
    }

    /// The probabilities at one step.
    pub fn probabilities(&self, state: usize, inputs: &Inputs, out: &mut [f64]) {
        for (class, eta) in out.iter_mut().enumerate() {
            *eta = self.coefficients.predict_one(state, class, inputs);
        }
        Self::normalize(out);
    }

    pub fn zero(&self) -> Sums {
        let count = self.coefficients.num_states() * self.num_contrasts();
        Sums::of_regressions(count, self.coefficients.num_terms() - 1)
    }

    /// Takes the counts of the lanes in `far` out of `counts`, and keeps those rows whole.
    pub fn set_aside(
        &self,
        state: usize,
        x: Columns,
        far: &[u8],
        counts: &mut [Lanes],
        sums: &mut Sums,
    ) {
        for (t, lane) in
            far.iter().enumerate().flat_map(|(t, &far)| lanes_of(far).map(move |lane| (t, lane)))
        {
            let columns = counts.chunks_mut(STRIDE).take(self.num_classes());
            let targets: Vec<f64> =
                columns.map(|column| std::mem::take(&mut column[t].0[lane])).collect();
            if targets.iter().any(|&count| count > 0.0) {
                sums.far_rows.push(FarRow::new(state, x, [t, lane], targets));
            }
        }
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
        let moments = &mut sums.moments[state * self.num_contrasts()..][..self.num_contrasts()];
        if !self.is_paired() {
            for (class, moments) in moments.iter_mut().enumerate() {
                vectorized!(|s| for t in 0..len {
                    let expected = totals[t].load(s) * probs[class * STRIDE + t].load(s);
                    slopes[t].store(counts[class * STRIDE + t].load(s) - expected);
                    curvatures[t].store(expected);
                });
                moments.add_newton(x, &mut slopes[..len], &mut curvatures[..len]);
            }
            return;
        }
        for ((low, high), moments) in self.pairs().zip(moments) {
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
}

impl Concave for Softmax {
    fn coefficients(&self) -> &Coefficients {
        &self.coefficients
    }

    fn block_rows(&self) -> usize {
        self.num_classes()
    }

    fn contrasts(&self, moments: &[Moments]) -> Vec<Contrast> {
        if self.is_paired() {
            return self
                .pairs()
                .map(|(low, high)| Contrast { plus: high, minus: vec![(low, 1.0)] })
                .collect();
        }
        // Without rows, only a prior speaks, and it favours no class.
        let total: f64 = moments.iter().map(|own| own.weight).sum();
        let share = |own: &Moments| {
            if total > 0.0 { own.weight / total } else { 1.0 / moments.len() as f64 }
        };
        let centre: Vec<_> = moments.iter().map(share).enumerate().collect();
        (0..self.num_classes()).map(|plus| Contrast { plus, minus: centre.clone() }).collect()
    }

    fn derivatives(&self, _state: usize, eta: &[f64], counts: &[f64]) -> Vec<[f64; 2]> {
        let (mut p, total) = (eta.to_vec(), counts.iter().sum::<f64>());
        Self::normalize(&mut p);
        if !self.is_paired() {
            return counts.iter().zip(p).map(|(count, p)| [count - total * p, total * p]).collect();
        }
        let of_pair = |(low, high): (usize, usize)| {
            [counts[high] * p[low] - counts[low] * p[high], total * p[low] * p[high]]
        };
        self.pairs().map(of_pair).collect()
    }

    fn prior_derivatives(&self, eta: &[f64]) -> Vec<[f64; 2]> {
        self.derivatives(
            0,
            eta,
            &eta.iter().map(|eta| f64::from(eta.is_finite())).collect::<Vec<_>>(),
        )
    }
}
