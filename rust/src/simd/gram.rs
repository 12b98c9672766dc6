//! Sums of outer products over steps and lanes.

use super::*;

const TILE_ROWS: usize = 4;
const TILE_COLUMNS: usize = 3;
/// So many columns of a chunk stay in the second cache while all rows pass by.
const COLUMNS_IN_CACHE: usize = 54;

/// One row of `width` vectors for each step.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub values: &'a [Lanes],
    pub width: usize,
}

/// Adds `a[i] * b[j]` to entry `(i, j)` of `out`, which has this shape.
///
/// With `upper`, entries below the diagonal may be left out.
pub fn add_gram(
    a: Rows,
    b: Rows,
    [num_rows, num_columns]: [usize; 2],
    upper: bool,
    out: &mut [f64],
) {
    vectorized!(s => {
        for columns in chunks(num_columns, COLUMNS_IN_CACHE) {
            for rows in chunks(num_rows, TILE_ROWS) {
                let first = if upper { rows.start.max(columns.start) } else { columns.start };
                for j in (first..columns.end).step_by(TILE_COLUMNS) {
                    let out = &mut out[rows.start * num_columns + j..];
                    sized!(rows.len(), [1, 2, 3] else 4, R => sized!(columns.end - j, [1, 2] else 3, C => {
                        add_tile::<_, R, C>(s, a, b, [rows.start, j], out, num_columns)
                    }));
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
            let lanes = part * width..(part + 1) * width;
            for r in 0..R {
                let x = S::f64s::from_slice(s, &left[r].0[lanes.clone()]);
                for c in 0..C {
                    let y = S::f64s::from_slice(s, &right[c].0[lanes.clone()]);
                    sums[r][c] = x.mul_add(y, sums[r][c]);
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
