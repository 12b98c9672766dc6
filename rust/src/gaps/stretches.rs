//! Where the gaps are, and how the work on them is shared out.

use std::ops::Range;

use super::Gaps;
use crate::data::{Data, Source, Stretch, TASK_COST};
use crate::error::Result;

/// Enough tasks to keep threads evenly busy. Each pays for its own start and its own sums.
const NUM_TASKS: usize = 16;
const LEAST_TASK_ROWS: usize = 1024;
/// Roughly the cycles that the filter spends on a row, besides its regressions.
const ROW_COST: usize = 200;

/// How many rows of history a sequence has. Empty rows at its far end are no gap, but absent.
pub fn history_len(data: &Data, sequence: usize) -> usize {
    let (Some(history), width) = (data.history, data.table(Source::Obs).width().max(1)) else {
        return 0;
    };
    let len = history.num_columns();
    let is_there = |&entry: &usize| data.edge.is_some() || !history.get(sequence, entry).is_nan();
    (0..len).find(is_there).map_or(0, |first| (len - first).div_ceil(width))
}

/// The latest row of a sequence's history that lacks one of `columns`, counted back from 1.
fn latest_in_history(data: &Data, sequence: usize, columns: &[Range<usize>]) -> Option<usize> {
    let lacks = |back, column| data.lag(sequence, 0, back, column).is_nan();
    (1..=history_len(data, sequence))
        .find(|&back| columns.iter().flat_map(Range::clone).any(|column| lacks(back, column)))
}

pub fn has_gaps(data: &Data) -> Result<bool> {
    let obs = data.table(Source::Obs);
    let all = 0..obs.width();
    let in_history = |own| latest_in_history(data, own, std::slice::from_ref(&all)).is_some();
    Ok(!obs.incomplete_rows()?.is_empty()
        || data.history.is_some() && (0..data.ends.len()).any(in_history))
}

/// Each row that lacks one of `columns`, with the `num_lags` rows after it.
pub fn find(data: &Data, columns: &[Range<usize>], num_lags: usize) -> Result<Vec<Stretch>> {
    let (obs, mut stretches) = (data.table(Source::Obs), Vec::<Stretch>::new());
    let mut add = |sequence: usize, rows: Range<usize>| {
        let end = rows.end.min(data.ends[sequence]);
        match stretches.last_mut() {
            Some(last) if last.sequence == sequence && rows.start < last.rows.end => {
                last.rows.end = end
            }
            last => {
                let first = last.map_or(0, |last| last.first + last.rows.len());
                stretches.push(Stretch { sequence, rows: rows.start..end, first })
            }
        }
    };
    let is_all = columns.iter().map(Range::len).sum::<usize>() == obs.width();
    let lacks = |&row: &usize| {
        is_all || columns.iter().flat_map(Range::clone).any(|column| obs.get(row, column).is_nan())
    };
    let mut rows = obs.incomplete_rows()?.iter().flat_map(Range::clone).filter(lacks).peekable();
    for sequence in 0..data.ends.len() {
        let Range { start, end } = data.rows_of(sequence);
        if let Some(back) = latest_in_history(data, sequence, columns).filter(|&b| b <= num_lags) {
            add(sequence, start..start + num_lags + 1 - back);
        }
        while let Some(row) = rows.next_if(|&row| row < end) {
            add(sequence, row..row + 1 + num_lags);
        }
    }
    Ok(stretches)
}

/// For each sequence, the steps until it has shown as many cells as `required_lags` whole rows.
///
/// By then a model with that many lags or fewer has met the cells that it conditions on, so all
/// such models score the same ones.
pub fn openings(data: &Data) -> Vec<usize> {
    let (obs, num_lags) = (data.table(Source::Obs), data.required_lags);
    let count =
        |cell: &dyn Fn(usize) -> f64| (0..obs.width()).filter(|&c| !cell(c).is_nan()).count();
    let opening = |sequence: usize| {
        let of_history = |back| count(&|column| data.lag(sequence, 0, back, column));
        let mut seen: usize = (1..=num_lags).map(of_history).sum();
        let is_early = |&row: &usize| {
            let is_short = seen < num_lags * obs.width();
            seen += count(&|column| obs.get(row, column));
            is_short
        };
        data.rows_of(sequence).take_while(is_early).count()
    };
    (0..if num_lags > 0 { data.ends.len() } else { 0 }).map(opening).collect()
}

impl Gaps<'_> {
    /// Runs of stretches, each for one task, and whether they are worth threads. Unless it
    /// `cuts_sequences`, a task has all the stretches of its sequences.
    pub(super) fn tasks(&self, cuts_sequences: bool) -> (Vec<Range<usize>>, bool) {
        let (stretches, mut tasks) = (&self.patches.stretches, Vec::new());
        let least = (self.num_rows() / NUM_TASKS).max(LEAST_TASK_ROWS);
        let mut first = 0;
        for (index, pair) in stretches.windows(2).enumerate() {
            if pair[1].first - stretches[first].first >= least
                && (cuts_sequences || pair[0].sequence != pair[1].sequence)
            {
                tasks.push(first..index + 1);
                first = index + 1;
            }
        }
        tasks.extend((first < stretches.len()).then_some(first..stretches.len()));
        let regressions =
            self.parts.iter().map(|(_, d)| d.num_blocks * d.num_outputs * d.num_terms);
        (tasks, self.num_rows() * (ROW_COST + regressions.sum::<usize>()) >= 2 * TASK_COST)
    }

    /// Whether `Data::required_lags` leaves a row unscored.
    pub(super) fn is_early(&self, sequence: usize, row: usize) -> bool {
        let opening = self.patches.openings.get(sequence);
        opening.is_some_and(|steps| row < self.data.rows_of(sequence).start + steps)
    }
}
