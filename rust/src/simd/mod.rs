//! The lane vector. Each lane holds a different stretch of data, so kernels read like scalar code.

mod dispatch;
mod gram;
pub mod math;
mod panels;
mod scratch;
pub mod special;
mod transpose;
pub mod trigonometry;

use bytemuck::{Pod, Zeroable};
pub use dispatch::{Level, level, levels, set_level};
pub(crate) use dispatch::{sized, vectorized};
pub use fearless_simd::prelude::*;
pub use gram::{Rows, add_gram, add_weighted_sums};
pub use panels::{Columns, Output, Panels, TILE_ROWS};
pub use scratch::{Scratch, scratch, zeroed};
pub use transpose::{from_lane, look_up, shifted, transposed, transposed_from};

pub const LANES: usize = 8;
pub const ALL_LANES: u8 = u8::MAX;
/// Kernels work on this many steps at once, so every buffer is padded to a multiple of it.
pub const STEP_TILE: usize = 4;
/// The most steps that a model's kernels see in one call.
pub const CHUNK: usize = 64;
/// The distance between scratch columns of one chunk. Odd, so that they spread over the cache.
pub const STRIDE: usize = CHUNK + 1;

/// A vector in registers.
pub type Vector<S> = fearless_simd::f64x8<S>;
pub type Mask<S> = fearless_simd::mask64x8<S>;

/// A vector in memory.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Lanes(pub [f64; LANES]);

impl Lanes {
    pub const ZERO: Self = Self([0.0; LANES]);

    #[inline(always)]
    pub fn load<S: Simd>(&self, s: S) -> Vector<S> {
        Vector::load_array_ref(s, &self.0)
    }

    /// As many lanes as one register holds.
    #[inline(always)]
    pub fn part<S: Simd>(&self, s: S, index: usize) -> S::f64s {
        S::f64s::from_slice(s, &self.0[index * S::f64s::LEN..][..S::f64s::LEN])
    }

    #[inline(always)]
    pub fn store_part<S: Simd>(&mut self, index: usize, value: S::f64s) {
        value.store_slice(&mut self.0[index * S::f64s::LEN..][..S::f64s::LEN]);
    }

    #[inline(always)]
    pub fn store<S: Simd>(&mut self, value: Vector<S>) {
        value.store_array(&mut self.0);
    }

    #[inline(always)]
    pub fn add<S: Simd>(&mut self, value: Vector<S>) {
        self.store(self.load(value.simd) + value);
    }

    /// Overwrites only the lanes in `mask`.
    #[inline(always)]
    pub fn store_where<S: Simd>(&mut self, mask: Mask<S>, value: Vector<S>) {
        self.store(mask.select(value, self.load(value.simd)));
    }

    #[inline(always)]
    pub fn sum(&self) -> f64 {
        let x = &self.0;
        ((x[0] + x[4]) + (x[2] + x[6])) + ((x[1] + x[5]) + (x[3] + x[7]))
    }
}

/// Whether one register holds a whole vector. There are then 32 of them, and tiles can be larger.
#[inline(always)]
pub fn is_wide<S: Simd>(_: S) -> bool {
    S::f64s::LEN == LANES
}

#[inline(always)]
pub fn splat<S: Simd>(s: S, value: f64) -> Vector<S> {
    Vector::splat(s, value)
}

#[inline(always)]
pub fn mask<S: Simd>(s: S, bits: u8) -> Mask<S> {
    Mask::from_bitmask(s, bits.into())
}

/// `value` in the lanes of `mask`, and zero in the others.
#[inline(always)]
pub fn only<S: Simd>(mask: Mask<S>, value: Vector<S>) -> Vector<S> {
    mask.select(value, splat(value.simd, 0.0))
}

/// The maximum that ignores a NaN in `candidate`, on every instruction set.
#[inline(always)]
pub fn raise<S: Simd>(floor: Vector<S>, candidate: Vector<S>) -> Vector<S> {
    if is_wide(floor.simd) {
        return floor.max_precise(candidate);
    }
    candidate.simd_gt(floor).select(candidate, floor)
}

/// The positions of the set bits.
#[inline(always)]
pub fn set_bits(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let position = (bits != 0).then_some(bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        position
    })
}

#[inline(always)]
pub fn lanes_of(bits: u8) -> impl Iterator<Item = usize> {
    set_bits(bits.into())
}

/// The first `len` items of a buffer that only ever grows. They hold stale values.
#[inline(always)]
pub fn sized_to<T: Zeroable + Clone>(buffer: &mut Vec<T>, len: usize) -> &mut [T] {
    if buffer.len() < len {
        buffer.resize(len, T::zeroed());
    }
    &mut buffer[..len]
}

/// `0..len` in consecutive ranges of at most `size`.
pub fn chunks(len: usize, size: usize) -> impl Iterator<Item = std::ops::Range<usize>> {
    (0..len).step_by(size).map(move |start| start..len.min(start + size))
}

/// The size of the next tile. Two of middling size are quicker than a full and a narrow one.
#[inline(always)]
pub fn even_tile(left: usize, most: usize) -> usize {
    if left <= most { left } else { most.min(left.div_ceil(2)) }
}

#[inline(always)]
pub fn gather<S: Simd>(s: S, value: impl Fn(usize) -> f64) -> Vector<S> {
    let lanes = [value(0), value(1), value(2), value(3), value(4), value(5), value(6), value(7)];
    Vector::load_array(s, lanes)
}

/// Asks for these vectors to be brought into the cache.
#[inline(always)]
pub fn prefetch<T: Pod>(cells: &[T]) {
    for line in bytemuck::cast_slice::<T, Lanes>(cells) {
        prefetch_at(line);
    }
}

#[inline(always)]
pub fn prefetch_at<T>(_address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address.cast());
    }
}
