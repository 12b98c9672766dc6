//! The process-wide choices of kernel and vector level, lent to one test at a time.

use std::sync::{Mutex, MutexGuard, PoisonError};

use rhmm::shortcuts::{Kernel, set_kernel, taken};
use rhmm::simd::{levels, set_level};

use crate::case::Case;
use crate::results::Results;

pub const KERNELS: [Kernel; 2] = [Kernel::Segments, Kernel::States];

/// Restores the defaults, and keeps other tests out until it is dropped.
pub fn alone() -> MutexGuard<'static, ()> {
    static LOCK: Mutex<()> = Mutex::new(());
    let guard = LOCK.lock().unwrap_or_else(PoisonError::into_inner);
    set_kernel(Kernel::Cheaper);
    set_level(levels().last().unwrap());
    taken();
    guard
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
