//! Sums over short runs of a state's rows, and the ways to part those runs in two.
//!
//! They only propose labels, so single precision is enough, and halves the memory to read.

use std::ops::Range;

use rand::RngExt;
use rand_distr::StandardNormal;

use super::features::Features;
use crate::random::Generator;
use crate::simd::*;

pub type Block<S> = fearless_simd::f32x16<S>;
pub const BLOCK: usize = 16;
const POWER_ITERATIONS: usize = 8;

pub struct Runs {
    rows: Vec<Range<usize>>,
    width: usize,
    /// `width` for each run, less what a run of its length has on average.
    sums: Vec<f32>,
}

impl Runs {
    /// Cuts each sequence into runs of at most `len` rows, and lets `add` sum each.
    #[inline(always)]
    pub fn new(
        own: &Features,
        len: usize,
        width: usize,
        add: impl Fn(Range<usize>, &mut [f32]),
    ) -> Self {
        let cut = |rows: Range<usize>| {
            let even = rows.len().div_ceil(rows.len().div_ceil(len));
            chunks(rows.len(), even).map(move |run| rows.start + run.start..rows.start + run.end)
        };
        let rows: Vec<_> = own.sequences().flat_map(cut).collect();
        let (mut sums, mut total) = (vec![0.0; rows.len() * width], vec![0.0; width]);
        for (run, sums) in rows.iter().zip(sums.chunks_mut(width)) {
            add(run.clone(), sums);
            add_scaled(&mut total, 1.0, sums);
        }
        for (run, sums) in rows.iter().zip(sums.chunks_mut(width)) {
            add_scaled(sums, -(run.len() as f32) / own.num_rows() as f32, &total);
        }
        Self { rows, width, sums }
    }

    /// With up to `count` runs in a row joined, within each sequence.
    pub fn joined(&self, own: &Features, count: usize) -> Self {
        let (mut rows, mut sums): (Vec<Range<usize>>, Vec<f32>) = (Vec::new(), Vec::new());
        let mut room = 0;
        for (run, own_sums) in self.iter() {
            match rows.last_mut() {
                Some(last) if room > 0 && own.ends.binary_search(&run.start).is_err() => {
                    let first = sums.len() - self.width;
                    add_scaled(&mut sums[first..], 1.0, own_sums);
                    (last.end, room) = (run.end, room - 1);
                }
                _ => {
                    sums.extend_from_slice(own_sums);
                    rows.push(run.clone());
                    room = count - 1;
                }
            }
        }
        Self { rows, width: self.width, sums }
    }

    #[inline(always)]
    fn iter(&self) -> impl Iterator<Item = (&Range<usize>, &[f32])> {
        self.rows.iter().zip(self.sums.chunks_exact(self.width))
    }

    /// For each row, whether its run's value is above `threshold`.
    fn above(&self, values: &[f32], threshold: f32) -> Vec<i64> {
        let sides = values.iter().map(|&value| i64::from(value > threshold));
        self.rows.iter().zip(sides).flat_map(|(run, side)| run.clone().map(move |_| side)).collect()
    }

    /// 1 for the rows of runs whose mean is nearer to that of the most outlying run than to zero.
    pub fn like_the_largest(&self) -> Vec<i64> {
        let (mut largest, mut most) = (0, 0.0);
        vectorized!(|s| for (index, (run, sums)) in self.iter().enumerate() {
            // Two rows more in the divisor keep a lone outlier from passing for a run.
            let size = dot(s, sums, sums) / (run.len() + 2) as f32;
            if size > most {
                (largest, most) = (index, size);
            }
        });
        let direction = &self.sums[largest * self.width..][..self.width];
        let mut along = vec![0.0; self.rows.len()];
        vectorized!(|s| for ((run, sums), along) in self.iter().zip(&mut along) {
            *along = dot(s, sums, direction) / run.len() as f32;
        });
        self.above(&along, along[largest] / 2.0)
    }

    /// The side of each row along the direction in which the runs differ most.
    pub fn by_leading_component(&self, generator: &mut Generator) -> Vec<i64> {
        let mut direction: Vec<f32> =
            (0..self.width).map(|_| generator.sample(StandardNormal)).collect();
        let mut along = vec![0.0; self.rows.len()];
        for _ in 0..if self.width > 1 { POWER_ITERATIONS } else { 1 } {
            let mut next = vec![0.0; self.width];
            vectorized!(|s| for ((run, sums), along) in self.iter().zip(&mut along) {
                *along = dot(s, sums, &direction) / run.len() as f32;
                add_scaled(&mut next, *along, sums);
            });
            let norm = vectorized!(|s| dot(s, &next, &next)).sqrt().max(f32::MIN_POSITIVE);
            direction = next.iter().map(|value| value / norm).collect();
        }
        self.above(&along, self.two_means(&along))
    }

    /// The threshold that leaves the least weighted variance on its two sides.
    fn two_means(&self, values: &[f32]) -> f32 {
        let lens = self.rows.iter().map(|run| run.len() as f64);
        let mut order: Vec<(f32, f64)> = values.iter().copied().zip(lens).collect();
        order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let total: f64 = order.iter().map(|(_, len)| len).sum();
        let (mut count, mut sum, mut best, mut threshold) = (0.0, 0.0, 0.0, 0.0);
        // The values have a weighted mean of zero, so the sum on one side gives that on the other.
        for &(value, len) in &order[..order.len() - 1] {
            (count, sum) = (count + len, sum + f64::from(value) * len);
            let between = sum * sum / (count * (total - count));
            if between > best {
                (best, threshold) = (between, value);
            }
        }
        threshold
    }
}

#[inline(always)]
pub fn add_scaled(sums: &mut [f32], factor: f32, values: &[f32]) {
    let values = &values[..sums.len()];
    for index in 0..sums.len() {
        sums[index] += factor * values[index];
    }
}

#[inline(always)]
pub fn block_of<S: Simd>(s: S, values: &[f32], index: usize) -> Block<S> {
    Block::from_slice(s, &values[index * BLOCK..][..BLOCK])
}

#[inline(always)]
pub fn dot<S: Simd>(s: S, a: &[f32], b: &[f32]) -> f32 {
    let (count, mut sums) = (a.len() / BLOCK, Block::splat(s, 0.0));
    for index in 0..count {
        sums = block_of(s, a, index).mul_add(block_of(s, b, index), sums);
    }
    let mut sum = if count > 0 { sums.reduce_sum() } else { 0.0 };
    for index in count * BLOCK..a.len() {
        sum += a[index] * b[index];
    }
    sum
}
