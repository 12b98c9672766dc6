//! How fast a filter forgets its start, measured on the data.

use super::cuts::forward_agreement;
use super::underflow::BoundaryTolerance;
use crate::data::{Data, Segment};
use crate::error::Result;
use crate::inference::trellis::Trellis;
use crate::inference::{Chain, Recursion};
use crate::parallel;
use crate::simd::{LANES, Lanes, STEP_TILE};

/// Each place takes two lanes, which start from different distributions.
const PLACES: usize = LANES / 2;
/// The steps between two comparisons, at least.
const SHORTEST_STRETCH: usize = 8;
/// Guesses from more rows than this cost more than they save.
const LONGEST_PROBE: usize = 4096;
/// A place that takes this many times longer than half of them is in an odd stretch, such as a
/// gap. Repairs deal with those.
const PATIENCE: usize = 4;

/// About how many steps the filter takes to forget its start, unless that is over `most_steps`.
pub fn memory(
    chain: &dyn Chain,
    data: &Data,
    recursion: Recursion,
    tolerance: BoundaryTolerance,
    most_steps: usize,
) -> Result<Option<usize>> {
    let ((sequence, len), size) = (data.longest(), chain.num_states());
    let agree = forward_agreement(tolerance);
    let recursion = if recursion.is_viterbi() { recursion } else { Recursion::Likelihood };
    // One lane is uniform. In the other, neighbouring states differ much, and no two are alike.
    let mut distributions = vec![Lanes::ZERO; size];
    for (state, logs) in distributions.iter_mut().enumerate() {
        let log = -3.0 * (state % 3) as f64 - state as f64 / size as f64;
        (0..PLACES).for_each(|place| logs.0[2 * place] = log);
    }
    let mut most_steps = most_steps.min(LONGEST_PROBE).min(len / (2 * PLACES));
    let (mut done, mut num_forgotten, mut memory) = (0_usize, 0, None);
    while num_forgotten < PLACES {
        let reached = done + (done / 4).next_multiple_of(STEP_TILE).max(SHORTEST_STRETCH);
        if reached > most_steps {
            break;
        }
        let group: [Segment; LANES] = std::array::from_fn(|lane| {
            let first = (lane | 1) * len / LANES;
            Segment {
                cut_after: Some(0),
                ..Segment::new(data, sequence, first + done..first + reached)
            }
        });
        Trellis::with(|trellis| {
            trellis.load(chain, data, &group)?;
            trellis.entering[..size].copy_from_slice(&distributions);
            let outcome = trellis.filter(chain, data, recursion, tolerance);
            outcome.map(|_| distributions.copy_from_slice(&trellis.leaving[..size]))
        })?;
        let has_forgotten = |place: &usize| {
            distributions.iter().all(|logs| agree(logs.0[2 * place], logs.0[2 * place + 1]))
        };
        let count = (0..PLACES).filter(has_forgotten).count();
        if count > num_forgotten && count >= PLACES / 2 {
            (num_forgotten, memory) = (count, Some(reached));
            most_steps = most_steps.min(PATIENCE * reached);
        }
        parallel::checkpoint()?;
        done = reached;
    }
    Ok(memory)
}
