//! Labels for a chain that never returns: each sequence, cut where its rows change most.
//!
//! Clusters ignore order, so they join equal levels that such a chain must keep apart. Here short
//! blocks are merged with their neighbours instead, by the least loss.

use std::ops::Range;

use super::conjugate::{Prior, Scatter};
use super::features::Features;
use crate::error::Result;
use crate::parallel;
use crate::simd::chunks;

/// A sequence begins as so many blocks for each state, but no more than the most.
const BLOCKS_PER_STATE: usize = 64;
const MOST_BLOCKS: usize = 4096;
/// A block has at least this many rows.
const LEAST_ROWS: usize = 4;
/// A boundary stays unless moving it gains more than rounding could.
const LEAST_GAIN: f64 = 1e-3;

struct Segment {
    /// Its positions among the usable rows.
    span: Range<usize>,
    scatter: Scatter,
    merit: f64,
}

struct Cutter<'a> {
    features: &'a Features,
    prior: Prior,
}

/// A label for each usable row. In each sequence they rise from 0 to at most `count - 1`.
pub fn by_change_points(features: &Features, count: usize) -> Result<Vec<i64>> {
    let (usable, mut labels) = (&features.usable, vec![-1; features.num_rows()]);
    let cutter =
        Cutter { features, prior: Prior::weak(features, &Scatter::new(features, usable))? };
    for rows in features.sequences() {
        let [first, end] = [rows.start, rows.end].map(|row| usable.partition_point(|&r| r < row));
        let num_blocks = (BLOCKS_PER_STATE * count).min(MOST_BLOCKS);
        let len = (end - first).div_ceil(num_blocks).max(LEAST_ROWS);
        let blocks = chunks(end - first, len).map(|own| first + own.start..first + own.end);
        let mut segments = blocks
            .map(|span| cutter.segment(span.clone(), cutter.scatter(span)))
            .collect::<Result<Vec<_>>>()?;
        // A block across a change would pass for a state, until the boundaries have moved.
        for wanted in [3 * count, 2 * count, count] {
            cutter.merge(&mut segments, wanted)?;
            for after in 1..segments.len() {
                cutter.move_boundary(&mut segments[after - 1..=after], len)?;
            }
        }
        for (label, segment) in (0..).zip(segments) {
            usable[segment.span].iter().for_each(|&row| labels[row] = label);
        }
    }
    Ok(labels)
}

impl Cutter<'_> {
    fn scatter(&self, span: Range<usize>) -> Scatter {
        Scatter::new(self.features, &self.features.usable[span])
    }

    fn segment(&self, span: Range<usize>, scatter: Scatter) -> Result<Segment> {
        parallel::checkpoint()?;
        Ok(Segment { span, merit: self.prior.posterior(&scatter)?.merit, scatter })
    }

    fn joined(&self, a: &Segment, b: &Segment) -> Result<Segment> {
        self.segment(a.span.start..b.span.end, a.scatter.plus(1.0, &b.scatter))
    }

    fn merge(&self, segments: &mut Vec<Segment>, wanted: usize) -> Result<()> {
        let loss = |pair: &[Segment]| -> Result<f64> {
            Ok(pair[0].merit + pair[1].merit - self.joined(&pair[0], &pair[1])?.merit)
        };
        let mut losses = segments.windows(2).map(loss).collect::<Result<Vec<_>>>()?;
        while segments.len() > wanted {
            let least = (0..losses.len()).min_by(|&a, &b| losses[a].total_cmp(&losses[b]));
            let at = least.expect("two segments");
            let later = segments.remove(at + 1);
            segments[at] = self.joined(&segments[at], &later)?;
            losses.remove(at);
            for pair in at.saturating_sub(1)..losses.len().min(at + 1) {
                losses[pair] = loss(&segments[pair..])?;
            }
        }
        Ok(())
    }

    /// Moves the boundary between two segments while that gains, by ever shorter steps.
    fn move_boundary(&self, pair: &mut [Segment], mut step: usize) -> Result<()> {
        while step > 0 {
            let (start, boundary, end) = (pair[0].span.start, pair[0].span.end, pair[1].span.end);
            let places = [boundary.saturating_sub(step), boundary + step];
            let mut has_moved = false;
            for place in places.into_iter().filter(|&place| start < place && place < end) {
                let rows = self.scatter(place.min(boundary)..place.max(boundary));
                let sign = if place > boundary { 1.0 } else { -1.0 };
                let earlier = self.segment(start..place, pair[0].scatter.plus(sign, &rows))?;
                let later = self.segment(place..end, pair[1].scatter.plus(-sign, &rows))?;
                if earlier.merit + later.merit > pair[0].merit + pair[1].merit + LEAST_GAIN {
                    (pair[0], pair[1], has_moved) = (earlier, later, true);
                    break;
                }
            }
            step = if has_moved { step } else { step / 2 };
        }
        Ok(())
    }
}
