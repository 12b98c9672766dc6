//! Random streams that are the same at any thread count.

use rand::SeedableRng;
use rand::rngs::{ChaCha8Rng, Xoshiro256PlusPlus};

pub type Generator = Xoshiro256PlusPlus;

/// One of the independent streams that a seed names, from its `position`th 64-bit number on.
pub fn stream_at(seed: u64, index: usize, position: usize) -> ChaCha8Rng {
    let mut generator = ChaCha8Rng::seed_from_u64(seed);
    generator.set_stream(index as u64);
    generator.set_word_pos(2 * position as u128);
    generator
}

/// A quicker stream, for draws that are only ever read in order.
pub fn stream(seed: u64, index: usize) -> Generator {
    Generator::from_rng(&mut stream_at(seed, index, 0))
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
