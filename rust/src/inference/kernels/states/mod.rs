//! The kernel with neighbouring states in the lanes.
//!
//! It takes a sequence row by row, so it serves chains that never forget and cannot be cut.
//! Densities and statistics still see a frame: a block of rows, dealt out as eight segments.

mod block;
mod columns;
mod counts;
mod meeting;
mod operator;
mod paths;
mod readout;
mod rows;
mod schedule;
mod space;
mod sweep;

pub use block::Block;
pub use schedule::{cost, run};
