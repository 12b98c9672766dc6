//! The level and spread of the first output in each state, by which fitted states are put in order.

use super::Model;
use crate::data::{Data, Source};
use crate::error::Result;
use crate::inference::{Chain, Pass, Posterior, Recursion};
use crate::linalg::add_to;
use crate::simd::*;

struct Levels {
    num_states: usize,
    centre: f64,
}

impl Pass for Levels {
    type Sum = Vec<[f64; 3]>;

    fn recursion(&self) -> Recursion<'_> {
        Recursion::Smooth
    }

    fn zero(&self) -> Self::Sum {
        vec![[0.0; 3]; self.num_states]
    }

    fn visit(&self, posterior: &Posterior, sum: &mut Self::Sum) -> Result<()> {
        let frame = posterior.frame();
        let missing = &frame.missing[frame.offset(Source::Obs, 0)..];
        let mut sums = zeroed::<[Lanes; 3]>(self.num_states);
        vectorized!(|s| {
            let rows = posterior.smoothed().values.chunks_exact(self.num_states).zip(frame.column(
                Source::Obs,
                0,
                0..frame.len,
            ));
            for ((row, value), &missing) in rows.zip(missing) {
                let gap = value.load(s) - self.centre;
                for ([total, weighted, squares], weight) in sums.iter_mut().zip(row) {
                    let weight = only(mask(s, !missing), weight.load(s));
                    total.add(weight);
                    weighted.add(weight * gap);
                    squares.add(weight * gap * gap);
                }
            }
        });
        self.merge(sum, sums.iter().map(|powers| powers.map(|lanes| lanes.sum())).collect());
        Ok(())
    }

    fn merge(&self, sum: &mut Self::Sum, other: Self::Sum) {
        add_to(sum.as_flattened_mut(), other.as_flattened());
    }
}

impl Model {
    /// For each state, the weighted sums of the powers 0, 1 and 2 of the first output less `centre`.
    pub fn level_sums(&self, data: &Data, centre: f64) -> Result<Vec<[f64; 3]>> {
        let pass = Levels { num_states: self.num_emitting_states(), centre };
        let mut sums = vec![[0.0; 3]; self.num_model_states()];
        for (state, own) in self.run(data, &pass, None)?.1.iter().enumerate() {
            add_to(&mut sums[self.state_map().map_or(state, |map| map.of_emitting(state))], own);
        }
        Ok(sums)
    }
}
