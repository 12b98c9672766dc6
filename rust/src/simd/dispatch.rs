//! Chooses the instruction set at run time.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[derive(Clone, Copy)]
pub enum Level {
    Scalar(fearless_simd::Fallback),
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(fearless_simd::Avx512),
    #[cfg(target_arch = "aarch64")]
    Neon(fearless_simd::Neon),
}

static AVAILABLE: LazyLock<Vec<(&str, Level)>> = LazyLock::new(|| {
    let found = [
        Some(("scalar", Level::Scalar(fearless_simd::Fallback::new()))),
        #[cfg(target_arch = "x86_64")]
        fearless_simd::Level::new().as_avx2().map(|s| ("avx2", Level::Avx2(s))),
        #[cfg(target_arch = "x86_64")]
        fearless_simd::Level::new().as_avx512().map(|s| ("avx512", Level::Avx512(s))),
        #[cfg(target_arch = "aarch64")]
        fearless_simd::Level::new().as_neon().map(|s| ("neon", Level::Neon(s))),
    ];
    found.into_iter().flatten().collect()
});
static HIGHEST_ALLOWED: AtomicUsize = AtomicUsize::new(usize::MAX);

/// The names of the levels that this processor has, slowest first.
pub fn levels() -> Vec<&'static str> {
    AVAILABLE.iter().map(|(name, _)| *name).collect()
}

/// Returns whether the processor has that level.
pub fn set_level(name: &str) -> bool {
    let index = levels().iter().position(|&level| level == name);
    index.inspect(|&index| HIGHEST_ALLOWED.store(index, Relaxed)).is_some()
}

#[inline]
pub fn level() -> Level {
    AVAILABLE[HIGHEST_ALLOWED.load(Relaxed).min(AVAILABLE.len() - 1)].1
}

/// Compiles `body` once for each level and runs the current one.
///
/// Whatever `body` calls with vectors must be `#[inline(always)]`, closures too.
macro_rules! vectorized {
    (|$s:ident| $body:expr) => {
        match $crate::simd::level() {
            $crate::simd::Level::Scalar($s) => vectorized!(@run $s, $body),
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Level::Avx2($s) => vectorized!(@run $s, $body),
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Level::Avx512($s) => vectorized!(@run $s, $body),
            #[cfg(target_arch = "aarch64")]
            $crate::simd::Level::Neon($s) => vectorized!(@run $s, $body),
        }
    };
    (@run $s:ident, $body:expr) => {
        $crate::simd::Simd::vectorize($s, #[inline(always)] || $body)
    };
}

/// Runs `body` with `size` as the constant `name`. Any other size becomes `other`.
macro_rules! sized {
    ($size:expr, [$($compiled:literal),*], $other:literal, |$name:ident| $body:expr) => {
        match $size {
            $($compiled => {
                const $name: usize = $compiled;
                $body
            })*
            _ => {
                const $name: usize = $other;
                $body
            }
        }
    };
}

pub(crate) use {sized, vectorized};
