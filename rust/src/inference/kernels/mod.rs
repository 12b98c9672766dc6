//! The two ways to fill a vector: with eight segments, or with eight neighbouring states.

pub mod segments;
pub mod states;
