//! A scalar matrix packed for register-tiled products with lanes.

use super::*;

/// Six rows of accumulators fill twelve of AVX2's sixteen registers.
pub const TILE_ROWS: usize = 6;

/// Columns of lanes, one entry for each step, that lie in one buffer.
#[derive(Clone, Copy)]
pub struct Columns<'a> {
    pub values: &'a [Lanes],
    pub offsets: &'a [usize],
}

impl<'a> Columns<'a> {
    #[inline(always)]
    pub fn get(&self, column: usize, len: usize) -> &'a [Lanes] {
        &self.values[self.offsets[column]..][..len]
    }

    pub fn split_at(self, column: usize) -> (Self, Self) {
        let (left, right) = self.offsets.split_at(column);
        (Self { offsets: left, ..self }, Self { offsets: right, ..self })
    }
}

/// What `Panels::apply` does with `bias + matrix * columns`.
#[derive(Clone, Copy)]
pub enum Output<'a> {
    /// Stores row `r` from `r * STRIDE` on.
    Values,
    /// Likewise, but subtracted from these columns.
    Residuals(Columns<'a>),
    /// Scales each residual, and stores `line[0]` times their sum of squares, plus `line[1]`.
    Squares { targets: Columns<'a>, scales: &'a [f64], line: [f64; 2] },
}

#[derive(Clone)]
pub struct Panels {
    num_columns: usize,
    tile_rows: Vec<usize>,
    /// Tile after tile, each by columns.
    entries: Vec<f64>,
}

impl Panels {
    pub fn new(
        [num_rows, num_columns]: [usize; 2],
        max_tile_rows: usize,
        entry: impl Fn(usize, usize) -> f64,
    ) -> Self {
        let num_tiles = num_rows.div_ceil(max_tile_rows);
        let mut entries = Vec::with_capacity(num_rows * num_columns);
        let pack = |index| {
            let rows = index * num_rows / num_tiles..(index + 1) * num_rows / num_tiles;
            for column in 0..num_columns {
                entries.extend(rows.clone().map(|row| entry(row, column)));
            }
            rows.len()
        };
        Self { num_columns, tile_rows: (0..num_tiles).map(pack).collect(), entries }
    }

    /// Each tile's first row, number of rows, and entries.
    #[inline(always)]
    pub fn tiles(&self) -> impl Iterator<Item = (usize, usize, &[f64])> {
        self.tile_rows.iter().scan(0, |next, &rows| {
            let first = std::mem::replace(next, *next + rows);
            Some((first, rows, &self.entries[first * self.num_columns..*next * self.num_columns]))
        })
    }

    /// Forms `bias + matrix * columns` for `len` steps, rounded up to `STEP_TILE`.
    pub fn apply(&self, bias: &[f64], x: Columns, len: usize, output: Output, out: &mut [Lanes]) {
        vectorized!(|s| {
            for (first, rows, entries) in self.tiles() {
                let job = TileJob { first, entries, bias, x, len, output };
                job.run_sized(s, rows, out);
            }
        });
    }
}

struct TileJob<'a> {
    first: usize,
    entries: &'a [f64],
    bias: &'a [f64],
    x: Columns<'a>,
    len: usize,
    output: Output<'a>,
}

impl TileJob<'_> {
    /// Takes as many steps at once as the registers hold, to keep enough products in flight.
    #[inline(always)]
    fn run_sized<S: Simd>(&self, s: S, rows: usize, out: &mut [Lanes]) {
        if is_wide(s) {
            return sized!(rows, [1, 2, 3, 4, 5], 6, |R| self.run::<S, R, 4>(s, out));
        }
        match rows {
            1 => self.run::<S, 1, 4>(s, out),
            2 | 3 => sized!(rows, [2], 3, |R| self.run::<S, R, 2>(s, out)),
            _ => sized!(rows, [4, 5], 6, |R| self.run::<S, R, 1>(s, out)),
        }
    }

    #[inline(always)]
    fn run<S: Simd, const R: usize, const T: usize>(&self, s: S, out: &mut [Lanes]) {
        let (first, len) = (self.first, self.len.next_multiple_of(STEP_TILE));
        let mut columns: [&[[Lanes; T]]; R] = [&[]; R];
        if let Output::Residuals(targets) | Output::Squares { targets, .. } = self.output {
            for r in 0..R {
                columns[r] = targets.get(first + r, len).as_chunks().0;
            }
        }
        let Output::Squares { scales, line, .. } = self.output else {
            let out = &mut out[first * STRIDE..][..(R - 1) * STRIDE + len];
            for tile in 0..len / T {
                let sums = self.sums::<S, R, T>(s, tile * T);
                for r in 0..R {
                    let out = &mut out[r * STRIDE + tile * T..][..T];
                    if let Some(targets) = columns[r].get(tile) {
                        for step in 0..T {
                            out[step].store(targets[step].load(s) - sums[r][step]);
                        }
                    } else {
                        for step in 0..T {
                            out[step].store(sums[r][step]);
                        }
                    }
                }
            }
            return;
        };
        let scales = &scales[first..][..R];
        for (tile, out) in out[..len].as_chunks_mut::<T>().0.iter_mut().enumerate() {
            let sums = self.sums::<S, R, T>(s, tile * T);
            let mut totals = [splat(s, 0.0); T];
            for r in 0..R {
                let targets = &columns[r][tile];
                for step in 0..T {
                    let z = (targets[step].load(s) - sums[r][step]) * scales[r];
                    totals[step] = z.mul_add(z, totals[step]);
                }
            }
            for step in 0..T {
                let before = if first == 0 { splat(s, line[1]) } else { out[step].load(s) };
                out[step].store(totals[step].mul_add(line[0], before));
            }
        }
    }

    #[inline(always)]
    fn sums<S: Simd, const R: usize, const T: usize>(&self, s: S, t: usize) -> [[Vector<S>; T]; R] {
        let (mut sums, bias) = ([[splat(s, 0.0); T]; R], &self.bias[self.first..][..R]);
        for r in 0..R {
            sums[r] = [splat(s, bias[r]); T];
        }
        let values = &self.x.values[t..];
        for (entries, &offset) in self.entries.as_chunks::<R>().0.iter().zip(self.x.offsets) {
            let column = &values[offset..offset + T];
            for step in 0..T {
                let value = column[step].load(s);
                for r in 0..R {
                    sums[r][step] = value.mul_add(entries[r], sums[r][step]);
                }
            }
        }
        sums
    }
}
