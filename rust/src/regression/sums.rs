//! What an E-step collects for one part of a model. Sums over different rows merge.

use serde::{Deserialize, Serialize};

use super::{Design, Moments};
use crate::data::Frame;
use crate::linalg::add_to;
use crate::simd::*;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sums {
    pub moments: Vec<Moments>,
    pub totals: Vec<f64>,
    /// The least and the greatest value of each regressor, which bound a Newton step.
    pub ranges: Vec<[f64; 2]>,
}

impl Sums {
    pub fn new(moments: Vec<Moments>, num_totals: usize, num_ranges: usize) -> Self {
        Self {
            moments,
            totals: vec![0.0; num_totals],
            ranges: vec![[f64::MAX, f64::MIN]; num_ranges],
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.moments.iter_mut().zip(&other.moments).for_each(|(ours, theirs)| ours.merge(theirs));
        add_to(&mut self.totals, &other.totals);
        for (ours, theirs) in self.ranges.iter_mut().zip(&other.ranges) {
            *ours = [ours[0].min(theirs[0]), ours[1].max(theirs[1])];
        }
    }

    /// Widens the ranges to the lanes of each step that are in `usable`.
    pub fn cover(&mut self, design: &Design, frame: &Frame, usable: &[u8]) {
        let offsets = design.offsets(frame, 0);
        vectorized!(|s| {
            for (range, &offset) in self.ranges.iter_mut().zip(&*offsets) {
                let (mut low, mut high) = (splat(s, range[0]), splat(s, range[1]));
                let values = &frame.values[offset..][..usable.len().next_multiple_of(STEP_TILE)];
                for (tile, usable) in
                    values.as_chunks::<STEP_TILE>().0.iter().zip(usable.chunks(STEP_TILE))
                {
                    if usable == [ALL_LANES; STEP_TILE] {
                        let [a, b, c, d] =
                            [tile[0].load(s), tile[1].load(s), tile[2].load(s), tile[3].load(s)];
                        (low, high) =
                            (low.min(a.min(b).min(c.min(d))), high.max(a.max(b).max(c.max(d))));
                        continue;
                    }
                    for (value, &lanes) in tile.iter().zip(usable) {
                        low = mask(s, lanes).select(low.min(value.load(s)), low);
                        high = mask(s, lanes).select(high.max(value.load(s)), high);
                    }
                }
                *range = [low.reduce_min(), high.reduce_max()];
            }
        });
    }
}
