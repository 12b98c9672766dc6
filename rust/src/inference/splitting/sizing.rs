//! Whether and where to cut: for full lanes, busy threads and a workspace that stays in cache.

use super::probe::memory;
use super::underflow::BoundaryTolerance;
use crate::data::Data;
use crate::error::Result;
use crate::inference::trellis::Trellis;
use crate::inference::{Chain, Recursion};
use crate::simd::LANES;

/// A group's workspace is fastest below the first size, slow above the second, and may not pass
/// the third.
pub const CACHE_BYTES: usize = 1 << 19;
const SHARED_CACHE_BYTES: usize = 5 << 20;
const MAX_BYTES: usize = 40 << 20;
/// Larger messages outweigh the limits on a group.
const MESSAGE_BYTES: usize = 40 << 20;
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
/// A piece this long hides the cost of loading it, even where it does not stay in cache.
const AMPLE_PIECE: usize = 256;
/// The probe may take one part in so many of what cuts could save, since it may find nothing.
const PROBE_SHARE: usize = 6;
/// For 1, 2, 4, 8 and 16 groups: how many windows a piece must span to be worth its guesses.
const WINDOWS_IN_A_PIECE: [usize; 5] = [0, 1, 6, 16, 24];
/// Longer left-to-right sequences mostly need extended range, at twice the cost.
const LONGEST_BOUNDED: usize = 1000;
/// With more sequences than this, trying other lengths costs more than a spare group.
const MOST_FITTED: usize = 1024;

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

#[derive(Clone, Copy)]
pub struct Sizes {
    /// The longest segment allowed.
    pub max_len: usize,
    pub cutting: Cutting,
    /// The steps that repairs may take one after another, before the budget is better spent.
    pub most_repairs: usize,
}

/// How to run with segments in the lanes. None if that would cost more cycles than `budget`.
pub fn sizes(
    chain: &dyn Chain,
    data: &Data,
    recursion: Recursion,
    tolerance: BoundaryTolerance,
    budget: Option<usize>,
) -> Result<Option<Sizes>> {
    let (bytes, (_, longest)) = (Trellis::step_bytes(chain, data, recursion), data.longest());
    // What such a chain leaves behind soon fails the underflow bound, even if it seems to forget.
    let outruns_bound = budget.is_some()
        && longest > LONGEST_BOUNDED
        && chain.matrix().is_some_and(|matrix| !matrix.mixes() && matrix.is_left_to_right());
    let planes = if outruns_bound && !recursion.is_viterbi() { 2 } else { 1 };
    // `step_cost` errs on the high side, which suits the sizing of tasks.
    let step =
        |len: usize| planes * (step_cost(chain, recursion) * 3 / 5 + traffic_cost(bytes, len));
    // Two threads are assumed, since a plan must not depend on their number.
    let even_share = data.num_rows().div_ceil(2 * LANES);
    let budget = budget.unwrap_or(usize::MAX);
    let most_saved = budget.saturating_sub(even_share * step(longest.min(AMPLE_PIECE)));
    if most_saved == 0 {
        return Ok(None);
    }
    let most_probed = match chain.matrix() {
        Some(matrix) if matrix.mixes() => usize::MAX,
        _ if outruns_bound => 0,
        _ => most_saved / PROBE_SHARE / step_cost(chain, Recursion::Likelihood),
    };
    let (max_len, cutting) = cutting(chain, data, recursion, tolerance, longest, most_probed)?;
    let len = max_len.min(longest);
    let steps = match cutting {
        Cutting::Needless => even_share.max(len),
        Cutting::InRounds => 2 * len,
        Cutting::Guessed(window) if window <= len => even_share.max(len) * (len + window) / len,
        Cutting::Guessed(_) | Cutting::InOrder => even_share + longest,
    };
    let most_repairs = budget / step(len);
    Ok((steps <= most_repairs).then_some(Sizes { max_len, cutting, most_repairs }))
}

/// Roughly the cycles that a step waits for memory, in a workspace of `len` steps.
fn traffic_cost(step_bytes: usize, len: usize) -> usize {
    match step_bytes.saturating_mul(len) {
        ..=CACHE_BYTES => 0,
        total if total <= SHARED_CACHE_BYTES => step_bytes / 32,
        _ => step_bytes / 5,
    }
}

/// Pieces grow to keep all their messages small, until a group's workspace is as large.
fn least_piece(
    chain: &dyn Chain,
    recursion: Recursion,
    num_rows: usize,
    step_bytes: usize,
) -> usize {
    // A cut holds what was assumed and what was found.
    let width = chain.num_states() + recursion.backward_width(chain.num_states());
    let for_every_row = num_rows.saturating_mul(2 * width * size_of::<f64>());
    (for_every_row / MESSAGE_BYTES).min((for_every_row / step_bytes).isqrt()).max(LANES)
}

/// The longest segment allowed, and how to deal with the cuts that it makes.
fn cutting(
    chain: &dyn Chain,
    data: &Data,
    recursion: Recursion,
    tolerance: BoundaryTolerance,
    longest_len: usize,
    most_probed: usize,
) -> Result<(usize, Cutting)> {
    let (bytes, num_rows) = (Trellis::step_bytes(chain, data, recursion), data.num_rows());
    let least = least_piece(chain, recursion, num_rows, bytes);
    let cached = (CACHE_BYTES / bytes).max(AMPLE_PIECE).max(least);
    let limit = (MAX_BYTES / bytes).min(MAX_GROUP_COST / step_cost(chain, recursion)).max(least);
    let even_share = |groups: usize| num_rows.div_ceil(groups * LANES);
    let lens = || (0..data.ends.len()).map(|sequence| data.rows_of(sequence).len());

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
    let Some(memory) = memory(chain, data, recursion, tolerance, most_probed)? else {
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
    while groups > 1 && even_share(groups) < window * WINDOWS_IN_A_PIECE[groups.ilog2() as usize] {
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
    let len = lengths
        .take(if data.ends.len() <= MOST_FITTED { 8 } else { 0 })
        .find(fits)
        .unwrap_or(shortest);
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
