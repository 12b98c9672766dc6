//! Canonical families without regressors, whose densities and statistics are matrix products.
//!
//! The log kernel of such a family is `y * eta` plus its value at zero. So a row's log densities
//! are the matrix of biases times its outputs, and the statistics are weighted sums of outputs.

use std::ops::Range;

use crate::data::{Design, Frame, Source};
use crate::regression::Sums;
use crate::simd::*;

/// Up to this bias no kernel overflows, and its two terms cancel less than 1e-13.
const LARGEST_BIAS: f64 = 300.0;
/// The weights of so many steps stay in cache while all outputs pass by.
const STEPS_AT_ONCE: usize = 128;

/// Both matrices have a row for each state and a column for each output.
pub struct Kernels {
    biases: Panels,
    at_zero: Panels,
    /// The sums of the rows of `at_zero`.
    all_at_zero: Vec<f64>,
}

impl Kernels {
    /// None if a bias is too large, or infinite.
    pub fn new(biases: &[f64], size: usize, at_zero: impl Fn(f64) -> f64) -> Option<Self> {
        if !biases.iter().all(|bias| bias.abs() <= LARGEST_BIAS) {
            return None;
        }
        let at_zero: Vec<f64> = biases.iter().copied().map(at_zero).collect();
        let pack = |values: &[f64]| {
            Panels::new([values.len() / size, size], TILE_ROWS, |state, d| values[state * size + d])
        };
        let all_at_zero = at_zero.chunks(size).map(|row| row.iter().sum()).collect();
        Some(Self { biases: pack(biases), at_zero: pack(&at_zero), all_at_zero })
    }

    /// Fills a column of `out` for each state with `base` plus the kernels of the observed outputs.
    pub fn log_densities(
        &self,
        design: &Design,
        frame: &Frame,
        steps: Range<usize>,
        base: &[Lanes],
        out: &mut [Lanes],
    ) {
        let (num_states, len) = (self.all_at_zero.len(), steps.len());
        let offsets = design.offsets(frame, steps.start);
        let y = Columns { values: &frame.values, offsets: &offsets };
        let mut rest = None;
        if let Some(observed) = Observed::find(design, frame, steps) {
            let (zeros, rest) = (zeroed(num_states), rest.insert(scratch(num_states * STRIDE)));
            self.biases.apply(&zeros, y, len, Output::Values, out);
            self.at_zero.apply(&zeros, observed.columns(), len, Output::Values, rest);
        } else {
            self.biases.apply(&self.all_at_zero, y, len, Output::Values, out);
        }
        vectorized!(|s| for state in 0..num_states {
            for (t, (out, base)) in out[state * STRIDE..].iter_mut().zip(base).enumerate() {
                out.add(base.load(s));
                if let Some(rest) = &rest {
                    out.add(rest[state * STRIDE + t].load(s));
                }
            }
        });
    }
}

/// Adds each cell's weight to `sums.counts`, and its weighted outputs to `sums.totals`.
pub fn collect(design: &Design, frame: &Frame, posterior: Rows, scored: &[u8], sums: &mut Sums) {
    let (num_states, size) = (posterior.width, design.outputs.len());
    let (mut weights, mut whole) =
        (scratch::<Lanes>(STEPS_AT_ONCE * num_states), zeroed::<Lanes>(num_states));
    for steps in chunks(frame.len, STEPS_AT_ONCE) {
        let observed = Observed::find(design, frame, steps.clone());
        let weights = &mut weights[..steps.len() * num_states];
        vectorized!(|s| for (t, row) in steps.clone().zip(weights.chunks_exact_mut(num_states)) {
            let from = &posterior.values[t * num_states..];
            for ((weight, from), whole) in row.iter_mut().zip(from).zip(whole.iter_mut()) {
                weight.store(only(mask(s, scored[t]), from.load(s)));
                if observed.is_none() {
                    whole.add(weight.load(s));
                }
            }
        });
        let (weights, offsets) =
            (Rows { values: weights, width: num_states }, design.offsets(frame, steps.start));
        add_weighted_sums(
            weights,
            Columns { values: &frame.values, offsets: &offsets },
            &mut sums.totals,
        );
        if let Some(observed) = observed {
            add_weighted_sums(weights, observed.columns(), &mut sums.counts);
        }
    }
    for (counts, weight) in sums.counts.chunks_mut(size).zip(whole.iter().map(Lanes::sum)) {
        counts.iter_mut().for_each(|count| *count += weight);
    }
}

/// A column for each output, with 1 where it is observed.
struct Observed {
    values: Scratch<Lanes>,
    offsets: Vec<usize>,
}

impl Observed {
    /// None unless some row has just a part of its outputs.
    fn find(design: &Design, frame: &Frame, steps: Range<usize>) -> Option<Self> {
        let missing = |column| &frame.missing[frame.offset(Source::Obs, column)..][steps.clone()];
        let first = missing(design.outputs.start);
        if !frame.has_gaps[Source::Obs as usize]
            || design.outputs.clone().all(|column| missing(column) == first)
        {
            return None;
        }
        let stride = steps.len().next_multiple_of(STEP_TILE) + 1;
        let mut values = scratch::<Lanes>(design.outputs.len() * stride);
        vectorized!(
            |s| for (column, out) in design.outputs.clone().zip(values.chunks_mut(stride)) {
                for (out, &lanes) in out.iter_mut().zip(missing(column)) {
                    out.store(only(mask(s, !lanes), splat(s, 1.0)));
                }
            }
        );
        Some(Self { values, offsets: (0..design.outputs.len()).map(|d| d * stride).collect() })
    }

    fn columns(&self) -> Columns<'_> {
        Columns { values: &self.values, offsets: &self.offsets }
    }
}
