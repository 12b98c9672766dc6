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
mod relative;
mod semiring;
mod splitting;
mod state_map;
mod trellis;

pub use chain::Chain;
pub use densities::log_densities;
pub use matrix::{Matrix, Pattern};
pub use pass::{Pass, Totals, for_each_frame, run};
pub use paths::Paths;
pub use posterior::{FilterSinks, Posterior};
pub use semiring::Form;
pub use state_map::StateMap;
pub use trellis::Recursion;
use trellis::Trellis;
