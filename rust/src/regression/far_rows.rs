//! Rows whose regressors lie far from all others.
//!
//! No quadratic describes such a row over a step that matters to the rest, so it would hold the
//! whole step back. It is kept as it is, and the M-step treats it exactly.

use serde::{Deserialize, Serialize};

use super::Sums;
use super::sums::cover;
use crate::data::{Design, Frame};
use crate::simd::*;

/// A value this many median distances from the median is far: 67 standard deviations, if normal.
const FAR: f64 = 100.0;
/// The medians come from this many values of a frame.
const NUM_SAMPLED: usize = 15;
/// Once a task has kept this many rows, further ones join the moments.
const MOST_KEPT: usize = 1 << 15;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FarRow {
    /// The coefficients that it bears on: those of one output in one state, or of one softmax.
    pub block: usize,
    /// `[1, regressors]`.
    pub terms: Vec<f64>,
    /// What the part needs to find the row's derivatives.
    pub targets: Vec<f64>,
}

impl FarRow {
    pub fn new(block: usize, x: Columns, [step, lane]: [usize; 2], targets: Vec<f64>) -> Self {
        let regressors = x.offsets.iter().map(|offset| x.values[offset + step].0[lane]);
        Self { block, terms: std::iter::once(1.0).chain(regressors).collect(), targets }
    }
}

fn median(values: &mut [f64]) -> Option<f64> {
    let middle = values.len().checked_sub(1)? / 2;
    Some(*values.select_nth_unstable_by(middle, f64::total_cmp).1)
}

/// The values beyond which a column's rows are far, if a sample of them varies at all.
fn fence(column: &[Lanes], sampled: &[[usize; 2]]) -> Option<[f64; 2]> {
    let (values, mut count) = (&mut [0.0; NUM_SAMPLED][..sampled.len()], 0);
    values.iter_mut().zip(sampled).for_each(|(value, &[t, lane])| *value = column[t].0[lane]);
    let centre = median(values)?;
    for index in 0..values.len() {
        values[count] = (values[index] - centre).abs();
        count += usize::from(values[count] > 0.0);
    }
    median(&mut values[..count]).map(|spread| [centre - FAR * spread, centre + FAR * spread])
}

/// The lanes of each step that are scored and far, if there are any. The ranges of `sums` widen to
/// the other scored ones.
pub fn far_lanes(
    design: &Design,
    frame: &Frame,
    scored: &[u8],
    sums: &mut Sums,
) -> Option<Vec<u8>> {
    if sums.ranges.is_empty() {
        return None;
    }
    let mut ranges = scratch::<[f64; 2]>(sums.ranges.len());
    ranges.fill(Sums::NO_RANGE);
    cover(&mut ranges, design, frame, scored);
    let (mut sampled, mut count) = ([[0; 2]; NUM_SAMPLED], 0);
    for index in 0..NUM_SAMPLED {
        let step = index * scored.len() / NUM_SAMPLED;
        if let Some(lane) =
            lanes_of(scored[step]).nth(index % scored[step].count_ones().max(1) as usize)
        {
            (sampled[count], count) = ([step, lane], count + 1);
        }
    }

    let mut far: Option<Vec<u8>> = None;
    let has_room = sums.far_rows.len() < MOST_KEPT;
    for (range, &offset) in ranges.iter().zip(&*design.offsets(frame, 0)).filter(|_| has_room) {
        let column = &frame.values[offset..];
        let Some([low, high]) = fence(column, &sampled[..count]) else { continue };
        if range[0] < low || range[1] > high {
            let far = far.get_or_insert_with(|| vec![0; scored.len() + STEP_TILE]);
            for ((far, values), &lanes) in far.iter_mut().zip(column).zip(scored) {
                let is_far = |&lane: &usize| !(low..=high).contains(&values.0[lane]);
                lanes_of(lanes).filter(is_far).for_each(|lane| *far |= 1 << lane);
            }
        }
    }
    match &far {
        None => sums.widen(&ranges),
        Some(far) => {
            let near: Vec<u8> = scored.iter().zip(far).map(|(lanes, far)| lanes & !far).collect();
            sums.cover(design, frame, &near);
        }
    }
    far
}
