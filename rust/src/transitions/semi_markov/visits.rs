//! The E-step as a sum over whole visits, which is several times quicker than a chain of ages.
//!
//! A visit's weight is the product of its densities, and the probability of its length enters only
//! when it ends. So a step only shifts the weights by one age, and takes their product with a table.
//!
//! Every weight and density has a floor, so the sums are upper bounds. If the floors or the
//! durations beyond the tables could have a share in them, the chain of ages has to do the work.

use std::ops::Range;

use super::ages::{chances, survival};
use crate::data::Sink;
use crate::error::Result;
use crate::linalg::add_to;
use crate::parallel;
use crate::simd::*;

/// The least weight and relative density. The product of two is still a normal number.
const FLOOR: f64 = 1e-150;
/// The floors' share is below `FLOOR` times the sum of all backward weights.
const MOST_BACKWARD: f64 = 1e100;
/// So many expected rows in visits that are longer than their table change no result.
const HARMLESS_ROWS: f64 = 1e-10;
const ROWS_BETWEEN_CHECKS: usize = 4096;
const ROWS_AHEAD: usize = 16;

/// The distribution of the length of a visit. An index is an age less 1.
pub(super) struct Lengths {
    /// Where its tallies lie.
    rungs: Range<usize>,
    /// The probability of each length, in an even number of vectors.
    table: Vec<Lanes>,
    /// The probability of reaching each age, and of outlasting them all.
    reaching: Vec<f64>,
    /// The probability of going on, for a visit that has outlasted them.
    staying: f64,
}

impl Lengths {
    pub(super) fn new(rungs: Range<usize>, odds: &[f64]) -> Self {
        let len = rungs.len();
        let mut reaching: Vec<f64> = survival(odds).take(len + 1).collect();
        reaching.resize(len + 1, 0.0);
        let mut table = vec![Lanes::ZERO; len.div_ceil(LANES).next_multiple_of(2)];
        for (index, probability) in
            bytemuck::cast_slice_mut::<Lanes, f64>(&mut table)[..len].iter_mut().enumerate()
        {
            *probability = reaching[index] * chances(odds[index])[1];
        }
        Self { rungs, table, reaching, staying: chances(odds[len - 1])[0] }
    }

    #[inline(always)]
    fn probabilities(&self) -> &[f64] {
        bytemuck::cast_slice(&self.table)
    }
}

/// The weights of the visits to one state that began at each recent step, the latest first.
struct Window {
    weights: Vec<Lanes>,
    /// The weights of every step, summed with a factor each.
    sums: Vec<Lanes>,
}

impl Window {
    #[inline(always)]
    fn weight(&self, index: usize) -> f64 {
        bytemuck::cast_slice::<Lanes, f64>(&self.weights)[index]
    }

    /// Adds a visit, and takes all through a row. Returns the weight of those that end there, and
    /// of all. With `TALLIES`, the weights join `sums`, times `factor`.
    #[inline(always)]
    fn step<S: Simd, const TALLIES: bool>(
        &mut self,
        s: S,
        lengths: &Lengths,
        step: usize,
        [entering, gain, factor]: [f64; 3],
    ) -> [f64; 2] {
        let width = self.weights.len();
        let weights = &mut self.weights[..(step / LANES + 1).next_multiple_of(2).min(width)];
        let pairs = weights.as_chunks_mut::<2>().0;
        let table = &lengths.table.as_chunks::<2>().0[..pairs.len()];
        let sums = &mut self.sums.as_chunks_mut::<2>().0[..pairs.len()];
        let (mut ending, mut total) = ([splat(s, 0.0); 2], [splat(s, 0.0); 2]);
        let mut younger = splat(s, entering);
        for at in 0..pairs.len() {
            for i in 0..2 {
                let own = pairs[at][i].load(s);
                let weight = younger.slide::<{ LANES - 1 }>(own).mul_add(gain, FLOOR);
                younger = own;
                pairs[at][i].store(weight);
                ending[i] = weight.mul_add(table[at][i].load(s), ending[i]);
                total[i] += weight;
                if TALLIES {
                    sums[at][i].store(weight.mul_add(factor, sums[at][i].load(s)));
                }
            }
        }
        [(ending[0] + ending[1]).reduce_sum(), (total[0] + total[1]).reduce_sum()]
    }
}

/// Expected numbers, over some sequences.
pub struct Tally {
    /// Of the relative densities.
    pub log_likelihood: f64,
    pub starts: Vec<f64>,
    /// The steps from each state into each, by rows.
    pub transitions: Vec<f64>,
    /// For each rung: the visits that ended at that age, and those that a sequence's end left there.
    pub ended: Vec<f64>,
    pub censored: Vec<f64>,
}

impl Tally {
    pub fn merge(mut self, other: Self) -> Self {
        self.log_likelihood += other.log_likelihood;
        add_to(&mut self.starts, &other.starts);
        add_to(&mut self.transitions, &other.transitions);
        add_to(&mut self.ended, &other.ended);
        add_to(&mut self.censored, &other.censored);
        self
    }
}

pub struct Visits {
    /// For each state, those of a sequence's first visit and of the others.
    pub(super) first: Vec<Lengths>,
    pub(super) later: Vec<Lengths>,
    /// Each origin, destination and probability.
    pub(super) jumps: Vec<(usize, usize, f64)>,
}

/// The forward weights of one state at one row.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Cell {
    /// The density, times the row's rescaling.
    gain: f64,
    /// Of a visit that begins here, before the row; of one that ends here; and of one that has
    /// outlasted its table.
    entering: f64,
    ending: f64,
    overdue: f64,
}

/// One sequence's rows of the table, and the workspace for them.
struct Sweeps<'a> {
    visits: &'a Visits,
    table: Sink<'a>,
    len: usize,
    windows: &'a mut [Window],
    tally: &'a mut Tally,
    cells: Scratch<Cell>,
    /// For each state, the weight of the first visit at each row that its table reaches.
    firsts: Vec<Vec<f64>>,
}

impl Sweeps<'_> {
    /// Returns the log of what rescaling took.
    fn forward(&mut self, start: &[f64]) -> Result<f64> {
        let (Visits { first, later, jumps }, size) = (self.visits, start.len());
        let (mut overdue, mut entering) = (vec![0.0; size], vec![0.0; size]);
        let (mut factor, mut exponent) = (1.0, 0);
        for steps in chunks(self.len, ROWS_BETWEEN_CHECKS) {
            parallel::checkpoint()?;
            vectorized!(|s| for t in steps {
                let (row, mut total) = (&mut self.cells[t * size..][..size], 0.0);
                for k in 0..size {
                    let (gain, window, own) =
                        (self.table.get(t, k).max(FLOOR) * factor, &mut self.windows[k], &later[k]);
                    let [mut ending, sum] =
                        window.step::<_, false>(s, own, t, [entering[k], gain, 0.0]);
                    let (beyond, len) = (overdue[k] * gain + FLOOR, own.rungs.len());
                    overdue[k] = beyond * own.staying + window.weight(len - 1) * own.reaching[len];
                    if t < len {
                        let weight = self.firsts[k].last().unwrap_or(&start[k]) * gain + FLOOR;
                        self.firsts[k].push(weight);
                        ending += weight * first[k].probabilities()[t];
                        overdue[k] +=
                            if t + 1 == len { weight * first[k].reaching[len] } else { 0.0 };
                        total += weight;
                    }
                    row[k] = Cell {
                        gain,
                        entering: std::mem::take(&mut entering[k]),
                        ending,
                        overdue: beyond,
                    };
                    total += sum;
                }
                for &(from, to, probability) in jumps {
                    entering[to] += row[from].ending * probability;
                }
                // A power of two rescales without rounding.
                let power =
                    if t + 1 < self.len { (total.to_bits() >> 52) as i64 - 1023 } else { 0 };
                (factor, exponent) =
                    (f64::from_bits(((1023 - power) as u64) << 52), exponent + power);
            });
        }
        Ok(exponent as f64 * std::f64::consts::LN_2)
    }

    /// Tallies the visits that the last row cuts short. Returns the scaled likelihood, and each
    /// state's probability at that row.
    fn conclude(&mut self) -> (f64, Vec<f64>) {
        let (Visits { first, later, .. }, last) = (self.visits, self.len - 1);
        let mut visits = Vec::new();
        for (k, (window, own)) in self.windows.iter().zip(later).enumerate() {
            for index in 0..own.rungs.len().min(last) {
                visits.push((
                    k,
                    own.rungs.start + index,
                    window.weight(index) * own.reaching[index],
                ));
            }
        }
        let num_later = visits.len();
        for (k, (weights, own)) in self.firsts.iter().zip(first).enumerate() {
            visits.extend(
                weights
                    .get(last)
                    .map(|weight| (k, own.rungs.start + last, weight * own.reaching[last])),
            );
        }
        let (total, mut smoothed) =
            (visits.iter().map(|own| own.2).sum::<f64>(), vec![0.0; later.len()]);
        for (at, (k, rung, weight)) in visits.into_iter().enumerate() {
            self.tally.censored[rung] += weight / total;
            self.tally.starts[k] += if at < num_later { 0.0 } else { weight / total };
            smoothed[k] += weight / total;
        }
        (total, smoothed)
    }

    /// Puts the smoothed probabilities in the table. Returns whether all is exact.
    fn backward(&mut self, likelihood: f64, mut smoothed: Vec<f64>) -> Result<bool> {
        let (Visits { first, later, jumps }, size) = (self.visits, smoothed.len());
        // The weights of the later rows, given a visit that lasts to the end, ends or begins here.
        let (mut lasting, mut ending, mut entering) =
            (vec![likelihood.recip(); size], vec![0.0; size], vec![0.0; size]);
        let last_row = &self.cells[(self.len - 1) * size..][..size];
        let mut overdue = last_row.iter().map(|own| own.overdue / likelihood).sum::<f64>();
        let mut bound = likelihood.recip();
        for steps in chunks(self.len, ROWS_BETWEEN_CHECKS) {
            parallel::checkpoint()?;
            vectorized!(|s| for step in steps {
                let t = self.len - 1 - step;
                // The processor does not foresee reads that go backwards in such small strides.
                let ahead = &self.cells[t.saturating_sub(ROWS_AHEAD) * size..][..size];
                ahead.iter().for_each(|cell| prefetch_at(cell));
                let (row, tally) = (&self.cells[t * size..][..size], &mut *self.tally);
                for &(from, to, probability) in jumps {
                    ending[from] += probability * entering[to];
                    tally.transitions[from * size + to] +=
                        row[from].ending * probability * entering[to];
                }
                for k in 0..size {
                    let (cell, own, after) = (row[k], &later[k], std::mem::take(&mut ending[k]));
                    let [future, sum] = self.windows[k].step::<_, true>(
                        s,
                        own,
                        step,
                        [after, cell.gain, cell.entering],
                    );
                    entering[k] = future;
                    if step < own.rungs.len() {
                        lasting[k] = lasting[k] * cell.gain + FLOOR;
                        entering[k] += lasting[k] * own.reaching[step];
                        bound += lasting[k];
                    }
                    if let Some(weight) = self.firsts[k].get(t) {
                        let count = weight * first[k].probabilities()[t] * after;
                        tally.ended[first[k].rungs.start + t] += count;
                        tally.starts[k] += count;
                    }
                    (bound, overdue) = (bound + after + sum, overdue + cell.overdue * after);
                    // A running sum leaves rounding behind, which a far row must not be weighed by.
                    let is_possible = self.table.get(t, k) > FLOOR;
                    let probability =
                        if is_possible { smoothed[k] + cell.ending * after } else { 0.0 };
                    self.table.set(t, k, probability.max(0.0));
                    smoothed[k] = probability - cell.entering * entering[k];
                    tally.transitions[k * size + k] +=
                        if t > 0 { smoothed[k].max(0.0) } else { 0.0 };
                }
            });
        }
        Ok(bound < MOST_BACKWARD && overdue < HARMLESS_ROWS)
    }
}

impl Visits {
    /// `table` has each row's densities over its highest, and gets its smoothed probabilities.
    ///
    /// None if the sums may not be exact.
    pub fn smooth(
        &self,
        start: &[f64],
        sequences: impl Iterator<Item = Range<usize>>,
        table: Sink,
    ) -> Result<Option<Tally>> {
        let (size, zeros) = (start.len(), |len: usize| vec![0.0; len]);
        let num_rungs = self.first.last().map_or(0, |own| own.rungs.end);
        let mut tally = Tally {
            log_likelihood: 0.0,
            starts: zeros(size),
            transitions: zeros(size * size),
            ended: zeros(num_rungs),
            censored: zeros(num_rungs),
        };
        let window = |own: &Lengths| Window {
            weights: vec![Lanes::ZERO; own.table.len()],
            sums: vec![Lanes::ZERO; own.table.len()],
        };
        let mut windows: Vec<Window> = self.later.iter().map(window).collect();
        let clear = |windows: &mut [Window]| {
            windows.iter_mut().for_each(|own| own.weights.fill(Lanes::ZERO))
        };
        for rows in sequences {
            let (table, len, cells) =
                (table.skip(rows.start), rows.len(), scratch(rows.len() * size));
            let mut sweeps = Sweeps {
                visits: self,
                table,
                len,
                windows: &mut windows,
                tally: &mut tally,
                cells,
                firsts: vec![Vec::new(); size],
            };
            clear(sweeps.windows);
            let log_scale = sweeps.forward(start)?;
            let (likelihood, smoothed) = sweeps.conclude();
            clear(sweeps.windows);
            if !sweeps.backward(likelihood, smoothed)? {
                return Ok(None);
            }
            tally.log_likelihood += log_scale + likelihood.ln();
        }
        for (window, own) in windows.iter().zip(&self.later) {
            let sums =
                bytemuck::cast_slice::<Lanes, f64>(&window.sums).iter().zip(own.probabilities());
            for (count, (sum, probability)) in tally.ended[own.rungs.clone()].iter_mut().zip(sums) {
                *count += sum * probability;
            }
        }
        Ok(Some(tally))
    }
}
