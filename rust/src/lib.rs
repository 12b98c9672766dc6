//! Hidden Markov models with controls and autoregression.
//!
//! Each module imports only from those listed before it: `error`, `parallel`, `linalg`, `simd`,
//! `data`, `inference`, `regression`, `transitions`, `emissions`, `model`, `learning`, `python`.

pub mod assignment;
pub mod data;
pub mod emissions;
pub mod error;
pub mod inference;
pub mod learning;
pub mod linalg;
pub mod memory;
pub mod model;
pub mod parallel;
#[cfg(feature = "python")]
mod python;
pub mod random;
pub mod regression;
pub mod simd;
pub mod transitions;
