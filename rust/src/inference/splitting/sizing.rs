//! Whether and where to cut: for full lanes, busy threads and a workspace that stays in cache.

use super::cuts::forward_agreement;
use super::underflow::BoundaryTolerance;
use crate::data::{Data, Segment};
use crate::error::Result;
use crate::inference::trellis::Trellis;
use crate::inference::{Chain, Recursion};
use crate::parallel;
use crate::simd::{LANES, Lanes, STEP_TILE};

/// A group's workspace is fastest below the first size, slow above the second, and may not pass
/// the third.
pub const CACHE_BYTES: usize = 1 << 19;
const SHARED_CACHE_BYTES: usize = 5 << 20;
const MAX_BYTES: usize = 40 << 20;
/// In cycles. It bounds the wait for an interrupt.
const MAX_GROUP_COST: usize = 200_000_000;
/// Shorter pieces would spend their time on their messages.
const SHORTEST_PIECE: usize = 24;
/// Up to this many rows, repeating one group costs less than finding out how fast it forgets.
const MOST_IN_ROUNDS: usize = 2500;
/// Beside full lanes, a shorter sequence is not worth cutting.
const NEVER_CUT: usize = 320;
/// Enough groups to keep the threads evenly busy.
const WANTED_GROUPS: usize = 16;
const SHORTEST_PROBE: usize = 8;
const LONGEST_PROBE: usize = 4096;

/// How the messages at the cuts are found.
#[derive(Clone, Copy)]
pub enum Cutting {
    Needless,
    /// All segments fit in one group, which runs until its pieces agree.
    InRounds,
    /// From this many rows on either side, and then checked.
    Guessed(usize),
    /// Piece after piece, since the chain does not forget.
    InOrder,
}

/// Roughly the cycles for one step of a group.
pub fn step_cost(chain: &dyn Chain, recursion: Recursion) -> usize {
    let size = chain.num_states();
    let transitions = chain.matrix().map_or(30 * size * size, |matrix| matrix.values.len());
    let forward = chain.density_cost() + transitions + 30 * size + 30;
    match recursion {
        Recursion::Likelihood => forward,
        Recursion::Filter | Recursion::Smooth => 2 * forward + transitions,
        Recursion::Paths(paths) => forward + paths.count * (10 * size + 40),
    }
}

/// The longest segment allowed, and how to deal with the cuts that it makes.
pub fn cutting(
    chain: &dyn Chain,
    data: &Data,
    recursion: Recursion,
    tolerance: BoundaryTolerance,
) -> Result<(usize, Cutting)> {
    let (bytes, num_rows) = (Trellis::step_bytes(chain, data, recursion), data.num_rows());
    let cached = (CACHE_BYTES / bytes).max(256);
    let limit = (MAX_BYTES / bytes).min(MAX_GROUP_COST / step_cost(chain, recursion)).max(8);
    let even_share = |groups: usize| num_rows.div_ceil(groups * LANES);
    let lens = || (0..data.ends.len()).map(|sequence| data.rows_of(sequence).len());
    let (longest, longest_len) = lens().enumerate().max_by_key(|&(_, len)| len).unwrap_or_default();

    if num_rows <= MOST_IN_ROUNDS && data.ends.len() <= LANES / 4 {
        let spare_lanes = LANES + 1 - data.ends.len();
        let len = num_rows.div_ceil(spare_lanes).max(SHORTEST_PIECE);
        if 2 * len < longest_len && len <= limit {
            return Ok((len, Cutting::InRounds));
        }
    }
    if longest_len <= even_share(WANTED_GROUPS).min(4 * cached).max(NEVER_CUT).min(limit) {
        return Ok((longest_len, Cutting::Needless));
    }
    let Some(memory) = memory(chain, data, recursion, tolerance, longest)? else {
        return Ok(if longest_len <= limit {
            (limit, Cutting::Needless)
        } else {
            // Once the messages are known, short pieces fill all lanes for the pass that counts.
            (cached.min(even_share(2).max(SHORTEST_PIECE)).min(limit), Cutting::InOrder)
        });
    };
    // Other places will be slower to forget than the few that were tried.
    let window = memory + memory / 2 + 16;
    // A second group puts a second thread to work. More must leave the guesses a small share.
    let mut groups = WANTED_GROUPS;
    while groups > 1 && even_share(groups) < window * [0, 1, 6, 16, 24][groups.ilog2() as usize] {
        groups /= 2;
    }
    let worth_guessing = (SHARED_CACHE_BYTES / bytes)
        .clamp(5 * window, 16 * window)
        .max((4 * CACHE_BYTES / bytes).min(32 * window));
    // Whole multiples of the wanted groups keep the last group full and the threads level.
    let rounds = even_share(groups).div_ceil(cached.max(worth_guessing).min(limit));
    let shortest = even_share(groups * rounds).max(window).min(limit);
    // Each sequence rounds its pieces up, so a little more length may save a whole group.
    let fits = |&len: &usize| {
        lens().map(|own| own.div_ceil(len)).sum::<usize>() <= groups * rounds * LANES
    };
    let lengths = (0..8).map(|extra| (shortest + shortest * extra / 16).min(limit));
    let len =
        lengths.take(if data.ends.len() <= 1024 { 8 } else { 0 }).find(fits).unwrap_or(shortest);
    // Two groups of whole sequences may be as quick, and need no guesses.
    if groups <= 2
        && data.ends.len() > LANES
        && longest_len <= limit.min(3 * rounds * (len + window) / 2)
    {
        return Ok((limit, Cutting::Needless));
    }
    // Long pieces can afford a wider margin, and have more to lose from a bad guess.
    Ok((len, Cutting::Guessed((window + (len / 32).min(48)).min(4 * memory))))
}

/// About how many steps the filter takes to forget its start, if it does so soon enough to help.
fn memory(
    chain: &dyn Chain,
    data: &Data,
    recursion: Recursion,
    tolerance: BoundaryTolerance,
    sequence: usize,
) -> Result<Option<usize>> {
    const PLACES: usize = LANES / 2;
    let (len, size, agree) =
        (data.rows_of(sequence).len(), chain.num_states(), forward_agreement(tolerance));
    let recursion = if recursion.is_viterbi() { recursion } else { Recursion::Likelihood };
    let (mut done, mut distributions) = (0_usize, vec![Lanes::ZERO; size]);
    // Each place is left with two different distributions, in neighbouring lanes.
    for (state, logs) in distributions.iter_mut().enumerate() {
        (0..PLACES).for_each(|place| {
            logs.0[2 * place] = -3.0 * (state % 3) as f64 - state as f64 / size as f64
        });
    }
    loop {
        let reached = done + (done / 4).next_multiple_of(STEP_TILE).max(SHORTEST_PROBE);
        if reached > LONGEST_PROBE.min(len / (2 * PLACES)) {
            return Ok(None);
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
            trellis
                .filter(chain, data, recursion, tolerance)
                .map(|_| distributions.copy_from_slice(&trellis.leaving[..size]))
        })?;
        if distributions.iter().all(|logs| logs.0.chunks(2).all(|pair| agree(pair[0], pair[1]))) {
            return Ok(Some(reached));
        }
        parallel::checkpoint()?;
        done = reached;
    }
}
