//! The process-wide choices of kernel and vector level, lent to one test at a time.

use crate::shortcuts::{Kernel, set_kernel, taken};
use crate::simd::{levels, set_level};

use super::case::Case;
use super::results::Results;

pub const KERNELS: [Kernel; 2] = [Kernel::Segments, Kernel::States];

/// Restores the defaults when it is dropped.
pub struct Settings;

impl Drop for Settings {
    fn drop(&mut self) {
        set_kernel(Kernel::Cheaper);
        set_level(levels().last().unwrap());
    }
}

/// Begins a new record of shortcuts. Tests run one at a time, as `.cargo/config.toml` says.
pub fn alone() -> Settings {
    taken();
    Settings
}

/// Checks both kernels on every vector level.
#[track_caller]
pub fn assert_exact(case: &Case, exact: &Results, tolerance: f64, context: &str) {
    let _alone = alone();
    for level in levels() {
        for kernel in KERNELS {
            set_level(level);
            set_kernel(kernel);
            Results::of(case).assert_close(
                exact,
                tolerance,
                &format!("{context}, {kernel:?}, {level}"),
            );
        }
    }
}
