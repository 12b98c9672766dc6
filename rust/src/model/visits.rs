//! The E-step of a semi-Markov model by whole visits, on a table of all the rows' densities.

use ndarray::ArrayView2;

use super::{Model, Statistics};
use crate::data::{Block, Data, Frame, Inputs, Sink, Source, TASK_COST, Table};
use crate::error::Result;
use crate::inference::{Chain, Form, Totals, for_each_frame, relative_densities};
use crate::parallel;
use crate::shortcuts::{self, Kernel};
use crate::simd::*;
use crate::transitions::Ages;

/// With fewer ages for each state, their chain is as quick.
const FEWEST_AGES: usize = 24;
/// The table and the sweeps take 40 bytes for each row and state.
const MOST_CELLS: usize = 1 << 22;
/// Enough tasks to keep the threads evenly busy.
const WANTED_TASKS: usize = 16;

impl Model {
    /// Writes each row's densities over its highest. The log-likelihood is the sum of those logs.
    fn tabulate_relative(&self, data: &Data, out: Sink) -> Result<Totals> {
        let size = self.num_model_states();
        let visit = |frame: &Frame, totals: &mut Totals| {
            let [mut columns, mut rows, mut shifts] =
                [size * STRIDE, size * CHUNK, STRIDE].map(scratch::<Lanes>);
            for steps in chunks(frame.len, CHUNK) {
                let num_scored = relative_densities(
                    self,
                    data,
                    frame,
                    Form::Scaled,
                    steps.clone(),
                    &mut columns,
                    &mut shifts,
                )?;
                totals.merge(Totals::of_frame(frame, num_scored));
                for (i, t) in steps.clone().enumerate() {
                    (0..size)
                        .for_each(|state| rows[i * size + state] = columns[state * STRIDE + i]);
                    totals.log_likelihood +=
                        lanes_of(frame.live[t]).map(|lane| shifts[i].0[lane]).sum::<f64>();
                }
                out.scatter(frame, steps.start, &rows[..size * steps.len()]);
            }
            Ok(())
        };
        let mut totals = Totals::default();
        for_each_frame(self, data, Totals::default, visit)?
            .into_iter()
            .for_each(|own| totals.merge(own));
        Ok(totals)
    }

    /// None for a model or data that the chain of ages serves better, or alone.
    pub(super) fn expect_by_visits(&self, data: &Data) -> Result<Option<Statistics>> {
        let (size, num_rows) = (self.num_model_states(), data.num_rows());
        let is_worth = self.num_states() >= FEWEST_AGES * size
            && num_rows >= FEWEST_AGES * data.ends.len()
            && num_rows * size <= MOST_CELLS
            && matches!(shortcuts::kernel(), Kernel::Cheaper);
        let has_one_start = data.starts.is_none() && self.definition.children[0].link().is_none();
        let Some(part) =
            self.chain.transitions.as_semi_markov().filter(|_| is_worth && has_one_start)
        else {
            return Ok(None);
        };
        let mut values = scratch::<f64>(num_rows * size);
        let table = Sink::new(&mut values[..], size);
        let totals = self.tabulate_relative(data, table)?;
        // Where a lag is missing, a row's densities depend on the filter before it.
        let lacks_history = data.history.is_some_and(|rows| {
            let mut cells = ndarray::indices((data.ends.len(), rows.num_columns())).into_iter();
            cells.any(|(sequence, column)| rows.get(sequence, column).is_nan())
        });
        if self.num_lags() > 0 && (totals.has_gaps || lacks_history) {
            return Ok(None);
        }

        let ages = Ages::by_visit(part, self.chain.initial.as_stationary().is_some())?;
        let (visits, start) =
            (ages.visits(part), self.chain.initial.probabilities(&Inputs::default())?);
        let tasks: Vec<_> =
            chunks(data.ends.len(), data.ends.len().div_ceil(WANTED_TASKS)).collect();
        let tallies =
            parallel::map(tasks.len(), num_rows * self.num_states() >= TASK_COST, |task| {
                visits.smooth(
                    &start,
                    tasks[task].clone().map(|sequence| data.rows_of(sequence)),
                    table,
                )
            })?;
        let tallies: Option<Vec<_>> = tallies.into_iter().collect();
        let Some(tally) = tallies.and_then(|own| own.into_iter().reduce(|all, own| all.merge(own)))
        else {
            return Ok(None);
        };

        let weights = ArrayView2::from_shape((num_rows, size), &values[..]).expect("whole rows");
        let weighted = data.clone().with(Source::Weights, Table::new([Block::F64(weights.into())]));
        let mut statistics = self.expect_given_weights(&weighted)?;
        let sums = &mut statistics.chain.transitions;
        sums.counts = self
            .chain
            .count_positions()
            .map(|(from, to)| tally.transitions[from * size + to])
            .collect();
        ages.complete(part, [&tally.ended, &tally.censored], &mut sums.children[0]);
        statistics.chain.starts = tally.starts;
        Ok(Some(Statistics {
            log_likelihood: totals.log_likelihood + tally.log_likelihood,
            num_observations: totals.num_observations,
            has_gaps: totals.has_gaps,
            ..statistics
        }))
    }
}
