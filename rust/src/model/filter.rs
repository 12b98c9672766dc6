//! Filtered and predicted probabilities, and plain log densities, for every row.

use super::Model;
use crate::data::{Data, Sink};
use crate::error::Result;
use crate::inference::*;
use crate::simd::*;

#[derive(Clone, Copy, Default)]
pub struct FilterOutputs<'a> {
    pub filtered: Option<Sink<'a>>,
    pub predicted: Option<Sink<'a>>,
    /// Each row's log density given the rows before it.
    pub log_densities: Option<Sink<'a>>,
    /// For each sequence, the log filtered law of its last step.
    pub last: Option<Sink<'a>>,
    pub scores: Option<Sink<'a>>,
}

struct Filtering<'a>(&'a Model, FilterOutputs<'a>);

impl Filtering<'_> {
    fn row_sinks(&self) -> [Option<Sink<'_>>; 3] {
        [self.1.filtered, self.1.predicted, self.1.log_densities]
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
        self.1.last.is_some()
    }

    fn zero(&self) {}

    fn visit(&self, trellis: &mut Trellis, _sum: &mut ()) -> Result<()> {
        let (frame, size) = (&trellis.frame, trellis.num_states);
        for (lane, segment) in frame.segments.iter().enumerate() {
            if let Some(last) = self.1.last.filter(|_| segment.cut_after.is_none()) {
                (0..size).for_each(|state| {
                    last.set(segment.sequence, state, trellis.leaving[state].0[lane])
                });
            }
        }
        for steps in chunks(if self.has_rows() { frame.len } else { 0 }, (256 / size).max(1)) {
            let len_of = |sink: Option<Sink>| sink.map_or(0, |sink| sink.width() * steps.len());
            let lens = [size * steps.len(), len_of(self.1.predicted), len_of(self.1.log_densities)];
            let mut rows = lens.map(scratch::<Lanes>);
            let [filtered, predicted, densities] = &mut rows;
            trellis.read_filter(self.0.matrix(), steps.clone(), filtered, predicted, densities);
            for (sink, rows) in self.row_sinks().iter().zip(&rows) {
                sink.inspect(|sink| sink.scatter(frame, steps.start, rows));
            }
        }
        Ok(())
    }

    fn merge(&self, _sum: &mut (), _other: ()) {}
}

impl Model {
    pub fn filter(&self, data: &Data, outputs: FilterOutputs) -> Result<Totals> {
        run(self, data, &Filtering(self, outputs), outputs.scores)?.0.require_possible()
    }

    /// Each row's log density in each state or, given an origin, its log law after that state.
    pub fn tabulate(&self, data: &Data, origin: Option<usize>, out: Sink) -> Result<()> {
        let size = self.num_states();
        for_each_frame(
            self,
            data,
            || (),
            |frame, ()| {
                let (mut columns, mut rows) =
                    (scratch::<Lanes>(size * STRIDE), scratch::<Lanes>(size * CHUNK));
                chunks(frame.len, CHUNK).try_for_each(|steps| {
                    match origin {
                        Some(origin) => {
                            self.log_transitions(frame, origin, steps.clone(), &mut columns)?
                        }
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
