//! Long sequences in pieces: where to cut, the messages at the cuts, and what they may lose.

mod cuts;
mod probe;
mod sizing;
mod underflow;

pub use cuts::{Cuts, Setback};
pub use sizing::{CACHE_BYTES, Cutting, Sizes, sizes, step_cost};
pub use underflow::*;
