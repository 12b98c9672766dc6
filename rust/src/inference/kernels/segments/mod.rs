//! The kernel with a segment in each lane: products with the matrix, and sums over its entries.

mod counts;
mod product;
mod pruned;

pub use product::Product;
pub(crate) use product::{two_rows, with_compiled_size};
