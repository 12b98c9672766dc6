//! Which rows of large data the search reads.

use std::ops::Range;

use rand::RngExt;

use crate::random::Generator;
use crate::simd::chunks;

/// A sample has at least this many rows, so many for each pair of states (with more states the
/// rarest is rarer still), and so many for each state and column.
const FEWEST_ROWS: usize = 20_000;
const ROWS_PER_PAIR: usize = 1200;
const ROWS_PER_COLUMN: usize = 150;
/// It holds about this many numbers at most: 400 MB.
const MOST_VALUES: usize = 50_000_000;
/// Data that is only this much larger is read whole.
const NEARLY_ALL: f64 = 1.5;
/// Long enough to show several transitions of a sticky chain.
const STRETCH: usize = 400;
/// Labelled rows are taken in pieces of this many.
const LABELLED_PIECE: usize = 50;
const FEWEST_SEQUENCES: usize = 8;

/// The size of the data.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    pub num_rows: usize,
    pub num_sequences: usize,
    /// All columns of the regression, and those of them that are estimated together.
    pub num_columns: usize,
    pub num_joint: usize,
}

impl Extent {
    /// The rows of a sample, or None if it had better be all of them.
    pub fn sample_size(&self, num_states: usize) -> Option<usize> {
        let wanted =
            num_states * (ROWS_PER_PAIR * num_states).max(ROWS_PER_COLUMN * self.num_joint);
        let room = MOST_VALUES / (self.num_columns + num_states / 2);
        let is_small = self.num_rows as f64 <= NEARLY_ALL * wanted.max(FEWEST_ROWS) as f64;
        (!is_small || self.num_rows > room).then_some(wanted.max(FEWEST_ROWS).min(room))
    }

    /// About `size` rows. Each stretch lies at random within its share, so that no period of the
    /// data can hide from them. With `single_rows` they only point at sequences to take whole.
    pub fn spread(
        &self,
        size: usize,
        single_rows: bool,
        generator: &mut Generator,
    ) -> Vec<Range<usize>> {
        let (len, count) = match single_rows {
            true => (1, (size * self.num_sequences / self.num_rows).max(FEWEST_SEQUENCES)),
            false => (STRETCH, size.div_ceil(STRETCH)),
        };
        let within = |share: Range<usize>| {
            let start = share.start + generator.random_range(0..=share.len().saturating_sub(len));
            start..share.end.min(start + len)
        };
        chunks(self.num_rows, self.num_rows.div_ceil(count)).map(within).collect()
    }
}

/// The pieces that hold known states: all, or about `size` rows shared evenly among the states.
pub fn labelled(known: &[i64], num_states: usize, size: usize) -> Vec<Range<usize>> {
    let mut pieces: Vec<Vec<Range<usize>>> = vec![Vec::new(); num_states];
    for rows in chunks(known.len(), LABELLED_PIECE) {
        for &state in known[rows.clone()].iter().filter(|&&state| state >= 0) {
            if pieces[state as usize].last() != Some(&rows) {
                pieces[state as usize].push(rows.clone());
            }
        }
    }
    let most = (size / num_states / LABELLED_PIECE).max(1);
    let thinned = |own: Vec<Range<usize>>| {
        let stride = own.len().div_ceil(most).max(1);
        own.into_iter().step_by(stride)
    };
    pieces.into_iter().flat_map(thinned).collect()
}

/// The same rows, in order and each once.
pub fn united(mut stretches: Vec<Range<usize>>) -> Vec<Range<usize>> {
    stretches.sort_by_key(|rows| rows.start);
    stretches.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        if touches {
            kept.end = kept.end.max(next.end);
        }
        touches
    });
    stretches
}
