//! The distribution of symbols that depend on the state alone: looked up by rows, and fitted by counting.

use crate::inference::{DensityRows, Form};
use crate::linalg::{add_to, log_sum_exp};
use crate::regression::Coefficients;
use crate::simd::*;

/// Each symbol has a row of whole vectors, with an entry for each state. So have the counts.
pub struct Table {
    num_states: usize,
    logs: Vec<Lanes>,
    /// The probabilities over each row's highest, and the log of that.
    relative: Vec<Lanes>,
    tops: Vec<f64>,
    /// The probabilities, by state and then symbol.
    probabilities: Vec<f64>,
}

/// The symbols as positions. Placeholders are symbol 0.
#[inline(always)]
pub fn positions<S: Simd>(symbols: Vector<S>, stride: usize) -> [u64; LANES] {
    let shifted = symbols.mul_add(stride as f64, (1u64 << 52) as f64);
    (shifted.to_bits() & u64::from(u32::MAX)).to_array()
}

impl Table {
    pub fn new(coefficients: &Coefficients) -> Self {
        let (num_states, num_symbols, _) = coefficients.shape;
        let width = num_states.div_ceil(LANES);
        let (mut logs, mut probabilities) = (vec![Lanes::ZERO; width * num_symbols], Vec::new());
        for state in 0..num_states {
            let biases = coefficients.biases(state);
            let top = biases.iter().copied().fold(f64::MIN, f64::max);
            let log_total = log_sum_exp(&biases.iter().map(|bias| bias - top).collect::<Vec<_>>());
            for (symbol, log) in biases.iter().map(|bias| bias - top - log_total).enumerate() {
                logs[symbol * width + state / LANES].0[state % LANES] = log;
                probabilities.push(log.exp());
            }
        }
        let (mut relative, mut tops) = (logs.clone(), Vec::new());
        for row in relative.chunks_mut(width) {
            let row: &mut [f64] = &mut bytemuck::cast_slice_mut(row)[..num_states];
            let top = row.iter().copied().fold(f64::MIN, f64::max);
            row.iter_mut().for_each(|log| *log = Form::Scaled.entry((*log - top).exp())[0]);
            tops.push(top);
        }
        Self { num_states, logs, relative, tops, probabilities }
    }

    pub fn probabilities(&self, state: usize) -> &[f64] {
        &self.probabilities[state * self.tops.len()..][..self.tops.len()]
    }

    pub fn log_densities(&self, symbols: &[Lanes], out: &mut [Lanes]) {
        self.look_up(&self.logs, symbols, out);
    }

    pub fn relative_densities(&self, symbols: &[Lanes], out: &mut [Lanes], shifts: &mut [Lanes]) {
        self.look_up(&self.relative, symbols, out);
        self.find_shifts(symbols, shifts);
    }

    /// The table's rows are those of the kernel with states in the lanes, so they are just copied.
    pub fn density_rows(&self, symbols: &[Lanes], form: Form, out: DensityRows) {
        let table = if form == Form::Scaled {
            self.find_shifts(symbols, out.shifts);
            &self.relative
        } else {
            out.shifts.fill(Lanes::ZERO);
            &self.logs
        };
        let width = self.num_states.div_ceil(LANES);
        let lanes = out.rows.chunks_exact_mut(symbols.len() * out.width).take(LANES);
        vectorized!(|s| for (lane, rows) in lanes.enumerate() {
            for (row, symbols) in rows.chunks_exact_mut(out.width).zip(symbols) {
                let own = &table[symbols.0[lane] as usize * width..][..width];
                for (part, cell) in row.iter_mut().enumerate() {
                    cell.store(own.get(part).unwrap_or(&Lanes::ZERO).load(s));
                }
            }
        });
    }

    fn find_shifts(&self, symbols: &[Lanes], shifts: &mut [Lanes]) {
        vectorized!(|s| {
            for (shift, symbols) in shifts.iter_mut().zip(symbols) {
                let positions = positions(symbols.load(s), 1);
                shift.store(gather(s, |lane| self.tops[positions[lane] as usize]) + 0.0);
            }
        });
    }

    /// Fills a column of `out` for each state.
    fn look_up(&self, table: &[Lanes], symbols: &[Lanes], out: &mut [Lanes]) {
        let width = self.num_states.div_ceil(LANES);
        vectorized!(|s| for (part, states) in chunks(self.num_states, LANES).enumerate() {
            sized!(states.len(), [1, 2, 3, 4, 5, 6, 7], 8, |N| {
                let out = &mut out[states.start * STRIDE..][..N * STRIDE];
                for (t, symbols) in symbols.iter().enumerate().take(CHUNK) {
                    let positions = positions(symbols.load(s), width);
                    let mut rows = [[0.0; LANES]; LANES];
                    for lane in 0..LANES {
                        rows[lane] = table[positions[lane] as usize + part].0;
                    }
                    let values = transposed(s, rows);
                    for state in 0..N {
                        out[state * STRIDE + t].store(Vector::load_array(s, values[state]));
                    }
                }
            });
        });
    }

    pub fn num_counts(&self) -> usize {
        self.logs.len() * LANES
    }

    pub fn count(&self, symbols: &[Lanes], posterior: Rows, scored: &[u8], counts: &mut [f64]) {
        // Aligned counts are much quicker to update, but a long list is not worth clearing.
        let mut aligned = zeroed(if self.logs.len() <= symbols.len() { counts.len() } else { 0 });
        let totals = if aligned.is_empty() { &mut *counts } else { &mut aligned[..] };
        let (width, totals) = (self.num_states.div_ceil(LANES), totals.as_chunks_mut::<LANES>().0);
        let rows = posterior.values.chunks_exact(posterior.width).zip(symbols).zip(scored);
        vectorized!(|s| for ((row, symbols), &lanes) in rows {
            let (positions, lanes) = (positions(symbols.load(s), width), mask(s, lanes));
            for part in 0..width {
                let mut weights = [[0.0; LANES]; LANES];
                for state in 0..LANES {
                    let weight = row.get(part * LANES + state).unwrap_or(&Lanes::ZERO);
                    weights[state] = only(lanes, weight.load(s)).to_array();
                }
                let by_lane = transposed(s, weights);
                for lane in 0..LANES {
                    let total = &mut totals[positions[lane] as usize + part];
                    let sum = Vector::load_array(s, *total) + Vector::load_array(s, by_lane[lane]);
                    sum.store_array(total);
                }
            }
        });
        add_to(counts, &aligned);
    }

    pub fn counts_of(&self, state: usize, counts: &[f64]) -> Vec<f64> {
        let width = self.num_states.next_multiple_of(LANES);
        counts[state..].iter().step_by(width).copied().collect()
    }
}
