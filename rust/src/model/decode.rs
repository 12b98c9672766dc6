//! Results that need no more than the recursions themselves: likelihoods and state paths.

use super::{Goal, Model, Statistics};
use crate::data::{Data, Sink};
use crate::error::Result;
use crate::inference::{Pass, Paths, Posterior, Recursion, Totals};

struct Bare<'a>(Recursion<'a>);

impl Pass for Bare<'_> {
    type Sum = ();

    fn recursion(&self) -> Recursion<'_> {
        self.0
    }

    fn zero(&self) {}

    fn visit(&self, _posterior: &Posterior, _sum: &mut ()) -> Result<()> {
        Ok(())
    }

    fn merge(&self, _sum: &mut (), _other: ()) {}
}

impl Model {
    pub fn log_likelihood(&self, data: &Data, scores: Option<Sink>) -> Result<Totals> {
        if let Some((_, found)) = self.probe_ages(data, Goal::Probabilities, scores)? {
            let Statistics { log_likelihood, num_observations, has_gaps, .. } = found;
            return Ok(Totals { log_likelihood, num_observations, has_gaps, impossible: None });
        }
        self.in_full(data, Goal::Probabilities, |model, data| {
            Ok(model.run(data, &Bare(Recursion::Likelihood), scores)?.0)
        })
    }

    /// Fills `states` with the best path or, given a seed, with as many draws as it has room for.
    pub fn paths(
        &self,
        data: &Data,
        seed: Option<u64>,
        states: &mut [i64],
        scores: Option<Sink>,
    ) -> Result<Totals> {
        let (num_rows, count) = (data.num_rows(), states.len() / data.num_rows());
        let paths = Paths { seed, count, out: Sink::new(states, 1), num_rows };
        let goal = if seed.is_some() { Goal::Probabilities } else { Goal::BestPath };
        self.in_full(data, goal, |model, data| {
            model.run(data, &Bare(Recursion::Paths(paths)), scores)?.0.require_possible()
        })
    }
}
