//! A scalar matrix packed for register-tiled products with lanes.

use super::*;

/// Six rows of accumulators fill twelve of AVX2's sixteen registers.
const MAX_TILE_ROWS: usize = 6;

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
    /// Stores the first number times the sum of squares over the rows, plus the second.
    Squares([f64; 2]),
}

#[derive(Clone, Copy)]
struct Tile {
    rows: usize,
    len: usize,
}

#[derive(Clone)]
pub struct Panels {
    tiles: Vec<Tile>,
    /// Tile after tile, each by columns.
    entries: Vec<f64>,
}

impl Panels {
    /// `row_len(r)` counts the leading columns that row `r` reads, and must not fall with `r`.
    pub fn new(
        num_rows: usize,
        row_len: impl Fn(usize) -> usize,
        entry: impl Fn(usize, usize) -> f64,
    ) -> Self {
        // Short tiles follow a triangle more closely.
        let is_triangular = row_len(0) < row_len(num_rows - 1);
        let num_tiles =
            num_rows.div_ceil(if is_triangular { MAX_TILE_ROWS / 2 } else { MAX_TILE_ROWS });
        let mut entries = Vec::with_capacity(num_rows * row_len(num_rows - 1));
        let pack = |index| {
            let rows = index * num_rows / num_tiles..(index + 1) * num_rows / num_tiles;
            let columns = row_len(rows.end - 1);
            for column in 0..columns {
                entries.extend(rows.clone().map(|row| entry(row, column)));
            }
            Tile { rows: rows.len(), len: rows.len() * columns }
        };
        Self { tiles: (0..num_tiles).map(pack).collect(), entries }
    }

    /// Each tile's first row, number of rows, and entries.
    #[inline(always)]
    pub fn tiles(&self) -> impl Iterator<Item = (usize, usize, &[f64])> {
        self.tiles.iter().scan((0, 0), |(row, at), tile| {
            (*row, *at) = (*row + tile.rows, *at + tile.len);
            Some((*row - tile.rows, tile.rows, &self.entries[*at - tile.len..*at]))
        })
    }

    /// The entries by columns, if there is only one tile.
    #[inline(always)]
    pub fn entries(&self) -> &[f64] {
        &self.entries
    }

    /// Forms `bias + matrix * columns` for `len` steps, rounded up to `STEP_TILE`.
    /// An empty `bias` is zero.
    pub fn apply(&self, bias: &[f64], x: Columns, len: usize, output: Output, out: &mut [Lanes]) {
        vectorized!(s => {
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
    /// Narrow tiles take several steps at once, to keep enough products in flight.
    #[inline(always)]
    fn run_sized<S: Simd>(&self, s: S, rows: usize, out: &mut [Lanes]) {
        match rows {
            1 => self.run::<S, 1, 4>(s, out),
            2 | 3 if S::f64s::LEN == LANES => {
                sized!(rows, [2] else 3, R => self.run::<S, R, 4>(s, out))
            }
            2 => self.run::<S, 2, 2>(s, out),
            3 => self.run::<S, 3, 2>(s, out),
            _ if S::f64s::LEN == LANES => {
                sized!(rows, [4, 5] else 6, R => self.run::<S, R, 2>(s, out))
            }
            _ => sized!(rows, [4, 5] else 6, R => self.run::<S, R, 1>(s, out)),
        }
    }

    #[inline(always)]
    fn run<S: Simd, const R: usize, const T: usize>(&self, s: S, out: &mut [Lanes]) {
        let bias: [f64; R] =
            std::array::from_fn(|r| *self.bias.get(self.first + r).unwrap_or(&0.0));
        for t in (0..self.len.next_multiple_of(STEP_TILE)).step_by(T) {
            let mut sums = [[splat(s, 0.0); T]; R];
            for r in 0..R {
                sums[r] = [splat(s, bias[r]); T];
            }
            for (entries, offset) in self.entries.as_chunks::<R>().0.iter().zip(self.x.offsets) {
                let column = &self.x.values[offset + t..offset + t + T];
                for step in 0..T {
                    let value = column[step].load(s);
                    for r in 0..R {
                        sums[r][step] = value.mul_add(entries[r], sums[r][step]);
                    }
                }
            }
            self.finish(s, t, &sums, out);
        }
    }

    #[inline(always)]
    fn finish<S: Simd, const R: usize, const T: usize>(
        &self,
        s: S,
        t: usize,
        sums: &[[Vector<S>; T]; R],
        out: &mut [Lanes],
    ) {
        match self.output {
            Output::Values => {
                for r in 0..R {
                    let out = &mut out[(self.first + r) * STRIDE + t..][..T];
                    for step in 0..T {
                        out[step].store(sums[r][step]);
                    }
                }
            }
            Output::Residuals(targets) => {
                for r in 0..R {
                    let out = &mut out[(self.first + r) * STRIDE + t..][..T];
                    let target = &targets.values[targets.offsets[self.first + r] + t..][..T];
                    for step in 0..T {
                        out[step].store(target[step].load(s) - sums[r][step]);
                    }
                }
            }
            Output::Squares([factor, constant]) => {
                let out = &mut out[t..t + T];
                for step in 0..T {
                    let mut total = splat(s, 0.0);
                    for r in 0..R {
                        total = sums[r][step].mul_add(sums[r][step], total);
                    }
                    let before =
                        if self.first == 0 { splat(s, constant) } else { out[step].load(s) };
                    out[step].store(total.mul_add(factor, before));
                }
            }
        }
    }
}
