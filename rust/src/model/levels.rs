//! The level of the first output in each state, by which fitted states are put in order.

use super::Model;
use crate::data::{Data, Source};
use crate::error::Result;
use crate::inference::{Chain, Pass, Posterior, Recursion, run};
use crate::linalg::add_to;
use crate::simd::*;

struct Levels(usize);

impl Pass for Levels {
    type Sum = Vec<[f64; 2]>;

    fn recursion(&self) -> Recursion<'_> {
        Recursion::Smooth
    }

    fn zero(&self) -> Self::Sum {
        vec![[0.0; 2]; self.0]
    }

    fn visit(&self, posterior: &Posterior, sum: &mut Self::Sum) -> Result<()> {
        let frame = posterior.frame();
        let missing = &frame.missing[frame.offset(Source::Obs, 0)..];
        let mut sums = zeroed::<[Lanes; 2]>(self.0);
        vectorized!(|s| {
            let rows = posterior.smoothed().values.chunks_exact(self.0).zip(frame.column(
                Source::Obs,
                0,
                0..frame.len,
            ));
            for ((row, value), &missing) in rows.zip(missing) {
                for ([total, weighted], weight) in sums.iter_mut().zip(row) {
                    let weight = only(mask(s, !missing), weight.load(s));
                    total.add(weight);
                    weighted.add(weight * value.load(s));
                }
            }
        });
        self.merge(sum, sums.iter().map(|pair| pair.map(|lanes| lanes.sum())).collect());
        Ok(())
    }

    fn merge(&self, sum: &mut Self::Sum, other: Self::Sum) {
        add_to(sum.as_flattened_mut(), other.as_flattened());
    }
}

impl Model {
    /// For each state, the posterior weight of the first output and its weighted sum.
    pub fn level_sums(&self, data: &Data) -> Result<Vec<[f64; 2]>> {
        Ok(run(self, data, &Levels(self.num_states()), None)?.1)
    }
}
