//! The E-step: smoothed probabilities, and as many statistics as the caller wants.

use super::{Goal, Model, Statistics};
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
    /// For each row, the matrix of the posterior of the transition into it.
    pub pairs: Option<Sink<'a>>,
    pub scores: Option<Sink<'a>>,
}

struct Smoothing<'a> {
    model: &'a Model,
    collect: Collect,
    outputs: SmoothOutputs<'a>,
}

impl Pass for Smoothing<'_> {
    type Sum = Statistics;

    fn recursion(&self) -> Recursion<'_> {
        Recursion::Smooth
    }

    fn zero(&self) -> Statistics {
        Statistics::zero(self.model, self.collect)
    }

    fn visit(&self, posterior: &Posterior, sum: &mut Statistics) -> Result<()> {
        match self.collect {
            Collect::Starts | Collect::Counts => {
                self.model.chain.collect_counts(posterior, &mut sum.chain)
            }
            Collect::Everything => {
                self.model.chain.collect(posterior, &mut sum.chain)?;
                self.model.collect_emissions(posterior.frame(), posterior.smoothed(), sum);
            }
        }
        self.outputs.pairs.inspect(|&sink| posterior.write_pairs(sink));
        self.outputs.posterior.inspect(|&sink| posterior.write_smoothed(sink));
        Ok(())
    }

    fn merge(&self, sum: &mut Statistics, other: Statistics) {
        sum.merge(&other);
    }

    fn finish(&self, sum: &mut Statistics) {
        if self.collect == Collect::Everything {
            self.model.emissions.finish(&mut sum.emissions);
        }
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
        Ok(self.smooth_in_full(data, Goal::Probabilities, collect, outputs)?.1)
    }

    /// On the chain that it has, whose sums are left to collapse.
    pub(super) fn smooth_as_is(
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

    fn collect_emissions(&self, frame: &Frame, posterior: Rows, statistics: &mut Statistics) {
        let mut scored = scratch::<u8>(frame.len);
        self.emissions.scored(frame, 0..frame.len, &mut scored);
        self.emissions.collect(frame, posterior, &scored, &mut statistics.emissions);
    }

    /// The emissions' statistics under the posterior that the data holds as its weights.
    pub fn expect_given_weights(&self, data: &Data) -> Result<Statistics> {
        let size = self.num_emitting_states();
        self.expect_given(data, &|frame, rows| {
            for state in 0..size {
                let column = frame.column(Source::Weights, state, 0..frame.len);
                rows[state..]
                    .iter_mut()
                    .step_by(size)
                    .zip(column)
                    .for_each(|(to, from)| *to = *from);
            }
        })
    }

    /// Likewise under the path that the data holds as its known states.
    pub fn expect_given_path(&self, data: &Data) -> Result<Statistics> {
        self.expect_given(data, &|frame, rows| {
            rows.fill(Lanes::ZERO);
            let path = frame.column(Source::Known, 0, 0..frame.len);
            for (row, states) in rows.chunks_mut(self.num_emitting_states()).zip(path) {
                (0..LANES).for_each(|lane| row[states.0[lane] as usize].0[lane] = 1.0);
            }
        })
    }

    /// `weigh` fills a row of state probabilities for each step of a frame.
    fn expect_given(
        &self,
        data: &Data,
        weigh: &(dyn Fn(&Frame, &mut [Lanes]) + Sync),
    ) -> Result<Statistics> {
        self.require_room(Collect::Everything)?;
        let (size, zero) =
            (self.num_emitting_states(), || Statistics::zero(self, Collect::Everything));
        let sums =
            sum_over_frames(self, data, self.emissions.sums_len(), zero, |frame, statistics| {
                let mut rows = scratch::<Lanes>(frame.len * size);
                weigh(frame, &mut rows);
                self.collect_emissions(frame, Rows { values: &rows, width: size }, statistics);
                Ok(())
            })?;
        let mut total = zero();
        for mut sum in sums {
            self.emissions.finish(&mut sum.emissions);
            total.merge(&sum);
        }
        Ok(total)
    }
}
