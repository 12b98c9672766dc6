//! First guesses at the two halves of a state, from runs of its whitened rows.

use std::cell::OnceCell;
use std::f32::consts::FRAC_1_SQRT_2;
use std::ops::Range;

use rand::RngExt;

use super::conjugate::Regression;
use super::features::Features;
use super::runs::{BLOCK, Block, Runs, add_scaled, block_of, dot};
use crate::error::Result;
use crate::random::Generator;
use crate::simd::*;

/// Whitened values beyond this would let single rows decide.
const CLIP: f64 = 4.0;
/// The most blocks of products that describe the pull on the coefficients, or on the covariance.
const MOST_BLOCKS: usize = 256;
/// Scores are summed over runs of one of these lengths, and long runs join so many of those.
const SHORT_RUNS: [usize; 2] = [4, 8];
const JOINED_RUNS: [usize; 2] = [4, 8];

/// In what the runs of rows of the two halves might differ.
#[derive(Clone, Copy)]
pub enum Guess {
    /// Where they pull the coefficients and the covariance, over a few rows or over many.
    ShortScores,
    LongScores,
    Level,
    /// How well the state explains them.
    Misfit,
    /// Whether they are like the run with the largest score, which may be all there is of a state.
    Outlying,
}

pub const GUESSES: [Guess; 5] =
    [Guess::ShortScores, Guess::LongScores, Guess::Level, Guess::Misfit, Guess::Outlying];

/// A block of a row times one of its values or, with none, times itself.
struct Product {
    block: usize,
    column: Option<usize>,
    weight: f32,
}

/// The rows of one state: their terms and then their residuals, each padded to whole blocks.
pub struct Whitened<'a> {
    own: &'a Features,
    values: Vec<f32>,
    first_residual: usize,
    width: usize,
    scores: OnceCell<Runs>,
}

impl<'a> Whitened<'a> {
    pub fn new(own: &'a Features, fit: &Regression) -> Result<Self> {
        let first_residual = own.num_terms.next_multiple_of(BLOCK);
        let width = first_residual + own.num_outputs().next_multiple_of(BLOCK);
        let (white, mut values) =
            (fit.whiten(own.values.view())?, vec![0.0; own.num_rows() * width]);
        let white = white.as_slice().expect("standard layout").chunks(own.values.ncols());
        vectorized!(|_s| for (padded, row) in values.chunks_mut(width).zip(white) {
            for (first, part) in
                [(0, &row[..own.num_terms]), (first_residual, &row[own.num_terms..])]
            {
                for (short, value) in padded[first..].iter_mut().zip(part) {
                    *short = value.clamp(-CLIP, CLIP) as f32;
                }
            }
        });
        Ok(Self { own, values, first_residual, width, scores: OnceCell::new() })
    }

    /// The half of each row.
    pub fn halves(&self, guess: Guess, generator: &mut Generator) -> Vec<i64> {
        let (own, size) = (self.own, self.own.num_outputs());
        let [short, joined, shortest] =
            [SHORT_RUNS, JOINED_RUNS, [1, 2]].map(|lens| lens[generator.random_range(0..2)]);
        let scores = || self.scores.get_or_init(|| self.scores(short));
        let residuals = |row: usize| &self.values[row * self.width + self.first_residual..][..size];
        match guess {
            Guess::ShortScores => scores().by_leading_component(generator),
            Guess::LongScores => scores().joined(own, joined).by_leading_component(generator),
            Guess::Outlying => scores().joined(own, 2).like_the_largest(),
            Guess::Level => vectorized!(|_s| Runs::new(
                own,
                shortest,
                size,
                #[inline(always)]
                |run, sums| for row in run {
                    add_scaled(sums, 1.0, residuals(row));
                }
            ))
            .by_leading_component(generator),
            Guess::Misfit => vectorized!(|s| Runs::new(
                own,
                short,
                1,
                #[inline(always)]
                |run, sum| for row in run {
                    sum[0] += (dot(s, residuals(row), residuals(row)) / size as f32 + 1e-3).ln();
                }
            ))
            .by_leading_component(generator),
        }
    }

    /// Those that make up the score of the regression.
    fn products(&self) -> Vec<Product> {
        let (noise, first) = (&self.own.noise, self.first_residual);
        let (terms, residuals) = (0..self.own.num_terms, first..first + self.own.num_outputs());
        let blocks = |columns: &Range<usize>| columns.start / BLOCK..columns.end.div_ceil(BLOCK);
        let pairs = |columns: &Range<usize>, others: &Range<usize>| -> Vec<Product> {
            let with = |column| {
                blocks(others).map(move |block| Product {
                    block,
                    column: Some(column),
                    weight: 1.0,
                })
            };
            columns.clone().flat_map(with).take(MOST_BLOCKS).collect()
        };
        let count = |columns: &Range<usize>, others| columns.len() * blocks(others).len();
        let mut products = match count(&terms, &residuals) <= count(&residuals, &terms) {
            true => pairs(&terms, &residuals),
            false => pairs(&residuals, &terms),
        };
        if noise.is_shared || !noise.is_discrete.contains(&false) {
            return products;
        }
        // A square has twice the variance of a product, which within one block is met twice.
        let weight = FRAC_1_SQRT_2;
        if !noise.is_coupled {
            products.extend(blocks(&residuals).map(|block| Product {
                block,
                column: None,
                weight,
            }));
            return products;
        }
        // Where there are too many, neighbouring outputs stand for all pairs.
        let reach = (2 * MOST_BLOCKS / residuals.len()).max(1);
        for column in residuals {
            for block in (first / BLOCK..=column / BLOCK).rev().take(reach) {
                let weight = if block == column / BLOCK { weight } else { 1.0 };
                products.push(Product { block, column: Some(column), weight });
            }
        }
        products
    }

    /// The score of each run: where it pulls the state's coefficients and covariance.
    fn scores(&self, len: usize) -> Runs {
        let (products, width) = (self.products(), self.width);
        vectorized!(|s| Runs::new(
            self.own,
            len,
            products.len() * BLOCK,
            #[inline(always)]
            |run, sums| {
                for (index, product) in products.iter().enumerate() {
                    let mut total = Block::splat(s, 0.0);
                    for row in run.clone() {
                        let row = &self.values[row * width..][..width];
                        let block = block_of(s, row, product.block);
                        let factor = match product.column {
                            Some(column) => Block::splat(s, row[column]),
                            None => block,
                        };
                        total = factor.mul_add(block, total);
                    }
                    (total * product.weight).store_slice(&mut sums[index * BLOCK..][..BLOCK]);
                }
            }
        ))
    }
}
