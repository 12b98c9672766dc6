//! Residuals and squared Mahalanobis distances of a chunk, with missing outputs marginalised.

use super::Covariances;
use crate::data::{Frame, Source};
use crate::regression::{Coefficients, Moments};
use crate::simd::*;

pub struct Distances<'a> {
    coefficients: &'a Coefficients,
    pub covariances: &'a Covariances,
    pub size: usize,
    /// A column for each output.
    residuals: Scratch<Lanes>,
    offsets: Scratch<usize>,
    gaps: Option<Gaps>,
}

/// The steps at which some lane has a part of its outputs only.
struct Gaps {
    /// One bit for each step.
    steps: u64,
    /// For each step, the missing lanes of each output.
    missing: Vec<u8>,
    /// For each step, the number of observed outputs and half their log determinant.
    observed: Scratch<[Lanes; 2]>,
}

impl<'a> Distances<'a> {
    pub fn new(coefficients: &'a Coefficients, covariances: &'a Covariances) -> Self {
        let size = coefficients.num_rows();
        let mut offsets = scratch(size);
        offsets.iter_mut().enumerate().for_each(|(d, offset)| *offset = d * STRIDE);
        Self {
            coefficients,
            covariances,
            size,
            residuals: scratch(size * STRIDE),
            offsets,
            gaps: None,
        }
    }

    /// Notes the partial rows of the chunk from `step` on, and returns whether there are any.
    pub fn find_gaps(&mut self, frame: &Frame, step: usize, usable: &[u8]) -> bool {
        self.gaps = None;
        if self.size > 1 && frame.has_gaps[Source::Obs as usize] {
            let (mut steps, mut missing) = (0, vec![0; usable.len() * self.size]);
            for (d, column) in self.coefficients.design.outputs.clone().enumerate() {
                let absent = &frame.missing[frame.offset(Source::Obs, column) + step..];
                for (t, lanes) in absent.iter().zip(usable).map(|(a, b)| a & b).enumerate() {
                    missing[t * self.size + d] = lanes;
                    steps |= u64::from(lanes != 0) << t;
                }
            }
            self.gaps = (steps != 0).then(|| Gaps { steps, missing, observed: scratch(CHUNK) });
        }
        self.is_partial()
    }

    pub fn is_partial(&self) -> bool {
        self.gaps.is_some()
    }

    /// At a partial step: the number of observed outputs and half their log determinant.
    #[inline(always)]
    pub fn observed(&self, t: usize) -> Option<&[Lanes; 2]> {
        self.gaps.as_ref().filter(|gaps| gaps.steps >> t & 1 == 1).map(|gaps| &gaps.observed[t])
    }

    pub fn residuals(&self) -> Columns<'_> {
        Columns { values: &self.residuals, offsets: &self.offsets }
    }

    pub fn find_residuals(&mut self, state: usize, x: Columns, y: Columns, len: usize) {
        self.coefficients.predict(state, x, len, Output::Residuals(y), &mut self.residuals);
    }

    /// Writes `line[0] * square + line[1]` for each squared distance, but the plain square at
    /// partial steps. `keep_residuals` makes sure that `residuals` is up to date.
    pub fn measure(
        &mut self,
        state: usize,
        [x, y]: [Columns; 2],
        keep_residuals: bool,
        line: [f64; 2],
        out: &mut [Lanes],
    ) {
        let (len, coupled) = (out.len(), self.covariances.is_coupled());
        let has_residuals =
            keep_residuals || self.is_partial() || (coupled && !x.offsets.is_empty());
        if has_residuals {
            self.find_residuals(state, x, y, len);
        }
        if !coupled {
            let scales = &self.covariances.inverse_deviations[state * self.size..];
            let squares = Output::Squares { targets: y, scales, line };
            self.coefficients.predict(state, x, len, squares, out);
        } else if has_residuals {
            let zeros = zeroed(self.size);
            self.covariances.whiteners[state].measure(self.residuals(), &zeros, line, out);
        } else {
            self.covariances.whiteners[state].measure(
                y,
                self.coefficients.biases(state),
                line,
                out,
            );
        }
        if self.is_partial() {
            vectorized!(|s| self.marginalize(s, state, out, None));
        }
    }

    /// Replaces missing residuals by their conditional means, and adds their weighted conditional
    /// covariance to `moments`.
    pub fn fill_gaps(&mut self, state: usize, weights: &[Lanes], moments: &mut Moments) {
        if self.is_partial() {
            vectorized!(|s| self.marginalize(s, state, &mut [], Some((weights, moments))));
        }
    }

    /// Eliminates each lane's observed outputs from its covariance. What is left in the missing
    /// outputs' rows is their conditional law.
    #[inline(always)]
    fn marginalize<S: Simd>(
        &mut self,
        s: S,
        state: usize,
        squares: &mut [Lanes],
        fill: Option<(&[Lanes], &mut Moments)>,
    ) {
        let Self { size, covariances, .. } = *self;
        let Some(gaps) = &mut self.gaps else { return };
        let related = |i: usize| if covariances.is_coupled() { 0..size } else { i..i + 1 };
        let at = |i: usize, j: usize| if covariances.is_coupled() { i * size + j } else { i };
        let num_entries = at(size - 1, size - 1) + 1;
        let (mut matrix, mut rest) = (scratch::<Lanes>(num_entries), scratch::<Lanes>(size));
        let mut spread = zeroed::<Lanes>(num_entries);
        let (matrix, rest, residuals) = (&mut *matrix, &mut *rest, &mut *self.residuals);
        for t in (0..CHUNK).filter(|t| gaps.steps >> t & 1 == 1) {
            let missing = &gaps.missing[t * size..][..size];
            for i in 0..size {
                rest[i].store(only(mask(s, !missing[i]), residuals[i * STRIDE + t].load(s)));
                for j in related(i) {
                    matrix[at(i, j)].store(splat(s, covariances.entry(state, i, j)));
                }
            }
            let (mut square, mut count, mut log_det) =
                (splat(s, 0.0), splat(s, 0.0), splat(s, 0.0));
            for p in 0..size {
                let seen = mask(s, !missing[p]);
                // Given fewer outputs than the factor is, the variance can only be larger.
                let pivot = matrix[at(p, p)]
                    .load(s)
                    .max(covariances.inverse_deviations[state * size + p].powi(-2));
                let (inverse, residual) = (only(seen, splat(s, 1.0) / pivot), rest[p].load(s));
                square += residual * residual * inverse;
                count += only(seen, splat(s, 1.0));
                log_det += only(seen, math::ln(pivot));
                for i in
                    related(p).filter(|&i| i > p || (i < p && missing[i] != 0 && fill.is_some()))
                {
                    let factor = -(matrix[at(i, p)].load(s) * inverse);
                    rest[i].add(factor * residual);
                    for j in
                        (0..size).filter(|&j| j > p || (j < p && missing[j] != 0 && fill.is_some()))
                    {
                        let term = factor * matrix[at(p, j)].load(s);
                        matrix[at(i, j)].add(term);
                    }
                }
            }
            let Some((weights, _)) = fill else {
                squares[t].store(square);
                gaps.observed[t][0].store(count);
                gaps.observed[t][1].store(log_det * 0.5);
                continue;
            };
            for i in (0..size).filter(|&i| missing[i] != 0) {
                residuals[i * STRIDE + t].store_where(mask(s, missing[i]), -rest[i].load(s));
                for j in related(i) {
                    let both = mask(s, missing[i] & missing[j]);
                    spread[at(i, j)].add(only(both, weights[t].load(s) * matrix[at(i, j)].load(s)));
                }
            }
        }
        if let Some((_, moments)) = fill {
            for i in 0..size {
                (i..related(i).end).for_each(|j| moments.add_spread(i, j, spread[at(i, j)].sum()));
            }
        }
    }
}
