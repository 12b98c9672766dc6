//! A sparse matrix as a few vector operations for each tile of neighbouring results.
//!
//! A *term* multiplies one vector of coefficients by a shifted copy of the row (a diagonal of the
//! matrix) or by one of its entries (a row of the matrix). A result that sums over very many
//! states is a *hub*: it is summed across the lanes first, and then enters as one more entry.

use std::ops::Range;

use crate::simd::LANES;

/// Vectors in a tile: enough independent sums to hide the latency of each.
pub const TILE: usize = 4;
/// A hub's sum across the lanes costs about as much as this many terms.
const HUB_COST: usize = 3;

/// Where a term reads the row. Positions count from the first state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Term {
    /// Consecutive states from here on, which may reach past either end by less than a tile.
    Shifted(i32),
    /// One state, or the sum of a hub, in all lanes.
    Single(i32),
}

pub struct Tiling {
    /// Vectors in a tile: 1 or 2 if that holds all states, and else `TILE`.
    pub tile: usize,
    pub num_tiles: usize,
    /// The state that each hub sums for.
    pub hubs: Vec<usize>,
    pub terms: Vec<Term>,
    /// The terms of each tile, and then those of each hub.
    bounds: Vec<usize>,
    /// For each entry, its place among the coefficients of all terms.
    pub places: Vec<usize>,
    /// The places that hold 1, to pass on the sum of a hub.
    pub hub_places: Vec<usize>,
}

/// The vectors in a tile, for a chain of this size.
pub fn tile_for(size: usize) -> usize {
    size.div_ceil(LANES).next_power_of_two().min(TILE)
}

/// Runs `body` with `name` as the vectors in a tile.
macro_rules! with_tile {
    ($tile:expr, |$name:ident| $body:expr) => {
        sized!($tile, [1, 2], 4, |$name| $body)
    };
}
pub(crate) use with_tile;

/// An entry of the matrix, with its index in the caller's order.
#[derive(Clone, Copy)]
struct Link {
    to: usize,
    from: usize,
    index: usize,
}

impl Tiling {
    /// Each entry is a result's state and the state that it sums over.
    pub fn new(size: usize, entries: impl Iterator<Item = (usize, usize)>) -> Self {
        let mut links: Vec<Link> =
            entries.enumerate().map(|(index, (to, from))| Link { to, from, index }).collect();
        links.sort_by_key(|link| (link.to, link.from));
        let (tile, places) = (tile_for(size), vec![0; links.len()]);
        let (width, num_tiles) = (tile * LANES, size.div_ceil(tile * LANES));
        let (hubs, terms, hub_places) = Default::default();
        let mut tiling = Self { tile, num_tiles, hubs, terms, bounds: vec![0], places, hub_places };

        let (mut tally, mut hub_links, mut rest) = (Tally::new(size), Vec::new(), &links[..]);
        for first in (0..size).step_by(width) {
            let own;
            (own, rest) = rest.split_at(rest.partition_point(|link| link.to < first + width));
            own.iter().for_each(|link| tally.add(link));
            for result in own.chunk_by(|a, b| a.to == b.to) {
                if tile > 1 && tally.is_hub(result, width) {
                    tiling.add_hub(result[0].to);
                    hub_links.push(result);
                    continue;
                }
                for link in result {
                    let term = tally.term_of(link, first, &mut tiling.terms);
                    tiling.places[link.index] = term * width + link.to - first;
                }
            }
            own.iter().for_each(|link| tally.clear(link));
            tiling.bounds.push(tiling.terms.len());
        }
        for result in hub_links {
            for part in result.chunk_by(|a, b| a.from / width == b.from / width) {
                for link in part {
                    tiling.places[link.index] = tiling.terms.len() * width + link.from % width;
                }
                tiling.terms.push(Term::Shifted((part[0].from / width * width) as i32));
            }
            tiling.bounds.push(tiling.terms.len());
        }
        tiling
    }

    fn add_hub(&mut self, state: usize) {
        let width = self.tile * LANES;
        self.hub_places.push(self.terms.len() * width + state % width);
        self.terms.push(Term::Single(self.hub_position(self.hubs.len()) as i32));
        self.hubs.push(state);
    }

    /// Where a row holds the sum of a hub: past the states, and a tile of padding.
    #[inline(always)]
    pub fn hub_position(&self, hub: usize) -> usize {
        (self.num_tiles + 1) * self.tile * LANES + hub
    }

    /// The terms of a tile. Hub `h` counts as tile `num_tiles + h`.
    #[inline(always)]
    pub fn terms_of(&self, tile: usize) -> Range<usize> {
        self.bounds[tile]..self.bounds[tile + 1]
    }

    /// Roughly the multiply-adds of vectors in one product.
    pub fn work(&self) -> usize {
        (self.terms.len() + HUB_COST * self.hubs.len()) * self.tile
    }
}

/// How many of a tile's entries each possible term would serve, and its index once it is in use.
struct Tally {
    size: usize,
    /// By diagonal, and then by state.
    candidates: Vec<(usize, Option<usize>)>,
}

impl Tally {
    fn new(size: usize) -> Self {
        Self { size, candidates: vec![(0, None); 3 * size] }
    }

    fn keys(&self, link: &Link) -> [usize; 2] {
        [self.size + link.from - link.to, 2 * self.size + link.from]
    }

    fn add(&mut self, link: &Link) {
        self.keys(link).into_iter().for_each(|key| self.candidates[key].0 += 1);
    }

    fn clear(&mut self, link: &Link) {
        self.keys(link).into_iter().for_each(|key| self.candidates[key] = (0, None));
    }

    /// Whether a result's share of the terms that it would use is more than a hub costs.
    fn is_hub(&self, result: &[Link], width: usize) -> bool {
        let sharers = |link| self.keys(link).map(|key| self.candidates[key].0).into_iter().max();
        let share: f64 = result.iter().filter_map(sharers).map(|count| 1.0 / count as f64).sum();
        let parts = result.chunk_by(|a, b| a.from / width == b.from / width).count();
        share > (parts + HUB_COST + 1) as f64
    }

    /// The term that serves the most entries of the tile that begins at `first`.
    fn term_of(&mut self, link: &Link, first: usize, terms: &mut Vec<Term>) -> usize {
        let [diagonal, single] = self.keys(link);
        let (key, term) = if self.candidates[diagonal].0 > self.candidates[single].0 {
            (diagonal, Term::Shifted((first + link.from) as i32 - link.to as i32))
        } else {
            (single, Term::Single(link.from as i32))
        };
        *self.candidates[key].1.get_or_insert_with(|| {
            terms.push(term);
            terms.len() - 1
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_band_takes_a_term_for_each_diagonal() {
        let entries = (0..320).flat_map(|i| (i..320.min(i + 3)).map(move |j| (j, i)));
        let tiling = Tiling::new(320, entries);
        assert_eq!((tiling.terms.len(), tiling.hubs.len()), (3 * tiling.num_tiles, 0));
    }

    #[test]
    fn a_state_that_all_others_enter_is_a_hub_forward_and_one_term_backward() {
        let entries =
            || (0..320).flat_map(|i| [(i, (i + 1) % 320), (i, 5)]).filter(|&at| at != (4, 5));
        let forward = Tiling::new(320, entries().map(|(i, j)| (j, i)));
        assert_eq!(forward.hubs, [5]);
        let backward = Tiling::new(320, entries());
        assert!(backward.hubs.is_empty() && backward.terms.len() <= 2 * backward.num_tiles + 1);
    }
}
