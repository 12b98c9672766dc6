//! A record of the shortcuts that have run, so that a test can tell which path it has tested.

use std::sync::atomic::{AtomicU8, AtomicU32, Ordering::Relaxed};

macro_rules! shortcuts {
    ($($(#[$doc:meta])* $name:ident),* $(,)?) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Shortcut { $($(#[$doc])* $name),* }
        const ALL: &[Shortcut] = &[$(Shortcut::$name),*];
    };
}

shortcuts! {
    /// The kernel with neighbouring states in the lanes.
    StatesInLanes,
    /// Plain probabilities under the underflow bound, and the weights that take over from them.
    UnderflowBound,
    ExtendedRange,
    /// The three ways to find the messages at cuts, and the repair of a bad guess.
    CutsInRounds,
    GuessedCuts,
    CutsInOrder,
    RepairedCuts,
    /// Products and counts that skip unlikely origins.
    PrunedProduct,
    PrunedCounts,
    /// Densities that a model gives without their logs.
    RelativeDensities,
    /// Moments of the few rows that have weight, and of outputs in place of residuals.
    GatheredRows,
    OutputMoments,
}

static TAKEN: AtomicU32 = AtomicU32::new(0);

impl Shortcut {
    /// It reads first, so that threads do not fight over the cache line.
    #[inline(always)]
    pub fn note(self) {
        if TAKEN.load(Relaxed) & 1 << self as u32 == 0 {
            TAKEN.fetch_or(1 << self as u32, Relaxed);
        }
    }
}

/// Those that any thread has taken since the last call.
pub fn taken() -> Vec<Shortcut> {
    let bits = TAKEN.swap(0, Relaxed);
    ALL.iter().copied().filter(|&shortcut| bits >> shortcut as u32 & 1 == 1).collect()
}

/// What fills the lanes of the recursions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kernel {
    Cheaper,
    Segments,
    /// Wherever the transitions are constant.
    States,
}

static KERNEL: AtomicU8 = AtomicU8::new(Kernel::Cheaper as u8);

pub fn set_kernel(kernel: Kernel) {
    KERNEL.store(kernel as u8, Relaxed);
}

pub fn kernel() -> Kernel {
    [Kernel::Cheaper, Kernel::Segments, Kernel::States][usize::from(KERNEL.load(Relaxed))]
}
