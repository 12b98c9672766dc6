//! Long sequences in pieces: where to cut, the messages at the cuts, and what they may lose.

mod cuts;
mod sizing;
mod underflow;

pub use cuts::Cuts;
pub use sizing::{CACHE_BYTES, Cutting, cutting, step_cost};
pub use underflow::{BoundaryTolerance, LOG_IGNORED, UnderflowBound};
