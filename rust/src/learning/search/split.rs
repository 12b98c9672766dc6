//! The best way to make two states of one. It reads only that state's rows, so proposing a split
//! for every state costs the same however many there are.

use rand::RngExt;
use rand::seq::SliceRandom;

use super::conjugate::{Prior, Scatter};
use super::features::Features;
use super::halves::{GUESSES, Whitened};
use super::stand_in::Partition;
use crate::error::Result;
use crate::random::Generator;

/// A split is found on at most this many values, or so many rows for each column if that is more.
const MOST_VALUES: usize = 240_000;
const ROWS_PER_COLUMN: usize = 100;
/// Those are taken in pieces of this many.
const PIECE: usize = 200;
/// The sweeps that improve the best first guess.
const SWEEPS: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trial {
    /// Every kind of first guess competes.
    Best,
    /// One kind, drawn at random. That is cheaper, and reaches splits that start slowly.
    Random,
}

pub struct Split {
    /// What the log-likelihood of the state's rows gains.
    pub gain: f64,
    /// The rows of the second half.
    pub moved: Vec<usize>,
}

/// A state with fewer rows is too small to estimate.
pub fn fewest_rows(features: &Features) -> usize {
    features.num_joint() + 2
}

/// None if the state with these rows is too small, or if no second state holds its own.
pub fn split(
    features: &Features,
    rows: &[usize],
    prior: &Prior,
    trial: Trial,
    generator: &mut Generator,
) -> Result<Option<Split>> {
    if rows.len() < 2 * fewest_rows(features) {
        return Ok(None);
    }
    let most_rows =
        (MOST_VALUES / features.values.ncols()).max(ROWS_PER_COLUMN * features.num_joint());
    let stride = rows.len().div_ceil(most_rows);
    let pieces = rows.chunks(PIECE).skip(generator.random_range(0..stride)).step_by(stride);
    let own = features.select(&pieces.flatten().copied().collect::<Vec<_>>());
    let whole = Scatter::new(&own, &own.usable);
    let white = Whitened::new(&own, &prior.posterior(&whole)?)?;

    let halves_of = |labels: Vec<i64>| {
        let members = own.members(&labels, 2);
        let smaller = usize::from(members[1].len() < members[0].len());
        let mut scatters = vec![Scatter::new(&own, &members[smaller])];
        scatters.insert(1 - smaller, whole.plus(-1.0, &scatters[0]));
        (members[smaller].len() >= fewest_rows(&own))
            .then_some(Partition::of_sums(labels, scatters))
    };
    let sweep = |halves: &Partition, on: &Features, generator: &mut Generator| {
        halves.draw(&own, on, &halves.regressions(&own, prior)?, 1, generator)
    };
    let as_one = Partition::of_sums(vec![0; own.num_rows()], vec![whole.clone()]);
    let unsplit = sweep(&as_one, &own, generator)?.1;
    let improved = |mut halves: Partition, times: usize, generator: &mut Generator| {
        let mut gain = 0.0;
        for _ in 0..times {
            let (labels, log_likelihood) = sweep(&halves, &own, generator)?;
            let Some(next) = halves_of(labels) else { return Ok(None) };
            (halves, gain) = (next, log_likelihood - unsplit);
        }
        Ok(Some((halves, gain))) as Result<_>
    };
    let mut kinds = GUESSES;
    kinds.shuffle(generator);
    let mut tried: Vec<(Partition, f64)> = Vec::new();
    for kind in kinds.into_iter().take(if trial == Trial::Best { GUESSES.len() } else { 1 }) {
        if let Some(halves) = halves_of(white.halves(kind, generator)) {
            tried.extend(improved(halves, 1, generator)?);
        }
    }
    let Some((halves, _)) = tried.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)) else {
        return Ok(None);
    };
    let Some((mut halves, mut gain)) = improved(halves, SWEEPS, generator)? else {
        return Ok(None);
    };
    if stride > 1 {
        gain *= rows.len() as f64 / own.num_rows() as f64;
        halves.labels = sweep(&halves, &features.select(rows), generator)?.0;
    }
    let moved = rows.iter().zip(halves.labels).filter(|(_, half)| *half == 1).map(|(&row, _)| row);
    Ok(Some(Split { gain, moved: moved.collect() }))
}
