//! Eight runs of eight values, turned from one run in each vector to one in each lane, or back.

use super::*;

/// The bytes that give each lane the one `first + step * lane`, wrapped at `wrap`, for each `first`.
#[repr(align(64))]
struct Shuffles([[u8; size_of::<Lanes>()]; LANES]);

impl Shuffles {
    const fn new(step: usize, wrap: usize) -> Self {
        let (mut bytes, mut at) = ([[0; size_of::<Lanes>()]; LANES], 0);
        while at < LANES * size_of::<Lanes>() {
            let (first, byte) = (at / size_of::<Lanes>(), at % size_of::<Lanes>());
            let lane = (first + step * (byte / size_of::<f64>())) % wrap;
            bytes[first][byte] = (lane * size_of::<f64>() + byte % size_of::<f64>()) as u8;
            at += 1;
        }
        Self(bytes)
    }

    #[inline(always)]
    fn load<S: Simd>(&self, s: S, first: usize) -> fearless_simd::u8x64<S> {
        fearless_simd::u8x64::load_array_ref(s, &self.0[first % LANES])
    }
}

/// Lane `first` in all lanes or, with `rotates`, the lanes from it on and then those before it.
#[inline(always)]
pub fn from_lane<S: Simd>(vector: Vector<S>, first: usize, rotates: bool) -> Vector<S> {
    const SHUFFLES: &[Shuffles; 2] = &[Shuffles::new(0, LANES), Shuffles::new(1, LANES)];
    vector.swizzle_dyn(SHUFFLES[usize::from(rotates)].load(vector.simd, first))
}

/// The eight values from `shift` on, out of the first two vectors.
#[inline(always)]
pub fn shifted<S: Simd>(s: S, vectors: &[Lanes], shift: usize) -> Vector<S> {
    const SHUFFLES: &Shuffles = &Shuffles::new(1, 2 * LANES);
    if is_wide(s) {
        // A load across two recent stores would wait for both to reach the cache.
        return vectors[0].load(s).concat_swizzle_dyn(vectors[1].load(s), SHUFFLES.load(s, shift));
    }
    Vector::from_slice(s, &bytemuck::cast_slice(&vectors[..2])[shift % LANES..][..LANES])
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
