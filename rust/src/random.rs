//! Random streams that are the same at any thread count.

use rand::SeedableRng;

pub type Generator = rand::rngs::ChaCha8Rng;

/// One of the independent streams that a seed names.
pub fn stream(seed: u64, index: usize) -> Generator {
    let mut generator = Generator::seed_from_u64(seed);
    generator.set_stream(index as u64);
    generator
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
