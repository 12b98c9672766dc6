//! Filtered and predicted probabilities, and plain log densities, for every row.

use super::{Goal, Model};
use crate::data::{Data, Frame, Sink};
use crate::error::Result;
use crate::inference::*;
use crate::simd::*;

#[derive(Clone, Copy, Default)]
pub struct FilterOutputs<'a> {
    pub filtered: Option<Sink<'a>>,
    pub predicted: Option<Sink<'a>>,
    /// Each row's log density given the rows before it.
    pub log_densities: Option<Sink<'a>>,
    /// For each sequence, the log filtered distribution of the chain states at its last step.
    /// The model must be `suited_to` resuming.
    pub last: Option<Sink<'a>>,
    pub scores: Option<Sink<'a>>,
}

struct Filtering<'a>(FilterOutputs<'a>);

impl Filtering<'_> {
    fn row_sinks(&self) -> [Option<Sink<'_>>; 3] {
        [self.0.filtered, self.0.predicted, self.0.log_densities]
    }

    fn has_rows(&self) -> bool {
        self.row_sinks().iter().any(Option::is_some)
    }
}

impl Pass for Filtering<'_> {
    type Sum = ();

    fn recursion(&self) -> Recursion<'_> {
        if self.has_rows() { Recursion::Filter } else { Recursion::Likelihood }
    }

    fn needs_exact_ends(&self) -> bool {
        self.0.last.is_some()
    }

    fn zero(&self) {}

    fn visit(&self, posterior: &Posterior, _sum: &mut ()) -> Result<()> {
        let FilterOutputs { filtered, predicted, log_densities, last, .. } = self.0;
        if let Some(last) = last {
            posterior.write_last_filtered(last);
        }
        if self.has_rows() {
            posterior.write_filter(FilterSinks { filtered, predicted, log_densities });
        }
        Ok(())
    }

    fn merge(&self, _sum: &mut (), _other: ()) {}
}

impl Model {
    pub fn filter(&self, data: &Data, outputs: FilterOutputs) -> Result<Totals> {
        let goal = if outputs.last.is_some() { Goal::Resuming } else { Goal::Probabilities };
        self.in_full(data, goal, |model, data| {
            model.run(data, &Filtering(outputs), outputs.scores)?.0.require_possible()
        })
    }

    /// For each sequence, the distribution of the model's states at its first step.
    pub fn initial_probabilities(&self, data: &Data, out: Sink) -> Result<()> {
        let visit = |frame: &Frame, logs: &mut Vec<Lanes>| {
            if frame.starting != 0 {
                self.chain.initial.log_probabilities(frame, logs)?;
            }
            for lane in lanes_of(frame.starting) {
                let own: Vec<f64> = logs.iter().map(|log| log.0[lane].exp()).collect();
                out.set_row(frame.segments[lane].sequence, &own);
            }
            Ok(())
        };
        for_each_frame(self, data, || vec![Lanes::ZERO; self.num_model_states()], visit).map(drop)
    }

    /// Each row's log density in each state or, given an origin, the log probability of each transition from it.
    pub fn tabulate(&self, data: &Data, origin: Option<usize>, out: Sink) -> Result<()> {
        let size =
            if origin.is_some() { self.num_model_states() } else { self.num_emitting_states() };
        for_each_frame(
            self,
            data,
            || (),
            |frame, ()| {
                let (mut columns, mut rows) =
                    (scratch::<Lanes>(size * STRIDE), scratch::<Lanes>(size * CHUNK));
                chunks(frame.len, CHUNK).try_for_each(|steps| {
                    match origin {
                        Some(origin) => self.chain.log_model_transitions(
                            frame,
                            origin,
                            steps.clone(),
                            &mut columns,
                        )?,
                        None => _ = log_densities(self, data, frame, steps.clone(), &mut columns)?,
                    }
                    for (state, column) in columns.chunks(STRIDE).enumerate() {
                        rows[state..]
                            .iter_mut()
                            .step_by(size)
                            .zip(&column[..steps.len()])
                            .for_each(|(to, from)| *to = *from);
                    }
                    out.scatter(frame, steps.start, &rows[..size * steps.len()]);
                    Ok(())
                })
            },
        )
        .map(drop)
    }
}
