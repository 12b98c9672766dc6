//! The recursions. They see a model only as a `Chain`, and hand back a `Posterior`.

mod backward;
mod chain;
mod densities;
mod forward;
mod kernels;
mod matrix;
mod pass;
mod paths;
mod posterior;
mod readout;
mod recursion;
mod relative;
mod semiring;
mod splitting;
mod state_map;
#[cfg(test)]
mod tests;
mod tiling;
mod trellis;
mod visitor;

pub use chain::{Chain, DensityRows};
pub use densities::log_densities;
pub use matrix::{Matrix, Pattern};
pub use pass::{for_each_frame, run, sum_over_frames};
pub use posterior::Posterior;
pub use recursion::{FilterSinks, Paths, Recursion};
pub use relative::relative_densities;
pub use semiring::Form;
pub use state_map::StateMap;
use trellis::Trellis;
pub use visitor::{Pass, Totals};
