//! Residuals and squared Mahalanobis distances of a chunk, with missing outputs marginalised.

use super::Covariances;
use super::gaps::Gaps;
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
        let (columns, is_coupled) =
            (self.coefficients.design.outputs.clone(), self.covariances.is_coupled());
        let may_have = self.size > 1 && frame.has_gaps[Source::Obs as usize];
        self.gaps =
            may_have.then(|| Gaps::find(frame, columns, step, usable, is_coupled)).flatten();
        self.is_partial()
    }

    pub fn is_partial(&self) -> bool {
        self.gaps.is_some()
    }

    /// At a partial step: the number of observed outputs and half their log determinant.
    #[inline(always)]
    pub fn observed(&self, t: usize) -> Option<&[Lanes; 2]> {
        self.gaps.as_ref()?.observed(t)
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
        if let Some(gaps) = &mut self.gaps {
            gaps.fill(self.covariances, state, &mut self.residuals, None);
            self.measure_residuals(state, [1.0, 0.0], out);
            for (_, square) in
                out.iter_mut().enumerate().filter(|(t, _)| self.observed(*t).is_none())
            {
                square.0 = square.0.map(|square| square * line[0] + line[1]);
            }
        } else if !coupled {
            let scales = &self.covariances.inverse_deviations[state * self.size..];
            let squares = Output::Squares { targets: y, scales, line };
            self.coefficients.predict(state, x, len, squares, out);
        } else if has_residuals {
            self.measure_residuals(state, line, out);
        } else {
            self.covariances.whiteners[state].measure(
                y,
                self.coefficients.biases(state),
                line,
                out,
            );
        }
    }

    /// `measure` for all states at once, with the line of each. Returns false, having done nothing,
    /// unless there is one output and nothing else to it: a call for each state would then cost
    /// more than its arithmetic.
    pub fn measure_levels(
        &self,
        y: Columns,
        len: usize,
        line: impl Fn(usize) -> [f64; 2],
        out: &mut [Lanes],
    ) -> bool {
        if self.size > 1 || self.coefficients.num_terms() > 1 {
            return false;
        }
        let (y, states) = (
            y.get(0, len),
            self.coefficients.flat().iter().zip(&self.covariances.inverse_deviations),
        );
        vectorized!(|s| for (state, (&mean, &scale)) in states.enumerate() {
            let line = line(state);
            for (out, y) in out[state * STRIDE..][..len].iter_mut().zip(y) {
                let z = (y.load(s) - mean) * scale;
                out.store((z * z).mul_add(line[0], line[1]));
            }
        });
        true
    }

    fn measure_residuals(&self, state: usize, line: [f64; 2], out: &mut [Lanes]) {
        if self.covariances.is_coupled() {
            let zeros = zeroed(self.size);
            return self.covariances.whiteners[state].measure(self.residuals(), &zeros, line, out);
        }
        let scales = &self.covariances.inverse_deviations[state * self.size..][..self.size];
        vectorized!(|s| for (t, out) in out.iter_mut().enumerate() {
            let mut square = splat(s, 0.0);
            for (column, &scale) in self.residuals.as_chunks::<STRIDE>().0.iter().zip(scales) {
                let z = column[t % CHUNK].load(s) * scale;
                square = z.mul_add(z, square);
            }
            out.store(square.mul_add(line[0], line[1]));
        });
    }

    /// Replaces missing residuals by their conditional means, and adds their weighted conditional
    /// covariance to `moments`.
    pub fn fill_gaps(&mut self, state: usize, weights: &[Lanes], moments: &mut Moments) {
        if let Some(gaps) = &mut self.gaps {
            gaps.fill(self.covariances, state, &mut self.residuals, Some((weights, moments)));
        }
    }
}
