//! The E-step: smoothed probabilities, and as many statistics as the caller wants.

use super::{Model, Statistics};
use crate::data::{Data, Frame, Sink, Source};
use crate::error::Result;
use crate::inference::*;
use crate::simd::*;

/// Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd)]
pub enum Collect {
    Starts,
    Counts,
    Everything,
}

#[derive(Clone, Copy, Default)]
pub struct SmoothOutputs<'a> {
    pub posterior: Option<Sink<'a>>,
    /// For each row, the matrix of the posterior of the move into it.
    pub pairs: Option<Sink<'a>>,
    pub scores: Option<Sink<'a>>,
}

struct Smoothing<'a> {
    model: &'a Model,
    collect: Collect,
    outputs: SmoothOutputs<'a>,
}

impl Smoothing<'_> {
    fn write_pairs(&self, trellis: &Trellis, sink: Sink) {
        let (size, width) = (trellis.num_states, sink.width());
        let places: Vec<usize> =
            self.model.chain.count_positions().map(|(i, j)| i * size + j).collect();
        for steps in chunks(trellis.frame.len, (256 / width).max(1)) {
            let (mut packed, mut rows) =
                (zeroed(steps.len() * places.len()), zeroed(steps.len() * width));
            trellis.add_pairs(self.model.matrix(), steps.clone(), &mut packed, [places.len(), 1]);
            for (row, packed) in rows.chunks_mut(width).zip(packed.chunks(places.len())) {
                places.iter().zip(packed).for_each(|(&place, &pair)| row[place] = pair);
            }
            sink.scatter(&trellis.frame, steps.start, &rows);
        }
    }
}

impl Pass for Smoothing<'_> {
    type Sum = Statistics;

    fn recursion(&self) -> Recursion<'_> {
        Recursion::Smooth
    }

    fn zero(&self) -> Statistics {
        Statistics::zero(self.model, self.collect)
    }

    fn visit(&self, trellis: &mut Trellis, sum: &mut Statistics) -> Result<()> {
        let (size, starting) = (trellis.num_states, trellis.frame.starting);
        for (total, first) in sum.starts.iter_mut().zip(&trellis.posterior) {
            *total += lanes_of(starting).map(|lane| first.0[lane]).sum::<f64>();
        }
        if self.collect >= Collect::Counts {
            self.model.chain.collect(
                trellis,
                self.collect == Collect::Everything,
                &mut sum.moves,
            )?;
        }
        self.outputs.pairs.inspect(|&sink| self.write_pairs(trellis, sink));
        let posterior = &mut trellis.posterior[..trellis.frame.len * size];
        self.model.collect_parts(&trellis.frame, Rows { values: posterior, width: size }, sum);
        if let Some(sink) = self.outputs.posterior {
            // Rounding may have lifted a certain state just past 1.
            vectorized!(|s| {
                for probability in posterior.iter_mut() {
                    probability.store(probability.load(s).min(1.0));
                }
            });
            sink.scatter(&trellis.frame, 0, posterior);
        }
        Ok(())
    }

    fn merge(&self, sum: &mut Statistics, other: Statistics) {
        sum.merge(&other);
    }

    fn finish(&self, sum: &mut Statistics) {
        self.model.finish_parts(sum);
    }

    fn sum_len(&self) -> usize {
        self.model.statistics_len(self.collect)
    }
}

impl Model {
    pub fn smooth(
        &self,
        data: &Data,
        collect: Collect,
        outputs: SmoothOutputs,
    ) -> Result<Statistics> {
        self.require_room(collect)?;
        let (totals, statistics) =
            run(self, data, &Smoothing { model: self, collect, outputs }, outputs.scores)?;
        let Totals { log_likelihood, num_observations, has_gaps, .. } =
            totals.require_possible()?;
        Ok(Statistics { log_likelihood, num_observations, has_gaps, ..statistics })
    }

    pub fn expect(&self, data: &Data) -> Result<Statistics> {
        self.smooth(data, Collect::Everything, SmoothOutputs::default())
    }

    fn collect_parts(&self, frame: &Frame, posterior: Rows, statistics: &mut Statistics) {
        for (part, sums) in self.parts.iter().zip(&mut statistics.parts) {
            let mut usable = scratch::<u8>(frame.len);
            part.coefficients().design.usable(frame, 0..frame.len, &mut usable);
            part.collect(frame, posterior, &usable, sums);
        }
    }

    fn finish_parts(&self, statistics: &mut Statistics) {
        self.parts.iter().zip(&mut statistics.parts).for_each(|(part, sums)| part.finish(sums));
    }

    /// The emissions' statistics under the posterior that the data holds as its weights.
    pub fn expect_given_weights(&self, data: &Data) -> Result<Statistics> {
        self.require_room(Collect::Everything)?;
        let (size, zero) = (self.num_states(), || Statistics::zero(self, Collect::Everything));
        let sums = for_each_frame(self, data, zero, |frame, statistics| {
            let mut rows = scratch::<Lanes>(frame.len * size);
            for state in 0..size {
                let column = frame.column(Source::Weights, state, 0..frame.len);
                rows[state..]
                    .iter_mut()
                    .step_by(size)
                    .zip(column)
                    .for_each(|(to, from)| *to = *from);
            }
            self.collect_parts(frame, Rows { values: &rows, width: size }, statistics);
            Ok(())
        })?;
        let mut total = zero();
        for mut sum in sums {
            self.finish_parts(&mut sum);
            total.merge(&sum);
        }
        Ok(total)
    }
}
