//! What an E-step collects for one part of a model. Sums over different rows merge.

use serde::{Deserialize, Serialize};

use super::{FarRow, Moments};
use crate::data::{Design, Frame};
use crate::linalg::add_to;
use crate::simd::*;

/// A part fills the fields that it needs, and leaves the others empty.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sums {
    /// Posterior weights: of states, of transitions or of symbols.
    pub counts: Vec<f64>,
    /// Weighted sums of functions of the outputs.
    pub totals: Vec<f64>,
    /// For each entry of a positive parameter: the slope by its log, and minus the second derivative.
    pub derivatives: Vec<[f64; 2]>,
    /// Each begins with the part's regressors.
    pub moments: Vec<Moments>,
    /// The least and the greatest value of each of their columns.
    pub ranges: Vec<[f64; 2]>,
    /// The rows that `moments` and `ranges` leave out.
    pub far_rows: Vec<FarRow>,
    /// Those of the parts inside this one.
    pub children: Vec<Sums>,
}

impl Sums {
    /// The range of a column that has no rows yet.
    pub const NO_RANGE: [f64; 2] = [f64::MAX, f64::MIN];

    pub fn of_counts(len: usize) -> Self {
        Self { counts: vec![0.0; len], ..Self::default() }
    }

    /// For `count` least-squares problems in one residual.
    pub fn of_regressions(count: usize, num_regressors: usize) -> Self {
        Self {
            moments: vec![Moments::new(num_regressors, 1, false); count],
            ranges: vec![Self::NO_RANGE; num_regressors],
            ..Self::default()
        }
    }

    pub fn merge(&mut self, other: &Self) {
        add_to(&mut self.counts, &other.counts);
        add_to(&mut self.totals, &other.totals);
        add_to(self.derivatives.as_flattened_mut(), other.derivatives.as_flattened());
        self.moments.iter_mut().zip(&other.moments).for_each(|(ours, theirs)| ours.merge(theirs));
        self.widen(&other.ranges);
        self.far_rows.extend_from_slice(&other.far_rows);
        self.children.iter_mut().zip(&other.children).for_each(|(ours, theirs)| ours.merge(theirs));
    }

    /// Whether `other` has the same sizes, as it must to merge or to serve the same part.
    pub fn is_like(&self, other: &Self) -> bool {
        let sizes = |own: &Self| {
            let moments = own.moments.iter().map(|moments| (moments.mean.len(), moments.size()));
            let lens = [&own.counts, &own.totals].map(Vec::len);
            (
                lens,
                own.derivatives.len(),
                own.ranges.len(),
                own.children.len(),
                moments.collect::<Vec<_>>(),
            )
        };
        sizes(self) == sizes(other)
            && self.children.iter().zip(&other.children).all(|(a, b)| a.is_like(b))
    }

    pub(super) fn widen(&mut self, ranges: &[[f64; 2]]) {
        for (ours, theirs) in self.ranges.iter_mut().zip(ranges) {
            *ours = [ours[0].min(theirs[0]), ours[1].max(theirs[1])];
        }
    }

    /// Widens the ranges to the lanes of each step that are in `scored`.
    pub fn cover(&mut self, design: &Design, frame: &Frame, scored: &[u8]) {
        cover(&mut self.ranges, design, frame, scored);
    }
}

pub(super) fn cover(ranges: &mut [[f64; 2]], design: &Design, frame: &Frame, scored: &[u8]) {
    let offsets = design.offsets(frame, 0);
    vectorized!(|s| {
        for (range, &offset) in ranges.iter_mut().zip(&*offsets) {
            let (mut low, mut high) = (splat(s, range[0]), splat(s, range[1]));
            let values = &frame.values[offset..][..scored.len().next_multiple_of(STEP_TILE)];
            for (tile, scored) in
                values.as_chunks::<STEP_TILE>().0.iter().zip(scored.chunks(STEP_TILE))
            {
                if scored == [ALL_LANES; STEP_TILE] {
                    let [a, b, c, d] =
                        [tile[0].load(s), tile[1].load(s), tile[2].load(s), tile[3].load(s)];
                    (low, high) =
                        (low.min(a.min(b).min(c.min(d))), high.max(a.max(b).max(c.max(d))));
                    continue;
                }
                for (value, &lanes) in tile.iter().zip(scored) {
                    low = mask(s, lanes).select(low.min(value.load(s)), low);
                    high = mask(s, lanes).select(high.max(value.load(s)), high);
                }
            }
            *range = [low.reduce_min(), high.reduce_max()];
        }
    });
}
