//! Sequences where the caller keeps them, and how they get into lanes.

mod design;
mod frame;
mod patches;
mod plan;
mod scan;
mod sink;
mod support;
mod table;
#[cfg(test)]
mod tests;

pub use design::{Design, Inputs};
pub use frame::Frame;
pub use patches::{Edge, MissingLags, Patches, Stretch};
pub use plan::{Plan, Segment, TASK_COST, most_tasks};
pub use scan::{CostlyGap, OutputScales, costly_gap, scales};
pub use sink::Sink;
pub use support::Support;
pub use table::{Block, Strided, Table};

/// The tables that have a row for each step. Any of them may have no columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Obs,
    Controls,
    /// Log densities for each state, in place of the emissions' own.
    Densities,
    /// The matrix of the transition into each step, by rows.
    Transitions,
    /// The state of each step, or -1.
    Known,
    /// Posterior probabilities from elsewhere.
    Weights,
    /// Log densities for each state that come with the data, and add to those of the other parts.
    Precomputed,
}

impl Source {
    pub const ALL: [Self; 7] = [
        Self::Obs,
        Self::Controls,
        Self::Densities,
        Self::Transitions,
        Self::Known,
        Self::Weights,
        Self::Precomputed,
    ];

    pub fn name(self) -> &'static str {
        ["obs", "controls", "densities", "transitions", "known_states", "posterior", "precomputed"]
            [self as usize]
    }
}

#[derive(Clone, Default)]
pub struct Data<'a> {
    /// Cumulative lengths. No sequence is empty, and none spans two blocks of a table.
    pub ends: &'a [usize],
    pub tables: [Table<'a>; Source::ALL.len()],
    /// For each sequence, the rows of `obs` before it, end to end.
    pub history: Option<Strided<'a, f64>>,
    /// For each sequence, the controls of the rows before it, from the latest back.
    pub past_controls: Option<Strided<'a, f64>>,
    /// For each sequence, the log distribution of its first step, in place of the model's.
    pub starts: Option<Strided<'a, f64>>,
    /// Whether `starts` is the distribution of the step before the first instead.
    pub resumed: bool,
    /// Rows that lack this many lags are not scored, even if the model reads fewer.
    pub required_lags: usize,
    /// For a lone sequence, what is known of the cells that `history` lacks.
    pub edge: Option<std::sync::Arc<Edge>>,
    /// Whether rows that lack a lag are passed over, even where it could be integrated out.
    pub skips_gaps: bool,
    /// Set once the missing lags have been integrated out under one model.
    pub patches: Option<&'a Patches>,
}

impl<'a> Data<'a> {
    pub fn new(ends: &'a [usize]) -> Self {
        Self { ends, ..Self::default() }
    }

    pub fn with(mut self, source: Source, table: Table<'a>) -> Self {
        self.tables[source as usize] = table;
        self
    }

    pub fn table(&self, source: Source) -> &Table<'a> {
        &self.tables[source as usize]
    }

    pub fn num_rows(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    pub fn rows_of(&self, sequence: usize) -> std::ops::Range<usize> {
        sequence.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[sequence]
    }

    /// Control `column`, `back` rows before `step`. Rows before `past_controls` have the earliest
    /// controls that are known.
    pub fn control_lag(&self, sequence: usize, step: usize, back: usize, column: usize) -> f64 {
        let controls = self.table(Source::Controls);
        let num_past = self.past_controls.map_or(0, |rows| rows.num_columns() / controls.width());
        match self.past_controls.zip(back.saturating_sub(step).min(num_past).checked_sub(1)) {
            Some((rows, row)) => rows.get(sequence, row * controls.width() + column),
            None => controls.get(self.rows_of(sequence).start + step.saturating_sub(back), column),
        }
    }

    /// Output `column`, `back` rows before `step`. NaN where there is no history.
    pub fn lag(&self, sequence: usize, step: usize, back: usize, column: usize) -> f64 {
        let obs = self.table(Source::Obs);
        if back <= step {
            return obs.get(self.rows_of(sequence).start + step - back, column);
        }
        let from_history = |history: &Strided<f64>| {
            let row = history.num_columns().checked_sub((back - step) * obs.width())?;
            Some(history.get(sequence, row + column))
        };
        self.history.as_ref().and_then(from_history).unwrap_or(f64::NAN)
    }
}
