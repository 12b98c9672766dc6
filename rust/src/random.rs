//! Random streams that are the same at any thread count.

use rand::rngs::{ChaCha8Rng, Xoshiro256PlusPlus};
use rand::{RngExt, SeedableRng};

pub type Generator = Xoshiro256PlusPlus;

/// One of the independent streams that a seed names.
pub fn stream(seed: u64, index: usize) -> Generator {
    let mut keys = ChaCha8Rng::seed_from_u64(seed);
    keys.set_stream(index as u64);
    Generator::from_rng(&mut keys)
}

/// Such a stream that can be read in any order, and in all lanes at once: SplitMix64.
pub struct Numbered(u64);

impl Numbered {
    pub fn new(seed: u64, index: usize) -> Self {
        Self(stream(seed, index).random())
    }

    #[inline(always)]
    pub fn uniform(&self, position: usize) -> f64 {
        let mut x = self.0.wrapping_add((position as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        f64::from_bits((x ^ x >> 31) >> 12 | 1f64.to_bits()) - 1.0
    }
}

/// A gamma variate of scale 1. It is 0 if the shape is.
pub fn gamma(shape: f64, generator: &mut Generator) -> f64 {
    rand_distr::Gamma::new(shape, 1.0).map_or(0.0, |gamma| generator.sample(gamma))
}

/// The log of one, which for a small shape lies far below what `gamma` can hold.
pub fn log_gamma(shape: f64, generator: &mut Generator) -> f64 {
    gamma(shape + 1.0, generator).ln() - generator.sample::<f64, _>(rand_distr::Exp1) / shape
}

/// The position where the running sum of `weights` passes `target`. Never one of weight zero.
#[inline]
pub fn pick(weights: &[f64], target: f64) -> usize {
    let (mut sum, mut picked) = (0.0, 0);
    for (index, &weight) in weights.iter().enumerate() {
        picked = if sum <= target && weight > 0.0 { index } else { picked };
        sum += weight;
    }
    picked
}
