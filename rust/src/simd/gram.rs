//! Sums of outer products over steps and lanes.

use super::*;

const TILE_ROWS: usize = 4;
/// So many columns of a chunk stay in the second cache while all rows pass by.
const COLUMNS_IN_CACHE: usize = 54;

/// One row of `width` vectors for each step.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub values: &'a [Lanes],
    pub width: usize,
}

/// Adds `a[i] * b[j]` to entry `(i, j)` of the square `out`.
pub fn add_gram(a: Rows, b: Rows, size: usize, out: &mut [f64]) {
    vectorized!(|s| {
        for columns in chunks(size, COLUMNS_IN_CACHE) {
            for rows in chunks(size, TILE_ROWS) {
                let (i, mut j, most) = (rows.start, columns.start, if is_wide(s) { 6 } else { 3 });
                while j < columns.end {
                    let count = even_tile(columns.end - j, most);
                    sized!(rows.len(), [1, 2, 3], 4, |R| sized!(count, [1, 2, 3, 4, 5], 6, |C| {
                        if C <= most {
                            add_tile::<_, R, C>(s, a, b, [i, j], &mut out[i * size + j..], size)
                        }
                    }));
                    j += count;
                }
            }
        }
    });
}

/// Lanes are summed anyway, so accumulators have the registers' own width and tiles can be larger.
#[inline(always)]
fn add_tile<S: Simd, const R: usize, const C: usize>(
    s: S,
    a: Rows,
    b: Rows,
    [i, j]: [usize; 2],
    out: &mut [f64],
    out_stride: usize,
) {
    let width = S::f64s::LEN;
    let mut sums = [[S::f64s::splat(s, 0.0); C]; R];
    let (mut rest_a, mut rest_b) = (a.values, b.values);
    while let (Some((row_a, next_a)), Some((row_b, next_b))) =
        (rest_a.split_at_checked(a.width), rest_b.split_at_checked(b.width))
    {
        (rest_a, rest_b) = (next_a, next_b);
        let (left, right) = (&row_a[i..i + R], &row_b[j..j + C]);
        for part in 0..LANES / width {
            for r in 0..R {
                let x = left[r].part(s, part);
                for c in 0..C {
                    sums[r][c] = x.mul_add(right[c].part(s, part), sums[r][c]);
                }
            }
        }
    }
    for r in 0..R {
        let out = &mut out[r * out_stride..][..C];
        for c in 0..C {
            out[c] += sums[r][c].reduce_sum();
        }
    }
}

/// Adds the sum of `weights[i] * columns[j]` to entry `(i, j)` of `out`.
pub fn add_weighted_sums(weights: Rows, columns: Columns, out: &mut [f64]) {
    let (len, size) = (weights.values.len() / weights.width, columns.offsets.len());
    vectorized!(|s| for own in chunks(size, TILE_ROWS) {
        // A narrow last tile repeats its last column.
        let mut values = [columns.get(own.end - 1, len); TILE_ROWS];
        own.clone().zip(&mut values).for_each(|(j, values)| *values = columns.get(j, len));
        let (mut i, most) = (0, if is_wide(s) { 6 } else { 1 });
        while i < weights.width {
            let count = even_tile(weights.width - i, most);
            sized!(count, [1, 2, 3, 4, 5], 6, |C| if C <= most {
                let mut sums = [[splat(s, 0.0); TILE_ROWS]; C];
                for t in 0..len {
                    let row = &weights.values[t * weights.width + i..][..C];
                    for r in 0..TILE_ROWS {
                        let value = values[r][t].load(s);
                        for c in 0..C {
                            sums[c][r] = value.mul_add(row[c].load(s), sums[c][r]);
                        }
                    }
                }
                for c in 0..C {
                    let out = &mut out[(i + c) * size..][own.clone()];
                    for r in 0..TILE_ROWS {
                        if let Some(out) = out.get_mut(r) {
                            *out += sums[c][r].reduce_sum();
                        }
                    }
                }
            });
            i += count;
        }
    });
}
