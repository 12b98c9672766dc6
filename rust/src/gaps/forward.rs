//! The filter's first pass over the stretches, which leaves their log densities.
//!
//! A stretch needs the filtered probabilities of the row before it. A chain that mixes forgets, so
//! far from the last stretch they come from a short run-up, once two different starts agree.

use super::Gaps;
use super::filter::Filter;
use super::quadratic::flat;
use crate::data::{Edge, Inputs, Sink, Source, Stretch};
use crate::error::Result;
use crate::{memory, parallel};

/// The first run-up to try, in rows, and the factor by which a failed one grows.
const RUN_UP: usize = 16;
const GROWTH: usize = 3;
/// Two starts agree if their probabilities do to this share.
const AGREEMENT: f64 = 1e-11;
/// A chain with a less likely transition is never taken to forget.
const LEAST_MIXING: f64 = 1e-30;

/// Takes a filter to the first row of stretch after stretch.
struct Seeker<'a> {
    filter: Filter<'a>,
    /// The two filters of a run-up.
    probes: Option<[Filter<'a>; 2]>,
    /// The least probability of a transition, if the chain mixes.
    least: Option<f64>,
    run_up: usize,
}

impl Seeker<'_> {
    fn seek(&mut self, stretch: &Stretch) -> Result<()> {
        let (gaps, Stretch { sequence, rows, .. }) = (self.filter.gaps, stretch);
        let is_begun = self.filter.sequence == *sequence;
        let known = if is_begun { self.filter.row } else { gaps.data.rows_of(*sequence).start };
        let mut run_up = self.run_up;
        while let Some(least) = self.least.filter(|_| GROWTH * run_up < rows.start - known) {
            let from = gaps.whole_row_up_to(rows.start - run_up);
            if GROWTH * (rows.start - from) >= rows.start - known {
                break;
            }
            if self.forgets(stretch, from, least)? {
                self.run_up = (run_up - run_up / 8).max(RUN_UP);
                return Ok(());
            }
            run_up = GROWTH * (rows.start - from);
        }
        if !is_begun {
            self.filter.begin(*sequence)?;
        }
        self.filter.advance_to(rows.start, rows.end)
    }

    /// Runs up to a stretch from two distributions at row `from`, and keeps the result if they agree.
    fn forgets(&mut self, stretch: &Stretch, from: usize, least: f64) -> Result<bool> {
        let (gaps, size) = (self.filter.gaps, self.filter.states.of_chain().len());
        let probes = self.probes.get_or_insert_with(|| [Filter::new(gaps), Filter::new(gaps)]);
        let mut start: Vec<f64> =
            (1..=size).map(|k| (2 * k) as f64 / (size * (size + 1)) as f64).collect();
        for probe in probes.iter_mut() {
            probe.restart(stretch.sequence, from, &start);
            probe.advance_to(stretch.rows.start, stretch.rows.end)?;
            start.reverse();
        }
        let mut pairs = probes[0].states.of_chain().iter().zip(probes[1].states.of_chain());
        let agree = pairs.all(|(a, b)| (a - b).abs() <= AGREEMENT * (a + least));
        if agree {
            std::mem::swap(&mut self.filter, &mut probes[0]);
        }
        Ok(agree)
    }
}

impl Gaps<'_> {
    /// The last row up to `row` that lacks no lag, or else begins a sequence.
    fn whole_row_up_to(&self, row: usize) -> usize {
        let stretches = &self.patches.stretches;
        let next = stretches.get(stretches.partition_point(|own| own.rows.end <= row));
        next.map_or(row, |own| own.rows.start.min(row))
    }

    /// The least probability of a transition, with any regressors at zero, if the chain mixes.
    fn least_transition(&self) -> Option<f64> {
        let (transitions, size) = (&self.model.chain.transitions, self.model.chain.num_states());
        let mut values = Vec::new();
        if let Some(varying) = transitions.varying() {
            let widths =
                [Source::Controls, Source::Transitions].map(|s| self.data.table(s).width());
            let [controls, transitions] = widths.map(|width| vec![0.0; width]);
            let lags = vec![0.0; self.width() * self.model.whole.num_lags()];
            let inputs = Inputs {
                lags: &lags,
                width: self.width(),
                controls: &controls,
                transitions: &transitions,
                ..Inputs::default()
            };
            values.resize(size * size, 0.0);
            values.chunks_mut(size).enumerate().for_each(|(k, row)| varying.row(k, &inputs, row));
        }
        let values = self.model.chain.matrix().map_or(&values, |matrix| &matrix.values);
        let least = values.iter().copied().fold(1.0, f64::min);
        (values.len() == size * size && least >= LEAST_MIXING).then_some(least)
    }

    pub(super) fn filter(&mut self, keeps_edges: bool) -> Result<()> {
        let (size, num_chain_states) = (self.num_states(), self.model.chain.num_states());
        let (width, stretches) =
            (if self.model.is_recurrent() { self.width() } else { 0 }, &self.patches.stretches);
        // The smoothed probabilities will take as much again as the log densities.
        let num_values = self.num_rows() as f64 * (2 * size + 1 + width) as f64
            + stretches.len() as f64 * num_chain_states as f64
            + (3 * parallel::num_threads()) as f64 * (size as f64).powi(2);
        memory::require(8.0 * num_values, "integrating out the missing lags")?;
        let mut log_densities = vec![0.0; self.num_rows() * (size + 1)];
        let mut filled = vec![0.0; self.num_rows() * width];
        let mut before = vec![0.0; stretches.len() * num_chain_states];
        let (densities_out, filled_out) =
            (Sink::new(&mut log_densities, size + 1), Sink::new(&mut filled, width));
        let (before_out, least) =
            (Sink::new(&mut before, num_chain_states), self.least_transition());
        let (tasks, worth_threads) = self.tasks(least.is_some());
        let edges = parallel::map(tasks.len(), worth_threads, |task| {
            let mut seeker =
                Seeker { filter: Filter::new(self), probes: None, least, run_up: RUN_UP };
            let mut edges: Vec<(usize, Edge)> = Vec::new();
            for index in tasks[task].clone() {
                let (stretch, end) = (&stretches[index], self.data.ends[stretches[index].sequence]);
                seeker.seek(stretch)?;
                let filter = &mut seeker.filter;
                before_out.set_row(index, filter.states.of_chain());
                let is_near = |next: &Stretch| next.rows.start < stretch.rows.end + GROWTH * RUN_UP;
                let reach = if stretches.get(index + 1).is_some_and(is_near) {
                    end
                } else {
                    stretch.rows.end
                };
                for position in stretch.first..stretch.first + stretch.rows.len() {
                    filter.predict()?;
                    filter.weigh(reach)?;
                    densities_out.set_row(position, &flat(&filter.log_densities)[..size]);
                    densities_out.set(position, size, f64::from(filter.is_scored));
                    filter.settle();
                    filled_out.set_row(position, &filter.outputs[..width]);
                }
                if keeps_edges && filter.row == end {
                    edges.push((stretch.sequence, filter.edge()));
                }
            }
            Ok(edges)
        })?;
        (self.patches.log_densities, self.patches.filled) = (log_densities, filled);
        (self.before, self.edges) = (before, edges.concat());
        Ok(())
    }

    /// Shows `visit` each stretch once more, with the filter at its first row and its task's sum.
    pub(super) fn replay<T: Send>(
        &self,
        zero: impl Fn() -> T + Sync,
        visit: impl Fn(&Stretch, &mut Filter, &mut T) -> Result<()> + Sync,
        finish: impl Fn(&mut T) + Sync,
    ) -> Result<Vec<T>> {
        let ((tasks, worth_threads), size) = (self.tasks(true), self.model.chain.num_states());
        parallel::map(tasks.len(), worth_threads, |task| {
            let (mut filter, mut sum) = (Filter::new(self), zero());
            for index in tasks[task].clone() {
                let stretch = &self.patches.stretches[index];
                if stretch.rows.start == self.data.rows_of(stretch.sequence).start {
                    filter.begin(stretch.sequence)?;
                } else {
                    filter.restart(
                        stretch.sequence,
                        stretch.rows.start,
                        &self.before[index * size..][..size],
                    );
                }
                visit(stretch, &mut filter, &mut sum)?;
            }
            finish(&mut sum);
            Ok(sum)
        })
    }
}
