//! Products with the transition matrix, and sums over its entries.

mod counts;
mod product;
mod pruned;

pub use product::Product;
pub(super) use product::{two_rows, with_compiled_size};
