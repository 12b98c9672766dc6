//! Gaussians and quadratics in a few cells, with a state in each lane.
//!
//! Each is a lower triangle with one more row than it has cells. A Gaussian has its covariance, and
//! then its mean. The quadratic `u'Gu + 2h'u + c` has `G`, and then `h` and `c`.

pub use crate::emissions::packed;
use crate::emissions::sweep;
use crate::simd::*;

/// A conditional variance or precision below this share of the plain one is rounding error.
pub const ROUNDING: f64 = 1e-14;
/// Every pivot has a reciprocal.
pub const TINY: f64 = 1e-300;

/// The number of entries for `size` cells.
#[inline(always)]
pub fn triangle(size: usize) -> usize {
    packed(size + 1, 0)
}

/// Entry `(i, j)` of the symmetric matrix, in either order.
#[inline(always)]
pub fn symmetric(i: usize, j: usize) -> usize {
    packed(i.max(j), i.min(j))
}

/// Turns a Gaussian, with 0 in its corner, into the quadratic in its exponent. Or turns a quadratic
/// into its Gaussian, with minus its least value in the corner.
///
/// `room` needs two vectors for each row. It gets the pivots, whose product is the determinant.
pub fn invert(matrix: &mut [Lanes], size: usize, room: &mut [Lanes]) {
    vectorized!(|s| sized!(size + 1, [1, 2, 3, 4, 5, 6, 7, 8, 9, 10], 0, |ROWS| {
        let size = ROWS.checked_sub(1).unwrap_or(size);
        let (matrix, (pivots, column)) = (&mut matrix[..triangle(size)], room.split_at_mut(size));
        for (i, least) in pivots.iter_mut().enumerate() {
            least.store((matrix[packed(i, i)].load(s) * ROUNDING).max(TINY));
        }
        if ROWS != 0 {
            sweep_small::<_, ROWS>(s, matrix, pivots);
        } else {
            sweep(s, matrix, pivots, &mut column[..=size]);
        }
        for entry in matrix {
            entry.store(-entry.load(s));
        }
    }))
}

/// The row and the column of each entry of a triangle of up to 10 rows.
const PLACES: [[usize; 2]; 55] = {
    let (mut places, mut entry) = ([[0; 2]; 55], 1);
    while entry < places.len() {
        let [i, j] = places[entry - 1];
        places[entry] = if j == i { [i + 1, 0] } else { [i, j + 1] };
        entry += 1;
    }
    places
};

/// `sweep` with each pivot's work unrolled. Its loops over short rows would cost more than their sums.
#[inline(always)]
fn sweep_small<S: Simd, const ROWS: usize>(s: S, matrix: &mut [Lanes], pivots: &mut [Lanes]) {
    let matrix = &mut matrix[..packed(ROWS, 0)];
    for (p, least) in pivots.iter_mut().enumerate() {
        let pivot = matrix[packed(p, p)].load(s).max(least.load(s));
        let inverse = splat(s, 1.0) / pivot;
        least.store(pivot);
        let (mut column, mut scaled) = ([pivot; ROWS], [pivot; ROWS]);
        for i in 0..ROWS {
            column[i] = matrix[symmetric(i, p)].load(s);
            scaled[i] = column[i] * inverse;
        }
        for entry in 0..packed(ROWS, 0) {
            let [i, j] = PLACES[entry];
            matrix[entry].store((-scaled[i]).mul_add(column[j], matrix[entry].load(s)));
        }
        for i in 0..ROWS {
            matrix[symmetric(i, p)].store(scaled[i]);
        }
        matrix[packed(p, p)].store(-inverse);
    }
}

/// Adds `factor` times `other` to `row`.
#[inline(always)]
pub fn add_scaled<S: Simd>(row: &mut [Lanes], factor: Vector<S>, other: &[Lanes]) {
    for (entry, other) in row.iter_mut().zip(other) {
        entry.store(factor.mul_add(other.load(factor.simd), entry.load(factor.simd)));
    }
}

/// Minimises a quadratic over cell `p`, the last that is left, unless its pivot is below `least`.
/// Row `p` stays as it is, and so gives that cell's distribution given the earlier ones.
#[inline(always)]
pub fn eliminate<S: Simd>(matrix: &mut [Lanes], size: usize, p: usize, least: Vector<S>) {
    let s = least.simd;
    let (earlier, rest) = matrix.split_at_mut(packed(p, 0));
    let (own, vector) = rest.split_at_mut(packed(size, 0) - packed(p, 0));
    let pivot = own[p].load(s);
    let inverse = only(pivot.simd_gt(least), splat(s, -1.0) / pivot);
    for i in 0..p {
        add_scaled(&mut earlier[packed(i, 0)..][..=i], own[i].load(s) * inverse, own);
    }
    let factor = vector[p].load(s) * inverse;
    add_scaled(&mut vector[..p], factor, own);
}

/// A block's numbers for one state each, as plain ones.
#[inline(always)]
pub fn flat(blocks: &[Lanes]) -> &[f64] {
    bytemuck::cast_slice(blocks)
}

#[inline(always)]
pub fn flat_mut(blocks: &mut [Lanes]) -> &mut [f64] {
    bytemuck::cast_slice_mut(blocks)
}

/// A triangle for each block of states.
#[derive(Clone, Default)]
pub struct Triangles {
    /// The number of cells.
    pub size: usize,
    entries: Vec<Lanes>,
}

impl Triangles {
    /// The entries are then stale.
    #[inline(always)]
    pub fn resize(&mut self, num_blocks: usize, size: usize) {
        self.size = size;
        sized_to(&mut self.entries, num_blocks * triangle(size));
    }

    #[inline(always)]
    pub fn block(&self, block: usize) -> &[Lanes] {
        &self.entries[block * triangle(self.size)..][..triangle(self.size)]
    }

    #[inline(always)]
    pub fn block_mut(&mut self, block: usize) -> &mut [Lanes] {
        &mut self.entries[block * triangle(self.size)..][..triangle(self.size)]
    }

    #[inline(always)]
    pub fn entries(&self) -> &[Lanes] {
        &self.entries
    }

    #[inline(always)]
    pub fn get(&self, state: usize, i: usize, j: usize) -> f64 {
        self.block(state / LANES)[symmetric(i, j)].0[state % LANES]
    }

    #[inline(always)]
    pub fn mean(&self, state: usize, cell: usize) -> f64 {
        self.get(state, self.size, cell)
    }

    /// Sets one state's Gaussian. `entry` takes the row, then the column.
    pub fn set(&mut self, state: usize, entry: impl Fn(usize, usize) -> f64) {
        for i in 0..=self.size {
            for j in 0..=i {
                self.block_mut(state / LANES)[packed(i, j)].0[state % LANES] = entry(i, j);
            }
        }
    }
}
