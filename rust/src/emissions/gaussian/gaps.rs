//! Rows that lack some of their outputs.
//!
//! With the missing residuals at zero and `b = (P r)[m]` for the precision `P`, their conditional
//! mean is `-inv(P[m, m]) b` and their conditional covariance `inv(P[m, m])`. A row filled with
//! that mean has the squared distance of its observed part, and the log determinant of that part is
//! the whole one's plus that of `P[m, m]`. So a row costs by what it lacks, not by what it has.

use std::ops::Range;

use super::Covariances;
use super::precision::{Pair, Precision, packed, sweep};
use crate::data::{Frame, Source};
use crate::regression::Moments;
use crate::simd::*;

/// So many sums side by side hide the latency of each.
const CELLS_AT_ONCE: usize = 4;

/// One output at one step.
#[derive(Clone, Copy)]
struct Cell {
    step: usize,
    output: usize,
    missing: u8,
    /// The missing lanes that need no other missing output to be filled.
    alone: u8,
}

/// A row that lacks several outputs which depend on each other.
struct Row {
    step: usize,
    lane: usize,
    /// Its part of `Gaps::outputs`.
    outputs: Range<usize>,
}

/// Where the rows of a chunk lack outputs. It is the same for every state.
pub struct Gaps {
    /// One bit for each step that has any.
    steps: u64,
    cells: Vec<Cell>,
    /// Those that lack most come first, so that neighbours fill a vector with equal work.
    rows: Vec<Row>,
    outputs: Vec<usize>,
    /// For each step, the number of observed outputs and half their log determinant.
    observed: Scratch<[Lanes; 2]>,
}

/// The posterior weights of the rows, and the moments that gain their conditional covariances.
pub type Spread<'a> = (&'a [Lanes], &'a mut Moments);

impl Gaps {
    /// Of these columns of `obs` from `first` on. None if no usable row has any.
    pub fn find(
        frame: &Frame,
        columns: Range<usize>,
        first: usize,
        usable: &[u8],
        is_coupled: bool,
    ) -> Option<Self> {
        let (mut cells, mut once, mut twice) = (Vec::new(), [0; CHUNK], [0; CHUNK]);
        for (output, column) in columns.clone().enumerate() {
            let absent = &frame.missing[frame.offset(Source::Obs, column) + first..];
            let mut missing = [0; CHUNK];
            for (step, lanes) in absent.iter().zip(usable).map(|(a, b)| a & b).enumerate() {
                missing[step] = lanes;
            }
            for step in 0..CHUNK {
                twice[step] |= once[step] & missing[step];
                once[step] |= missing[step];
            }
            let cell =
                |step: usize| Cell { step, output, missing: missing[step], alone: missing[step] };
            cells.extend(set_bits(nonzero_bits(&missing)).map(cell));
        }
        let steps = nonzero_bits(&once);
        let mut gaps = Self {
            steps,
            cells,
            rows: Vec::new(),
            outputs: Vec::new(),
            observed: scratch(usable.len()),
        };
        gaps.observed.fill([Lanes([columns.len() as f64; LANES]), Lanes::ZERO]);
        vectorized!(|s| for cell in &gaps.cells {
            gaps.observed[cell.step][0].add(only(mask(s, cell.missing), splat(s, -1.0)));
        });
        if is_coupled {
            gaps.gather_rows(&twice, columns.len());
        }
        (steps != 0).then_some(gaps)
    }

    /// `several` has, for each step, the lanes that lack more than one of the `size` outputs.
    fn gather_rows(&mut self, several: &[u8; CHUNK], size: usize) {
        let (mut next, mut len) = ([[0; LANES]; CHUNK], 0);
        for (step, &lanes) in several.iter().enumerate() {
            for lane in lanes_of(lanes) {
                let end = len + size - self.observed[step][0].0[lane] as usize;
                self.rows.push(Row { step, lane, outputs: len..end });
                (next[step][lane], len) = (len, end);
            }
        }
        self.outputs.resize(len, 0);
        for cell in &mut self.cells {
            cell.alone &= !several[cell.step];
            for lane in lanes_of(cell.missing & !cell.alone) {
                self.outputs[next[cell.step][lane]] = cell.output;
                next[cell.step][lane] += 1;
            }
        }
        self.rows.sort_by_key(|row| std::cmp::Reverse(row.outputs.len()));
    }

    /// At a step with gaps: the number of observed outputs and half their log determinant.
    #[inline(always)]
    pub fn observed(&self, step: usize) -> Option<&[Lanes; 2]> {
        (self.steps >> step & 1 == 1).then(|| &self.observed[step])
    }

    /// Replaces the missing residuals of a state by their conditional means. It then adds to the
    /// spread or, without one, brings `observed` up to date.
    pub fn fill(
        &mut self,
        covariances: &Covariances,
        state: usize,
        residuals: &mut [Lanes],
        mut spread: Option<Spread>,
    ) {
        let size = residuals.len() / STRIDE;
        vectorized!(|s| {
            for observed in self.observed.iter_mut().filter(|_| spread.is_none()) {
                observed[1].store(splat(s, covariances.half_log_dets[state]));
            }
            for cell in &self.cells {
                let residual = &mut residuals[cell.output * STRIDE + cell.step];
                residual.store(only(mask(s, !cell.missing), residual.load(s)));
            }
            let variance = |output| covariances.entry(state, output, output);
            let precision =
                covariances.is_coupled().then(|| covariances.whiteners[state].precision(variance));
            let mut products = scratch::<Lanes>(self.cells.len().next_multiple_of(CELLS_AT_ONCE));
            if let Some(precision) = precision {
                for (cells, products) in
                    self.cells.chunks(CELLS_AT_ONCE).zip(products.as_chunks_mut().0)
                {
                    multiply(s, cells, &precision.entries, residuals.as_chunks().0, products);
                }
            } else {
                products.fill(Lanes::ZERO);
            }
            let (mut products, observed) = (products.iter(), &mut *self.observed);
            for cells in self.cells.chunk_by(|a, b| a.output == b.output) {
                let output = cells[0].output;
                let [variance, half_log] = match precision {
                    Some(precision) => precision.singles[output],
                    None => [variance(output), 0.5 * variance(output).ln()],
                };
                let mut weight = splat(s, 0.0);
                for (cell, product) in cells.iter().zip(&mut products) {
                    // The other lanes keep their entry of `b` for the solver.
                    let (alone, product) = (mask(s, cell.alone), product.load(s));
                    let filled = alone.select(product * -variance, product);
                    residuals[output * STRIDE + cell.step]
                        .store_where(mask(s, cell.missing), filled);
                    match &spread {
                        Some((weights, _)) => weight += only(alone, weights[cell.step].load(s)),
                        None => observed[cell.step][1].add(only(alone, splat(s, -half_log))),
                    }
                }
                if let Some((_, moments)) = &mut spread {
                    moments.add_spread(output, output, weight.reduce_sum() * variance);
                }
            }
            let Some(precision) = precision else { return };
            let most = self.rows.first().map_or(0, |row| row.outputs.len());
            let mut solver = Solver {
                precision,
                size,
                outputs: &self.outputs,
                observed: &mut self.observed,
                residuals,
                spread,
                numbers: &mut scratch(packed(most + 1, 0) + 2 * (most + 1)),
            };
            let (many, two) =
                self.rows.split_at(self.rows.partition_point(|row| row.outputs.len() > 2));
            for rows in many.chunks(LANES) {
                solver.fill(s, rows);
            }
            two.iter().for_each(|row| solver.fill_pair(row));
        });
    }
}

/// Fills the rows that lack several outputs, for one state.
struct Solver<'a, 'b> {
    precision: &'a Precision,
    size: usize,
    outputs: &'a [usize],
    observed: &'a mut [[Lanes; 2]],
    residuals: &'a mut [Lanes],
    spread: Option<Spread<'b>>,
    numbers: &'a mut [Lanes],
}

impl Solver<'_, '_> {
    /// Most such rows lack just two outputs, whose distribution is looked up.
    #[inline(always)]
    fn fill_pair(&mut self, row: &Row) {
        let (lane, [low, high]) =
            (row.lane % LANES, [0, 1].map(|a| self.outputs[row.outputs.start + a]));
        let Pair { covariance: [first, between, second], half_log_det } =
            *self.precision.pair(low, high);
        let cells = [low, high].map(|output| output * STRIDE + row.step);
        let [a, b] = cells.map(|cell| self.residuals[cell].0[lane]);
        self.residuals[cells[0]].0[lane] = -(first * a + between * b);
        self.residuals[cells[1]].0[lane] = -(between * a + second * b);
        let Some((weights, moments)) = &mut self.spread else {
            self.observed[row.step][1].0[lane] -= half_log_det;
            return;
        };
        let weight = weights[row.step].0[lane];
        moments.add_spread(low, low, weight * first);
        moments.add_spread(low, high, weight * between);
        moments.add_spread(high, high, weight * second);
    }

    /// Takes a row in each lane.
    #[inline(always)]
    fn fill<S: Simd>(&mut self, s: S, rows: &[Row]) {
        let (size, count) = (self.size, rows[0].outputs.len());
        let outputs_of = |row: &Row| &self.outputs[row.outputs.clone()];
        // `P[m, m]` with `b` as its last row. Rows that lack fewer are padded by the identity.
        let (matrix, rest) = self.numbers.split_at_mut(packed(count + 1, 0));
        let (pivots, column) = rest.split_at_mut(count);
        matrix.fill(Lanes::ZERO);
        for a in 0..count {
            (matrix[packed(a, a)], pivots[a]) = (Lanes([1.0; LANES]), Lanes([1.0; LANES]));
        }
        for (lane, row) in rows.iter().enumerate().take(LANES) {
            let outputs = outputs_of(row);
            for (a, &i) in outputs.iter().enumerate() {
                for b in 0..=a {
                    matrix[packed(a, b)].0[lane] = self.precision.entries[i * size + outputs[b]];
                }
                matrix[packed(count, a)].0[lane] =
                    self.residuals[i * STRIDE + row.step].0[row.lane];
                pivots[a].0[lane] = self.precision.least_pivots[i];
            }
        }
        sweep(s, matrix, pivots, &mut column[..count + 1]);
        let mut log_det = splat(s, 0.0);
        for pivot in &pivots[..if self.spread.is_none() { count } else { 0 }] {
            log_det += math::ln(pivot.load(s));
        }
        for ((lane, row), log_det) in rows.iter().enumerate().zip(log_det.to_array()) {
            let outputs = outputs_of(row);
            for (a, &i) in outputs.iter().enumerate() {
                self.residuals[i * STRIDE + row.step].0[row.lane] =
                    -matrix[packed(count, a)].0[lane];
            }
            let Some((weights, moments)) = &mut self.spread else {
                self.observed[row.step][1].0[row.lane] += 0.5 * log_det;
                continue;
            };
            let weight = weights[row.step].0[row.lane];
            for a in 0..outputs.len() {
                for b in 0..=a {
                    moments.add_spread(
                        outputs[b],
                        outputs[a],
                        -weight * matrix[packed(a, b)].0[lane],
                    );
                }
            }
        }
    }
}

fn nonzero_bits(bytes: &[u8; CHUNK]) -> u64 {
    vectorized!(|s| !fearless_simd::u8x64::load_array_ref(s, bytes).simd_eq(0).to_bitmask())
}

/// For each cell, its output's row of the precision times the residuals of its step.
#[inline(always)]
fn multiply<S: Simd>(
    s: S,
    cells: &[Cell],
    precision: &[f64],
    residuals: &[[Lanes; STRIDE]],
    out: &mut [Lanes; CELLS_AT_ONCE],
) {
    let size = residuals.len();
    let (mut rows, mut steps) = ([&precision[..size]; CELLS_AT_ONCE], [0; CELLS_AT_ONCE]);
    for i in 0..CELLS_AT_ONCE {
        let cell = cells[i.min(cells.len() - 1)];
        (rows[i], steps[i]) = (&precision[cell.output * size..][..size], cell.step % CHUNK);
    }
    let mut sums = [splat(s, 0.0); CELLS_AT_ONCE];
    for j in 0..size {
        let column = &residuals[j];
        for i in 0..CELLS_AT_ONCE {
            sums[i] = column[steps[i]].load(s).mul_add(rows[i][j], sums[i]);
        }
    }
    for i in 0..CELLS_AT_ONCE {
        out[i].store(sums[i]);
    }
}
