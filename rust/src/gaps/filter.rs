//! The filter through gaps, a row at a time: `predict`, then `weigh` or `reweigh`, then `settle`.

use super::Gaps;
use super::belief::Belief;
use super::others::{self, Others};
use super::quadratic::{add_scaled, flat_mut};
use super::states::States;
use crate::data::{Frame, Inputs, Source};
use crate::error::Result;
use crate::parallel;
use crate::simd::*;

/// Interrupts are looked for once in this many rows.
const CHECKPOINT_ROWS: usize = 64;

pub struct Filter<'a> {
    pub gaps: &'a Gaps<'a>,
    pub sequence: usize,
    /// The row that is being taken in, or comes next.
    pub row: usize,
    pub states: States<'a>,
    pub beliefs: Vec<Belief<'a>>,
    pub log_densities: Vec<Lanes>,
    pub is_scored: bool,
    /// As `Edge::lags`.
    pub lags: Vec<f64>,
    pub outputs: Vec<f64>,
    pub controls: Vec<f64>,
    given_transitions: Vec<f64>,
    /// None if the beliefs' parts are all the emissions.
    others: Option<Others>,
    first_rows: Frame,
}

impl<'a> Filter<'a> {
    pub fn new(gaps: &'a Gaps<'a>) -> Self {
        let row_of = |source| vec![0.0; gaps.data.table(source).width()];
        let covered: usize = gaps.patches.columns.iter().map(|columns| columns.len()).sum();
        let has_others = covered < gaps.width() || !row_of(Source::Precomputed).is_empty();
        Self {
            gaps,
            sequence: usize::MAX,
            row: 0,
            states: States::new(gaps.model.chain, gaps.num_states()),
            beliefs: gaps.parts.iter().map(|(_, dynamics)| Belief::new(dynamics)).collect(),
            log_densities: vec![Lanes::ZERO; gaps.num_states().div_ceil(LANES)],
            is_scored: false,
            lags: vec![0.0; gaps.width() * gaps.model.whole.num_lags()],
            outputs: row_of(Source::Obs),
            controls: row_of(Source::Controls),
            given_transitions: row_of(Source::Transitions),
            others: has_others.then(Others::default),
            first_rows: Frame::default(),
        }
    }

    /// Goes to the first row of a sequence.
    pub fn begin(&mut self, sequence: usize) -> Result<()> {
        let data = self.gaps.data;
        let start = others::start(self.gaps, sequence, &mut self.first_rows)?;
        self.restart(sequence, data.rows_of(sequence).start, &start);
        self.states.is_first = !data.resumed;
        data.edge.as_ref().map_or(Ok(()), |edge| self.resume(edge))
    }

    /// Goes to a row that lacks no lag, given the chain states' distribution at the row before.
    pub fn restart(&mut self, sequence: usize, row: usize, probabilities: &[f64]) {
        let (data, width) = (self.gaps.data, self.outputs.len());
        let step = row - data.rows_of(sequence).start;
        (self.sequence, self.row) = (sequence, row);
        self.states.set(probabilities, false);
        self.beliefs.iter_mut().for_each(|belief| belief.open(data, sequence, step));
        for (back, row) in (1..).zip(self.lags.rchunks_mut(width)) {
            for (column, lag) in row.iter_mut().enumerate() {
                *lag = Some(data.lag(sequence, step, back, column))
                    .filter(|x| !x.is_nan())
                    .unwrap_or(0.0);
            }
        }
    }

    /// Reads the row, and finds the distribution of its state and of its missing lags.
    pub fn predict(&mut self) -> Result<()> {
        if self.row % CHECKPOINT_ROWS == CHECKPOINT_ROWS - 1 {
            parallel::checkpoint()?;
        }
        let data = self.gaps.data;
        data.table(Source::Obs).read_row(self.row, &mut self.outputs);
        data.table(Source::Controls).read_row(self.row, &mut self.controls);
        data.table(Source::Transitions).read_row(self.row, &mut self.given_transitions);
        let inputs = Inputs {
            lags: &self.lags,
            width: self.outputs.len(),
            controls: &self.controls,
            transitions: &self.given_transitions,
            ..Inputs::default()
        };
        vectorized!(|s| {
            self.states.predict(s, &inputs);
            for belief in &mut self.beliefs {
                belief.window.read(&self.outputs, &self.controls);
                belief.mix(s, &self.states);
            }
        });
        Ok(())
    }

    /// Finds the row's log densities. The filter will go on until row `end`.
    pub fn weigh(&mut self, end: usize) -> Result<()> {
        self.is_scored = false;
        self.log_densities.iter_mut().for_each(|logs| *logs = Lanes::ZERO);
        if let Some(others) = &mut self.others {
            let out = flat_mut(&mut self.log_densities);
            self.is_scored = others.read(self.gaps, self.sequence, [self.row, end], out)?;
        }
        let is_early = self.gaps.is_early(self.sequence, self.row);
        let (data, has_others) = (self.gaps.data, self.others.is_some());
        for Belief { ahead, window, .. } in &mut self.beliefs {
            if !(has_others && window.cells.is_empty()) {
                ahead.prepare(window, data, self.row..data.ends[self.sequence]);
            }
        }
        self.update(!is_early);
        Ok(())
    }

    /// Like `weigh` for a row whose log densities are known: that at `position` in the patches.
    pub fn reweigh(&mut self, position: usize) {
        let size = self.states.size;
        let known = &self.gaps.patches.log_densities[position * (size + 1)..][..size];
        flat_mut(&mut self.log_densities)[..size].copy_from_slice(known);
        self.update(false);
    }

    /// Updates each belief. If the row `counts`, it adds the log densities that `others` lacks.
    fn update(&mut self, counts: bool) {
        vectorized!(|s| for belief in &mut self.beliefs {
            let wanted = counts && (self.others.is_none() || !belief.window.cells.is_empty());
            belief.update(s, &self.states, wanted);
            if wanted {
                add_scaled(&mut self.log_densities, splat(s, 1.0), &belief.log_densities);
                self.is_scored |= belief.num_scored > 0;
            }
        });
    }

    /// Takes the row in, and moves to the next.
    pub fn settle(&mut self) {
        let known = self.gaps.data.table(Source::Known);
        if let Some(known) =
            (known.width() > 0).then(|| known.get(self.row, 0)).filter(|&k| k >= 0.0)
        {
            let logs = flat_mut(&mut self.log_densities).iter_mut().enumerate();
            logs.filter(|(k, _)| *k != known as usize)
                .for_each(|(_, log)| *log = f64::NEG_INFINITY);
        }
        vectorized!(|s| {
            self.states.update(s, &self.log_densities);
            for belief in &mut self.beliefs {
                belief.recentre(s, &self.states);
                let (window, size) = (&belief.window, self.states.size);
                for (i, output) in window.missing_outputs() {
                    let is_diffuse = belief.is_diffuse
                        && (0..size)
                            .any(|k| self.states.is_reachable(k) && belief.diffuse.touches(k, i));
                    let mean = if is_diffuse { 0.0 } else { window.terms[window.cells[i]] };
                    self.outputs[window.dynamics.design.outputs.start + output] = mean;
                }
                belief.shift();
            }
        });
        if let Some(kept) = self.lags.len().checked_sub(self.outputs.len()) {
            self.lags.copy_within(self.outputs.len().., 0);
            for (lag, &output) in self.lags[kept..].iter_mut().zip(&self.outputs) {
                *lag = if output.is_nan() { 0.0 } else { output };
            }
        }
        self.row += 1;
    }

    /// Takes in the rows before `row`. The filter will go on until `end`.
    pub fn advance_to(&mut self, row: usize, end: usize) -> Result<()> {
        while self.row < row {
            self.predict()?;
            self.weigh(end)?;
            self.settle();
        }
        Ok(())
    }
}
