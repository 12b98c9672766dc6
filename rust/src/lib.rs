//! Hidden Markov models with controls and autoregression.
//!
//! docs/architecture.md lists the modules, each of which imports only from those before it.

pub mod assignment;
pub mod data;
pub mod emissions;
pub mod error;
pub mod gaps;
pub mod inference;
pub mod learning;
pub mod linalg;
pub mod memory;
pub mod model;
pub mod parallel;
pub mod parameters;
#[cfg(feature = "python")]
mod python;
pub mod random;
pub mod regression;
pub mod shortcuts;
pub mod simd;
pub mod transitions;
pub mod uncertainty;
