//! Weighted sums of one chunk's columns and of their products, as differences from a centre.

use crate::simd::*;

pub struct Centred<'a> {
    pub x: Columns<'a>,
    pub y: Columns<'a>,
    pub centres: &'a mut [f64],
    pub weights: &'a [Lanes],
    /// Each column's weighted sum is added here.
    pub sums: &'a mut [f64],
}

impl<'a> Centred<'a> {
    #[inline(always)]
    pub fn column(&self, c: usize) -> &'a [Lanes] {
        let (len, num_x) = (self.weights.len(), self.x.offsets.len());
        &(if c < num_x { self.x.get(c, len) } else { self.y.get(c - num_x, len) })[..len]
    }

    /// Adds to `full` rows of products, from the diagonal on, and then to the rest of the diagonal.
    #[inline(always)]
    pub fn add_products<S: Simd>(&mut self, s: S, full: usize, products: &mut [f64]) {
        let width = self.centres.len();
        let at =
            |i: usize, j: usize| if i < full { i * width + j } else { full * width + i - full };
        // A lone last square is cheapest as part of the band above it.
        let full = if full + 1 == width { width } else { full };
        let [height, breadth] = if is_wide(s) { [4, 6] } else { [3, 3] };
        let mut band = scratch::<Lanes>(if full > 0 { height * self.weights.len() } else { 0 });
        for rows in chunks(full, height) {
            sized!(rows.len(), [1, 2, 3], 4, |R| if R <= height {
                let (i, mut j) = (rows.start, rows.end);
                let band = if j < width { band.as_chunks_mut::<R>().0 } else { &mut [] };
                self.on_diagonal::<S, R, true>(
                    s,
                    i,
                    band,
                    #[inline(always)]
                    |r, c, sum| products[at(i + r, i + c)] += sum,
                );
                while j < width {
                    let count = even_tile(width - j, breadth);
                    sized!(count, [1, 2, 3, 4, 5], 6, |C| if C <= breadth {
                        self.off_diagonal::<S, R, C>(s, band, j, &mut products[at(i, j)..])
                    });
                    j += count;
                }
            });
        }
        for i in (full..width).step_by(4) {
            sized!(width - i, [1, 2, 3], 4, |R| {
                self.on_diagonal::<S, R, false>(
                    s,
                    i,
                    &mut [],
                    #[inline(always)]
                    |r, c, sum| products[at(i + r, i + c)] += sum,
                )
            });
        }
    }

    /// Finds the sums and squares of `R` columns from `first` on and, with `CROSS`, their products.
    /// Any `band` gets their weighted values.
    #[inline(always)]
    fn on_diagonal<S: Simd, const R: usize, const CROSS: bool>(
        &mut self,
        s: S,
        first: usize,
        band: &mut [[Lanes; R]],
        mut add: impl FnMut(usize, usize, f64),
    ) {
        let (zero, (columns, centres)) = (S::f64s::splat(s, 0.0), self.columns::<R>(first));
        let (mut sums, mut products) = ([zero; R], [[zero; R]; R]);
        for t in 0..self.weights.len() {
            for part in 0..LANES / S::f64s::LEN {
                let (weight, mut values) = (self.weights[t].part(s, part), [zero; R]);
                for r in 0..R {
                    values[r] = columns[r][t].part(s, part) - centres[r];
                }
                for r in 0..R {
                    let weighted = values[r] * weight;
                    sums[r] += weighted;
                    for c in r..if CROSS { R } else { r + 1 } {
                        products[r][c] = weighted.mul_add(values[c], products[r][c]);
                    }
                    if let Some(row) = band.get_mut(t) {
                        row[r].store_part::<S>(part, weighted);
                    }
                }
            }
        }
        for r in 0..R {
            self.sums[first + r] += sums[r].reduce_sum();
            for c in r..if CROSS { R } else { r + 1 } {
                add(r, c, products[r][c].reduce_sum());
            }
        }
    }

    /// Adds the products of a band with `C` columns from `first` on to the rows of `out`.
    #[inline(always)]
    fn off_diagonal<S: Simd, const R: usize, const C: usize>(
        &self,
        s: S,
        band: &[[Lanes; R]],
        first: usize,
        out: &mut [f64],
    ) {
        let (zero, (columns, centres)) = (S::f64s::splat(s, 0.0), self.columns::<C>(first));
        let (mut products, band) = ([[zero; C]; R], &band[..self.weights.len()]);
        for t in 0..band.len() {
            for part in 0..LANES / S::f64s::LEN {
                for c in 0..C {
                    let value = columns[c][t].part(s, part) - centres[c];
                    for r in 0..R {
                        products[r][c] = band[t][r].part(s, part).mul_add(value, products[r][c]);
                    }
                }
            }
        }
        for r in 0..R {
            let out = &mut out[r * self.centres.len()..][..C];
            for c in 0..C {
                out[c] += products[r][c].reduce_sum();
            }
        }
    }

    #[inline(always)]
    fn columns<const N: usize>(&self, first: usize) -> ([&'a [Lanes]; N], [f64; N]) {
        let (mut columns, mut centres) = ([self.weights; N], [0.0; N]);
        for i in 0..N {
            (columns[i], centres[i]) = (self.column(first + i), self.centres[first + i]);
        }
        (columns, centres)
    }
}
