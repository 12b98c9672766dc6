//! Probabilities, read from a trellis that the recursions have filled.

use std::ops::Range;

use super::kernels::segments::Product;
use super::matrix::{Direction, Matrix};
use super::semiring::*;
use super::{Chain, FilterSinks, Trellis};
use crate::data::Sink;
use crate::simd::*;

/// Rows are read out about this many vectors at a time, which stay in the nearest cache.
const READ_RUN: usize = 256;

impl Trellis {
    /// `places` has the column of each entry of the matrix's pattern.
    pub fn write_pairs(&self, matrix: Option<&Matrix>, places: &[usize], sink: Sink) {
        let width = sink.width();
        for steps in chunks(self.frame.len, (READ_RUN / width.max(places.len())).max(1)) {
            let mut packed = zeroed::<Lanes>(steps.len() * places.len());
            let mut rows = zeroed::<Lanes>(steps.len() * width);
            self.add_pairs(matrix, steps.clone(), &mut packed, [places.len(), 1]);
            vectorized!(|s| {
                for (row, packed) in rows.chunks_mut(width).zip(packed.chunks(places.len())) {
                    for (&place, pair) in places.iter().zip(packed) {
                        row[place].add(pair.load(s));
                    }
                }
            });
            sink.scatter(&self.frame, steps.start, &rows);
        }
    }

    pub fn write_filter(&self, chain: &dyn Chain, sinks: FilterSinks) {
        let (size, map) = (chain.num_states(), chain.state_map());
        for steps in chunks(self.frame.len, (READ_RUN / size).max(1)) {
            let wanted = |sink: Option<Sink>, width| sink.map_or(0, |_| width * steps.len());
            let lens =
                [size * steps.len(), wanted(sinks.predicted, size), wanted(sinks.log_densities, 1)];
            let [mut filtered, mut predicted, mut densities] = lens.map(scratch::<Lanes>);
            let matrix = chain.matrix();
            self.read_filter(matrix, steps.clone(), &mut filtered, &mut predicted, &mut densities);
            for (sink, rows) in [(sinks.filtered, filtered), (sinks.predicted, predicted)] {
                if let Some(sink) = sink {
                    let collapsed = map.map(|map| map.collapse(&rows));
                    sink.scatter(&self.frame, steps.start, collapsed.as_deref().unwrap_or(&rows));
                }
            }
            sinks.log_densities.inspect(|sink| sink.scatter(&self.frame, steps.start, &densities));
        }
    }

    pub fn write_last_filtered(&self, sink: Sink) {
        for (lane, segment) in self.frame.segments.iter().enumerate() {
            if segment.cut_after.is_none() {
                for (state, logs) in self.leaving[..self.num_states].iter().enumerate() {
                    sink.set(segment.sequence, state, logs.0[lane]);
                }
            }
        }
    }

    /// Rows of filtered and of predicted probabilities, and each step's predictive log density.
    pub fn read_filter(
        &self,
        matrix: Option<&Matrix>,
        steps: Range<usize>,
        filtered: &mut [Lanes],
        predicted: &mut [Lanes],
        log_densities: &mut [Lanes],
    ) {
        let size = self.num_states;
        with_probability!(self.form, |W| vectorized!(|s| {
            let rows = cells(&self.filtered, (self.frame.len + 1) * size);
            let transitions = cells(&self.transitions, self.num_transitions(matrix.is_none()));
            let mut product =
                Product::new::<_, 0>(s, matrix, transitions, self.form, Direction::Forward);
            let mut next = scratch(size);
            let mut log_before = match steps.start {
                0 => splat(s, 0.0),
                t => normalize::<_, W<_>>(s, &rows[t * size..][..size], filtered).ln(),
            };
            for (i, t) in steps.enumerate() {
                let (before, row) = rows[t * size..][..2 * size].split_at(size);
                let total = normalize::<_, W<_>>(s, row, &mut filtered[i * size..]);
                if !log_densities.is_empty() {
                    log_densities[i].store(self.log_scales[t].load(s) + total.ln() - log_before);
                    log_before = total.ln();
                }
                if !predicted.is_empty() {
                    product.apply::<_, W<_>, 0>(s, t, self.frame.live[t], before, &mut next);
                    normalize::<_, W<_>>(s, &next, &mut predicted[i * size..]);
                    for k in 0..if t == 0 { size } else { 0 } {
                        let start = math::exp(self.entering[k].load(s));
                        predicted[k].store_where(mask(s, self.frame.starting), start);
                    }
                }
            }
        }));
    }

    /// Adds the posterior of each transition into `steps`, for each entry of the matrix's pattern, to
    /// `out[step * step_stride + entry * entry_stride]`.
    pub fn add_pairs(
        &self,
        matrix: Option<&Matrix>,
        steps: Range<usize>,
        out: &mut [Lanes],
        [step_stride, entry_stride]: [usize; 2],
    ) {
        with_probability!(self.form, |W| vectorized!(|s| {
            self.add_pairs_as::<_, W<_>>(s, matrix, steps, out, step_stride, entry_stride)
        }));
    }

    #[inline(always)]
    fn add_pairs_as<S: Simd, W: Semiring<S>>(
        &self,
        s: S,
        matrix: Option<&Matrix>,
        steps: Range<usize>,
        out: &mut [Lanes],
        step_stride: usize,
        entry_stride: usize,
    ) {
        let (size, len) = (self.num_states, self.frame.len);
        let (filtered, gains) = (cells(&self.filtered, len * size), cells(&self.gains, len * size));
        let transitions = cells(&self.transitions, self.num_transitions(matrix.is_none()));
        let lists = matrix.map(|matrix| matrix.lists(W::FORM, Direction::Backward));
        for t in steps.clone() {
            let (filtered, gains) = (&filtered[t * size..][..size], &gains[t * size..][..size]);
            macro_rules! for_each_pair {
                (|$pair:ident| $body:expr) => {
                    for i in 0..size {
                        let before = W::load(s, &filtered[i]);
                        if let Some(lists) = lists {
                            for &(j, entry) in lists.of(i) {
                                let $pair = before
                                    .times(W::constant(s, entry))
                                    .times(W::load(s, &gains[j]));
                                $body
                            }
                        } else {
                            for (cell, gain) in
                                transitions[(t * size + i) * size..][..size].iter().zip(gains)
                            {
                                let $pair = before.times(W::load(s, cell)).times(W::load(s, gain));
                                $body
                            }
                        }
                    }
                };
            }
            // As for the smoothed probabilities, huge exponents may have been rounded.
            let mut normalizer = None;
            if W::FORM == Form::ExtendedRange {
                let mut total = W::zero(s);
                for_each_pair!(|pair| total = total.plus(pair));
                normalizer = Some(Normalizer::new(total));
            }
            let mut at = (t - steps.start) * step_stride;
            for_each_pair!(|pair| {
                out[at].add(Normalizer::probability(normalizer, pair));
                at += entry_stride;
            });
        }
    }
}

/// Writes the row over its total, and returns the total.
#[inline(always)]
fn normalize<S: Simd, W: Semiring<S>>(s: S, row: &[W::Cell], out: &mut [Lanes]) -> W {
    let mut total = W::zero(s);
    for cell in row {
        total = total.plus(W::load(s, cell));
    }
    let normalizer = Normalizer::new(total);
    for (cell, out) in row.iter().zip(out) {
        out.store(normalizer.apply(W::load(s, cell)));
    }
    total
}
