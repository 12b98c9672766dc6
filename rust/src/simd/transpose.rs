//! Eight runs of eight values, turned from one run in each vector to one in each lane, or back.

use super::*;

/// Takes the vectors from `first` on, with zeros in place of those past the end.
#[inline(always)]
pub fn transposed_from<S: Simd>(s: S, vectors: &[Lanes], first: usize) -> [[f64; LANES]; LANES] {
    let mut rows = [[0.0; LANES]; LANES];
    for i in 0..LANES {
        rows[i] = vectors.get(first + i).unwrap_or(&Lanes::ZERO).0;
    }
    transposed(s, rows)
}

#[inline(always)]
pub fn transposed<S: Simd>(s: S, rows: [[f64; LANES]; LANES]) -> [[f64; LANES]; LANES] {
    // Square blocks of the registers' own width need the fewest shuffles.
    let (width, mut columns) = (S::f64s::LEN, [[0.0; LANES]; LANES]);
    for block in 0..(LANES / width).pow(2) {
        let (i, j) = (block / (LANES / width) * width, block % (LANES / width) * width);
        let mut vectors = [S::f64s::splat(s, 0.0); LANES];
        for r in 0..width {
            vectors[r] = S::f64s::from_slice(s, &rows[i + r][j..j + width]);
        }
        for _ in 0..width.ilog2() {
            let before = vectors;
            for r in 0..width / 2 {
                (vectors[2 * r], vectors[2 * r + 1]) = before[r].interleave(before[r + width / 2]);
            }
        }
        for r in 0..width {
            vectors[r].store_slice(&mut columns[j + r][i..i + width]);
        }
    }
    columns
}
