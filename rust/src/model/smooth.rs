//! The E-step: smoothed probabilities, and as many statistics as the caller wants.

use super::{Goal, Model, Statistics};
use crate::data::{Data, Frame, Patches, Sink, Source};
use crate::error::Result;
use crate::gaps::Gaps;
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
    /// The same for the emitting states, which may be more.
    pub emitting: Option<Sink<'a>>,
    /// For each row, the matrix of the posterior of the transition into it.
    pub pairs: Option<Sink<'a>>,
    pub scores: Option<Sink<'a>>,
}

struct Smoothing<'a> {
    model: &'a Model,
    collect: Collect,
    outputs: SmoothOutputs<'a>,
    /// Takes the smoothed probabilities of the rows near gaps.
    near_gaps: Option<(&'a Patches, Sink<'a>)>,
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
        let (frame, smoothed) = (posterior.frame(), || posterior.smoothed());
        self.outputs.emitting.inspect(|sink| sink.scatter(frame, 0, smoothed().values));
        self.near_gaps.inspect(|&(patches, sink)| patches.keep(frame, smoothed(), sink));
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
        let (gaps, learns) = (self.gaps(data, false)?, collect == Collect::Everything);
        let (mut statistics, smoothed) =
            self.smooth_through(gaps.as_ref(), data, collect, outputs, learns)?;
        if let Some(gaps) = gaps.filter(|_| learns) {
            gaps.add_statistics(&smoothed, &mut statistics.emissions)?;
        }
        Ok(statistics)
    }

    /// Leaves the stretches of `gaps` out of the emissions' statistics. If it `keeps` their smoothed
    /// probabilities, it returns those too.
    pub(super) fn smooth_through(
        &self,
        gaps: Option<&Gaps>,
        data: &Data,
        collect: Collect,
        outputs: SmoothOutputs,
        keeps: bool,
    ) -> Result<(Statistics, Vec<f64>)> {
        let (patched, size) = (gaps.map(Gaps::patched), self.num_emitting_states());
        let data = patched.as_ref().unwrap_or(data);
        let num_near = gaps.map_or(0, Gaps::num_rows);
        let mut smoothed = vec![0.0; if keeps { num_near * size } else { 0 }];
        let near_gaps = data
            .patches
            .filter(|_| keeps && num_near > 0)
            .zip(Some(Sink::new(&mut smoothed, size)));
        let pass = Smoothing { model: self, collect, outputs, near_gaps };
        let (totals, sums) = run(self, data, &pass, outputs.scores)?;
        let Totals { log_likelihood, num_observations, has_gaps, .. } =
            totals.require_possible()?;
        let is_approximate = num_near > 0;
        Ok((
            Statistics { log_likelihood, num_observations, has_gaps, is_approximate, ..sums },
            smoothed,
        ))
    }

    pub fn expect(&self, data: &Data) -> Result<Statistics> {
        match self.expect_by_visits(data)? {
            Some(statistics) => Ok(statistics),
            None => self.smooth(data, Collect::Everything, SmoothOutputs::default()),
        }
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
