//! Eight runs of eight values, turned from one run in each vector to one in each lane, or back.

use super::*;

/// A choice of lanes that is made at run time.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Shuffle([u8; size_of::<Lanes>()]);

impl Shuffle {
    /// `from` gives the lane that each one is taken from.
    pub fn new(from: impl Fn(usize) -> usize) -> Self {
        let size = size_of::<f64>();
        Self(std::array::from_fn(|byte| (from(byte / size) * size + byte % size) as u8))
    }

    #[inline(always)]
    pub fn of_one<S: Simd>(&self, vector: Vector<S>) -> Vector<S> {
        vector.swizzle_dyn(fearless_simd::u8x64::load_array_ref(vector.simd, &self.0))
    }

    /// The eight values from `shift` on, out of the first two vectors. It must be that shuffle.
    #[inline(always)]
    pub fn shifted<S: Simd>(&self, s: S, vectors: &[Lanes], shift: usize) -> Vector<S> {
        if is_wide(s) {
            // A load across two recent stores would wait for both to reach the cache.
            let bytes = fearless_simd::u8x64::load_array_ref(s, &self.0);
            return vectors[0].load(s).concat_swizzle_dyn(vectors[1].load(s), bytes);
        }
        Vector::from_slice(s, &bytemuck::cast_slice(&vectors[..2])[shift % LANES..][..LANES])
    }
}

/// For each lane, the one of sixteen values that the lowest four bits of `indices` name.
#[inline(always)]
pub fn look_up<S: Simd>(low: Vector<S>, high: Vector<S>, indices: Vector<S>) -> Vector<S> {
    let s = low.simd;
    #[cfg(target_arch = "x86_64")]
    if let Some(wide) = s.level().as_avx512() {
        fearless_simd::kernel!(
            #[inline(always)]
            fn permute(wide: Avx512, low: [f64; 8], high: [f64; 8], indices: [f64; 8]) -> [f64; 8] {
                let (low, high) = (Vector::load_array(wide, low), Vector::load_array(wide, high));
                let indices = Vector::load_array(wide, indices).to_bits();
                let chosen = std::arch::x86_64::_mm512_permutex2var_pd(
                    low.into(),
                    indices.into(),
                    high.into(),
                );
                Vector::simd_from(wide, chosen).to_array()
            }
        );
        return Vector::load_array(
            s,
            permute(wide, low.to_array(), high.to_array(), indices.to_array()),
        );
    }
    let (values, indices) = ([low.to_array(), high.to_array()], indices.to_bits().to_array());
    gather(s, |lane| values.as_flattened()[indices[lane] as usize % (2 * LANES)])
}

/// Takes the vectors from `first` on, with zeros in place of those past the end.
#[inline(always)]
pub fn transposed_from<S: Simd>(s: S, vectors: &[Lanes], first: usize) -> [[f64; LANES]; LANES] {
    let mut rows = [[0.0; LANES]; LANES];
    for i in 0..LANES {
        rows[i] = vectors.get(first + i).unwrap_or(&Lanes::ZERO).0;
    }
    transposed(s, rows)
}

#[inline(always)]
pub fn transposed<S: Simd>(s: S, rows: [[f64; LANES]; LANES]) -> [[f64; LANES]; LANES] {
    // Square blocks of the registers' own width need the fewest shuffles.
    let (width, mut columns) = (S::f64s::LEN, [[0.0; LANES]; LANES]);
    for block in 0..(LANES / width).pow(2) {
        let (i, j) = (block / (LANES / width) * width, block % (LANES / width) * width);
        let mut vectors = [S::f64s::splat(s, 0.0); LANES];
        for r in 0..width {
            vectors[r] = S::f64s::from_slice(s, &rows[i + r][j..j + width]);
        }
        for _ in 0..width.ilog2() {
            let before = vectors;
            for r in 0..width / 2 {
                (vectors[2 * r], vectors[2 * r + 1]) = before[r].interleave(before[r + width / 2]);
            }
        }
        for r in 0..width {
            vectors[r].store_slice(&mut columns[j + r][i..i + width]);
        }
    }
    columns
}
