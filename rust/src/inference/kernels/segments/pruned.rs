//! A product that takes the lanes one at a time, with states in vectors, and skips unlikely origins.
//!
//! That pays where the data picks out a few of many states, or where most lanes are empty.

use crate::inference::matrix::{ByRows, Direction, Matrix};
use crate::inference::semiring::{Form, Semiring};
use crate::simd::*;

/// Smaller matrices gain too little from skipping states.
pub const LEAST_PRUNED: usize = 20;

/// A weight and, as the bits of an integer, the start of its row.
pub type Term = [f64; 2];

#[inline(always)]
pub fn term(weight: f64, start: usize) -> Term {
    [weight, f64::from_bits(start as u64)]
}

/// Returns false, having done nothing, where a full product is quicker.
///
/// It fetches the `upcoming` rows as it goes.
#[inline(always)]
pub fn try_product<S: Simd, W: Semiring<S>>(
    s: S,
    matrix: &Matrix,
    direction: Direction,
    live: u8,
    from: &[W::Cell],
    to: &mut [W::Cell],
    upcoming: &[*const W::Cell],
) -> bool {
    let size = from.len();
    let mut likely = zeroed::<u8>(size.next_multiple_of(64));
    let count = find_likely::<S, W>(s, matrix, live, from, &mut likely);
    // Roughly in cycles. Max-plus has no fused instruction.
    let registers = LANES / S::f64s::LEN;
    let by_lanes = 110 * live.count_ones() as usize + 8 * size + count * (6 + registers * size / 5);
    if by_lanes > registers * size * size * if W::FORM == Form::MaxPlus { 10 } else { 6 } / 10 {
        return false;
    }

    let ByRows { width, rows } = matrix.by_rows(W::FORM, direction);
    let (mut terms, mut results) = (scratch::<Term>(size), scratch::<Lanes>(LANES * width));
    let (terms, results, mut fetched) = (&mut *terms, &mut *results, 0);
    for lane in lanes_of(live) {
        let mut len = 0;
        for (word, likely) in likely.as_chunks::<64>().0.iter().enumerate() {
            let mut origins = bits_at(lane, likely);
            while origins != 0 {
                let origin = 64 * word + origins.trailing_zeros() as usize;
                terms[len] = term(W::lane(&from[origin], lane)[0], origin * width);
                (origins, len) = (origins & (origins - 1), len + 1);
            }
        }
        let (mut at, out) = (0, &mut results[lane * width..][..*width]);
        out.fill(Lanes(W::zero(s).raw().to_array()));
        while at < *width {
            let most = (width - at).min(if is_wide(s) { 8 } else { 4 });
            at += sized!(1 << most.ilog2(), [1, 2, 4], 8, |N| {
                for row in upcoming {
                    (fetched..fetched + N).for_each(|state| prefetch_at(row.wrapping_add(state)));
                }
                fetched += N;
                sum_rows::<S, W, N>(s, &terms[..len], &rows[at..], &mut out[at..]);
                N
            });
        }
    }
    for (part, (to, from)) in to.chunks_mut(LANES).zip(from.chunks(LANES)).enumerate() {
        let mut by_lane = [[0.0; LANES]; LANES];
        for lane in 0..LANES {
            by_lane[lane] = results[lane * width + part].0;
        }
        let by_state = transposed(s, by_lane);
        for state in 0..LANES {
            if let (Some(to), Some(from)) = (to.get_mut(state), from.get(state)) {
                let sum = W::from_raw(Vector::load_array(s, by_state[state]));
                W::select(mask(s, live), sum, W::load(s, from)).store(to);
            }
        }
    }
    true
}

/// Notes the lanes in which each origin can change a result, and counts them all.
#[inline(always)]
fn find_likely<S: Simd, W: Semiring<S>>(
    s: S,
    matrix: &Matrix,
    live: u8,
    from: &[W::Cell],
    likely: &mut [u8],
) -> usize {
    let mut top = W::zero(s).raw();
    for cell in from {
        top = top.max(W::load(s, cell).raw());
    }
    let share = W::constant(s, [matrix.negligible_share(W::FORM), 0.0]);
    let (limit, mut count) = (W::from_raw(top).times(share).raw(), 0);
    for (lanes, cell) in likely.iter_mut().zip(from) {
        *lanes = W::load(s, cell).raw().simd_gt(limit).to_bitmask() as u8 & live;
        count += lanes.count_ones() as usize;
    }
    count
}

/// That bit of each byte, packed into a word.
#[inline(always)]
fn bits_at(bit: usize, bytes: &[u8; 64]) -> u64 {
    let mut packed = 0;
    for (index, eight) in bytes.as_chunks::<8>().0.iter().enumerate() {
        let spread = u64::from_le_bytes(*eight) >> bit & 0x0101_0101_0101_0101;
        packed |= spread.wrapping_mul(0x0102_0408_1020_4080) >> 56 << (8 * index);
    }
    packed
}

/// Adds the first `N` vectors of the terms' rows to `out`.
#[inline(always)]
pub fn sum_rows<S: Simd, W: Semiring<S>, const N: usize>(
    s: S,
    terms: &[Term],
    rows: &[Lanes],
    out: &mut [Lanes],
) {
    let (mut sums, out) = ([W::zero(s); N], &mut out[..N]);
    for i in 0..N {
        sums[i] = W::from_raw(out[i].load(s));
    }
    for &[weight, start] in terms {
        let row = &rows[start.to_bits() as usize..][..N];
        for i in 0..N {
            sums[i] =
                W::from_raw(row[i].load(s)).times_plus(W::constant(s, [weight, 0.0]), sums[i]);
        }
    }
    for i in 0..N {
        out[i].store(sums[i].raw());
    }
}
