//! A row of weights in memory, and sums over all its states.

use crate::inference::semiring::*;
use crate::inference::tiling::Tiling;
use crate::simd::*;

/// A row has a plane for each number in a weight. A plane holds a tile of zeros, the states,
/// another tile of zeros, and the sums of the hubs.
#[derive(Clone, Copy)]
pub struct Layout {
    pub form: Form,
    pub num_states: usize,
    /// All in vectors.
    pub tile: usize,
    pub num_vectors: usize,
    pub padding: usize,
    pub plane: usize,
    pub stride: usize,
}

impl Layout {
    pub fn new(form: Form, num_states: usize, tilings: [&Tiling; 2]) -> Self {
        let (tile, num_vectors) = (tilings[0].tile, tilings[0].num_tiles * tilings[0].tile);
        // A single vector is shifted within its register.
        let padding = if tile == 1 { 0 } else { tile };
        let hubs = tilings[0].hubs.len().max(tilings[1].hubs.len()).div_ceil(LANES);
        // Odd, so that rows spread over the cache.
        let plane = (num_vectors + 2 * padding + hubs) | 1;
        let stride = plane * form.num_planes();
        Self { form, num_states, tile, num_vectors, padding, plane, stride }
    }

    /// The same, with all that the compiler can know as constants.
    #[inline(always)]
    pub fn compiled<S: Simd, W: Semiring<S>, const T: usize>(&self) -> Self {
        let (form, stride) = (W::FORM, W::FORM.num_planes());
        match T {
            1 => Self { form, tile: 1, num_vectors: 1, padding: 0, plane: 1, stride, ..*self },
            _ => Self { form, tile: T, padding: T, ..*self },
        }
    }

    /// Rows whose padding is zero, and whose states are stale.
    pub fn rows(&self, count: usize) -> Scratch<Lanes> {
        let (mut rows, zero) = (scratch::<Lanes>(count * self.stride), self.form.entry(0.0));
        if self.padding > 0 {
            for (plane, zero) in
                rows.chunks_mut(self.plane).zip(zero[..self.form.num_planes()].iter().cycle())
            {
                plane[..self.padding].fill(Lanes([*zero; LANES]));
                plane[self.padding + self.num_vectors..].fill(Lanes([*zero; LANES]));
            }
        }
        rows
    }

    /// A row with these log weights.
    pub fn row_of(&self, log: impl Fn(usize) -> f64) -> Vec<Lanes> {
        let mut row = self.rows(1).to_vec();
        let log = |state| if state < self.num_states { log(state) } else { f64::NEG_INFINITY };
        with_semiring!(self.form, |W| vectorized!(|s| for vector in 0..self.num_vectors {
            let logs = gather(s, |lane| log(vector * LANES + lane));
            self.store(W::from_log(logs), &mut row, vector);
        }));
        row
    }

    #[inline(always)]
    pub fn load<S: Simd, W: Semiring<S>>(&self, s: S, row: &[Lanes], vector: usize) -> W {
        W::from_planes(
            #[inline(always)]
            |plane| row[plane * self.plane + self.padding + vector].load(s),
        )
    }

    #[inline(always)]
    pub fn store<S: Simd, W: Semiring<S>>(&self, weights: W, row: &mut [Lanes], vector: usize) {
        for plane in 0..W::FORM.num_planes() {
            row[plane * self.plane + self.padding + vector].store(weights.plane(plane));
        }
    }

    #[inline(always)]
    pub fn load_tile<S: Simd, W: Semiring<S>, const T: usize>(
        &self,
        s: S,
        row: &[Lanes],
        tile: usize,
    ) -> [W; T] {
        let (mut weights, first) = ([W::zero(s); T], self.padding + tile * T);
        for i in 0..T {
            weights[i] = W::from_planes(
                #[inline(always)]
                |plane| row[plane * self.plane + first..][..T][i].load(s),
            );
        }
        weights
    }

    #[inline(always)]
    pub fn store_tile<S: Simd, W: Semiring<S>, const T: usize>(
        &self,
        weights: [W; T],
        row: &mut [Lanes],
        tile: usize,
    ) {
        for plane in 0..W::FORM.num_planes() {
            let cells = &mut row[plane * self.plane + self.padding + tile * T..][..T];
            for i in 0..T {
                cells[i].store(weights[i].plane(plane));
            }
        }
    }

    /// The weight of one state.
    #[inline(always)]
    pub fn entry(&self, row: &[Lanes], state: usize) -> Entry {
        let (numbers, at) = (as_numbers(row), self.padding * LANES + state);
        let is_extended = self.form == Form::ExtendedRange;
        [numbers[at], if is_extended { numbers[at + self.plane * LANES] } else { 0.0 }]
    }

    /// The sum over the states of one row times the other.
    pub fn dot(&self, a: &[Lanes], b: &[Lanes]) -> Entry {
        with_semiring!(self.form, |W| vectorized!(|s| {
            let sum = W::sum_of_products(
                s,
                self.num_vectors,
                #[inline(always)]
                |vector| (self.load(s, a, vector), self.load(s, b, vector)),
            );
            sum.sum_of_lanes().first_lane()
        }))
    }

    /// Copies a row with its sum brought near 1, and returns the log of what that took.
    pub fn rescale(&self, from: &[Lanes], to: &mut [Lanes]) -> f64 {
        with_semiring!(self.form, |W| vectorized!(|s| {
            let mut total = W::zero(s);
            for vector in 0..self.num_vectors {
                let weights = self.load::<_, W<_>>(s, from, vector).normalized();
                total = total.plus(weights);
                self.store(weights, to, vector);
            }
            let (factor, log_factor) = total.sum_of_lanes().rescaler();
            for vector in 0..self.num_vectors {
                self.store(self.load::<_, W<_>>(s, to, vector).times(factor), to, vector);
            }
            log_factor.to_array()[0]
        }))
    }

    /// Writes the distribution that is proportional to one row times the other. Returns the log of
    /// their sum.
    pub fn distribution(&self, a: &[Lanes], b: &[Lanes], out: &mut [Lanes]) -> f64 {
        let total = self.dot(a, b);
        with_probability!(self.form, |W| vectorized!(|s| {
            let scale = W::constant(s, self.form.inverse(total));
            for (vector, out) in out[..self.num_vectors].iter_mut().enumerate() {
                let product = self.load::<_, W<_>>(s, a, vector).times(self.load(s, b, vector));
                out.store(product.normalized().times(scale).value().min(1.0));
            }
        }));
        self.form.ln(total)
    }
}

#[inline(always)]
pub fn as_numbers(vectors: &[Lanes]) -> &[f64] {
    bytemuck::cast_slice(vectors)
}
