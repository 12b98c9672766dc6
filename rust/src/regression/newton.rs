//! The M-step of a log-likelihood that is concave in its linear predictors.
//!
//! Most rows enter through the moments of a Newton step, which is then shortened to a length that
//! is provably uphill. Far rows and pseudo-counts enter exactly, by inner iterations.

use std::ops::Range;

use super::{Coefficients, FarRow, Moments, Root, Sums};
use crate::linalg::dot;
use crate::simd::*;

/// More curvature only shortens a step, and this share of the slope keeps their ratio finite.
const LEAST_CURVATURE: f64 = 1e-8;
/// The inner iterations end when no exact row's predictor moves by more than this.
const SETTLED: f64 = 1e-6;
const MOST_INNER_ITERATIONS: usize = 50;
/// A line search halves or doubles its step at most this often.
const MOST_TRIALS: usize = 200;

/// A direction in a block's predictors that has its own moments: one row, less a share of others.
pub struct Contrast {
    pub plus: usize,
    pub minus: Vec<(usize, f64)>,
}

impl Contrast {
    /// Its value at these terms, under a block's coefficients.
    fn of(&self, coefficients: &[f64], terms: &[f64]) -> f64 {
        let of_row = |row: usize| dot(&coefficients[row * terms.len()..], terms);
        of_row(self.plus) - self.minus.iter().map(|&(row, share)| share * of_row(row)).sum::<f64>()
    }

    /// Adds `scale` times its derivative by a block's coefficients to `out`.
    fn spread(&self, terms: &[f64], scale: f64, out: &mut [f64]) {
        for &(row, share) in [(self.plus, -1.0)].iter().chain(&self.minus) {
            let out = out[row * terms.len()..].iter_mut();
            out.zip(terms).for_each(|(out, term)| *out -= share * scale * term);
        }
    }
}

/// The contrasts of each block.
fn contrasts_of(problem: &impl Concave, sums: &Sums) -> Vec<Vec<Contrast>> {
    let (num_states, num_rows, _) = problem.coefficients().shape;
    let num_blocks = num_states * num_rows / problem.block_rows();
    let each = sums.moments.len() / num_blocks;
    (0..num_blocks).map(|block| problem.contrasts(&sums.moments[block * each..][..each])).collect()
}

impl Moments {
    /// The least-squares problem of a Newton step without regressors, from the sums of the derivatives.
    pub fn of_newton_step(slope: f64, curvature: f64) -> Self {
        let mut moments = Self::new(0, 1, false);
        moments.weight = curvature.max(slope.abs() * LEAST_CURVATURE);
        moments.mean[0] = if moments.weight > 0.0 { slope / moments.weight } else { 0.0 };
        moments
    }

    /// Adds the least-squares problem of a Newton step. Overwrites both derivatives.
    pub fn add_newton(&mut self, x: Columns, slopes: &mut [Lanes], curvatures: &mut [Lanes]) {
        vectorized!(|s| {
            for (slope, curvature) in slopes.iter_mut().zip(curvatures.iter_mut()) {
                let weight = curvature.load(s).max(slope.load(s).abs() * LEAST_CURVATURE);
                slope.store(only(weight.simd_gt(0.0), slope.load(s) / weight));
                curvature.store(weight);
            }
        });
        self.add(x, Columns { values: slopes, offsets: &[0] }, &[], curvatures);
    }
}

/// Its sums have moments for each contrast of each block, in that order.
pub trait Concave: Sized {
    fn coefficients(&self) -> &Coefficients;
    /// The number of rows of coefficients that interact.
    fn block_rows(&self) -> usize;
    /// Those of the block that has these moments.
    fn contrasts(&self, moments: &[Moments]) -> Vec<Contrast>;
    /// For each contrast at one row: the slope, and minus the second derivative.
    fn derivatives(&self, block: usize, eta: &[f64], targets: &[f64]) -> Vec<[f64; 2]>;
    /// The same for a prior that has seen each outcome once.
    fn prior_derivatives(&self, eta: &[f64]) -> Vec<[f64; 2]>;

    /// How fast the log of a block's curvature can grow with its predictor.
    fn steepness(&self, _block: usize) -> f64 {
        1.0
    }

    /// A change of the coefficients that raises the objective.
    fn best_change(&self, sums: &Sums) -> Vec<f64> {
        let mut change = Objective::new(self, sums).maximize();
        self.coefficients()
            .damp(&mut change, self.block_rows(), &sums.ranges, |at| self.steepness(at));
        change
    }

    /// Of the log-likelihood, by the coefficients.
    fn coefficient_gradient(&self, sums: &Sums) -> Vec<f64> {
        let (contrasts, num_terms) = (contrasts_of(self, sums), self.coefficients().num_terms());
        let (flat, len) = (self.coefficients().flat(), self.block_rows() * num_terms);
        let mut gradient = vec![0.0; flat.len()];
        for (index, moments) in sums.moments.iter().enumerate() {
            let scores: Vec<f64> = (0..num_terms).map(|term| moments.score(0, term)).collect();
            let (block, own) = (index / contrasts[0].len(), index % contrasts[0].len());
            contrasts[block][own].spread(&scores, 1.0, &mut gradient[block * len..]);
        }
        for FarRow { block, terms, targets } in &sums.far_rows {
            let eta: Vec<f64> =
                flat[block * len..][..len].chunks(num_terms).map(|row| dot(row, terms)).collect();
            for (contrast, [slope, _]) in
                contrasts[*block].iter().zip(self.derivatives(*block, &eta, targets))
            {
                contrast.spread(terms, slope, &mut gradient[block * len..]);
            }
        }
        gradient
    }
}

/// The quadratic that the moments stand for, plus the exact rows and the prior.
struct Objective<'a, C> {
    problem: &'a C,
    contrasts: Vec<Vec<Contrast>>,
    roots: Vec<Root>,
    /// For each block.
    far_rows: Vec<Vec<&'a FarRow>>,
    block_len: usize,
}

/// Takes a contrast, its terms, and the slope and curvature along it.
type Visit<'a> = &'a mut dyn FnMut(&Contrast, &[f64], [f64; 2]);

impl<'a, C: Concave> Objective<'a, C> {
    fn new(problem: &'a C, sums: &'a Sums) -> Self {
        let block_len = problem.block_rows() * problem.coefficients().num_terms();
        let mut far_rows = vec![Vec::new(); problem.coefficients().flat().len() / block_len];
        sums.far_rows.iter().for_each(|row| far_rows[row.block].push(row));
        let roots = sums.moments.iter().map(Moments::root).collect();
        Self { problem, contrasts: contrasts_of(problem, sums), roots, far_rows, block_len }
    }

    fn entries(&self, block: usize) -> Range<usize> {
        block * self.block_len..(block + 1) * self.block_len
    }

    fn has_exact_rows(&self, block: usize) -> bool {
        !self.far_rows[block].is_empty() || self.problem.coefficients().pseudo_count > 0.0
    }

    /// Visits a block's exact rows, once its coefficients have moved by `change`.
    fn visit_exact(&self, block: usize, change: &[f64], visit: Visit) {
        let coefficients = self.problem.coefficients();
        let eta_at = |terms: &[f64]| -> Vec<f64> {
            let rows = coefficients.flat()[self.entries(block)].chunks(terms.len());
            rows.zip(change.chunks(terms.len()))
                .map(|(row, moved)| dot(row, terms) + dot(moved, terms))
                .collect()
        };
        for FarRow { terms, targets, .. } in &self.far_rows[block] {
            let derivatives = self.problem.derivatives(block, &eta_at(terms), targets);
            self.contrasts[block]
                .iter()
                .zip(derivatives)
                .for_each(|(contrast, pair)| visit(contrast, terms, pair));
        }
        if coefficients.pseudo_count > 0.0 {
            for (contrast, pair) in
                self.contrasts[block].iter().zip(self.problem.prior_derivatives(&eta_at(&[1.0])))
            {
                visit(contrast, &[1.0], pair.map(|x| coefficients.pseudo_count * x));
            }
        }
    }

    /// Likewise for all its rows. Each row of a root has a curvature of 1.
    fn visit_all(&self, block: usize, change: &[f64], visit: Visit) {
        for (contrast, root) in
            self.contrasts[block].iter().zip(&self.roots[block * self.contrasts[block].len()..])
        {
            for (target, terms) in root.each_row().filter_map(<[f64]>::split_last) {
                visit(contrast, terms, [target - contrast.of(change, terms), 1.0]);
            }
        }
        self.visit_exact(block, change, visit);
    }

    fn newton_step(&self, change: &[f64]) -> Vec<f64> {
        let mut entries = vec![0.0; self.block_len];
        self.problem.coefficients().solve(self.problem.block_rows(), change, |block, add| {
            self.visit_all(
                block,
                &change[self.entries(block)],
                &mut |contrast, terms, [slope, curvature]| {
                    let scale = if curvature == 1.0 {
                        1.0
                    } else {
                        curvature.max(slope.abs() * LEAST_CURVATURE).sqrt()
                    };
                    if scale > 0.0 {
                        entries.fill(0.0);
                        contrast.spread(terms, scale, &mut entries);
                        add(&entries, slope / scale);
                    }
                },
            );
        })
    }

    /// A block's slope along `step`, at `length` times that step beyond `change`.
    fn slope(&self, block: usize, change: &[f64], step: &[f64], length: f64) -> f64 {
        let (coefficients, entries) = (self.problem.coefficients(), self.entries(block));
        let step = &step[entries.clone()];
        let moved: Vec<f64> =
            change[entries.clone()].iter().zip(step).map(|(c, s)| c + length * s).collect();
        let mut total = 0.0;
        self.visit_all(block, &moved, &mut |contrast, terms, [slope, _]| {
            total += slope * contrast.of(step, terms)
        });
        for (at, value) in coefficients.flat()[entries].iter().enumerate() {
            if at % coefficients.num_terms() > 0 {
                total -= coefficients.ridge * (value + moved[at]) * step[at];
            }
        }
        total
    }

    fn maximize(&self) -> Vec<f64> {
        let num_blocks = self.far_rows.len();
        let mut change = vec![0.0; num_blocks * self.block_len];
        // Shared coefficients make the blocks one problem.
        let together = if self.problem.coefficients().ties.num_shared > 0 { num_blocks } else { 1 };
        for _ in 0..MOST_INNER_ITERATIONS {
            let (step, mut is_settled) = (self.newton_step(&change), true);
            for blocks in chunks(num_blocks, together) {
                let mut length = 1.0;
                if blocks.clone().any(|block| self.has_exact_rows(block)) {
                    length = line_search(|at| {
                        blocks.clone().map(|block| self.slope(block, &change, &step, at)).sum()
                    });
                    let is_held_back = length > 0.0 && length < 0.5;
                    is_settled &= !is_held_back;
                    for block in blocks.clone() {
                        let (moved, step) =
                            (&change[self.entries(block)], &step[self.entries(block)]);
                        self.visit_exact(block, moved, &mut |contrast, terms, [slope, _]| {
                            is_settled &=
                                slope == 0.0 || (length * contrast.of(step, terms)).abs() < SETTLED;
                        });
                    }
                }
                for entry in blocks.flat_map(|block| self.entries(block)) {
                    change[entry] += length * step[entry];
                }
            }
            if is_settled {
                break;
            }
        }
        change
    }
}

/// A length just short of the maximum of a concave function with this slope. The first try is 1.
fn line_search(slope_at: impl Fn(f64) -> f64) -> f64 {
    let (first_slope, mut uphill, mut downhill) = (slope_at(0.0), 0.0, None::<f64>);
    for _ in 0..if first_slope > 0.0 { MOST_TRIALS } else { 0 } {
        let trial = downhill.map_or(f64::max(2.0 * uphill, 1.0), |beyond| beyond.midpoint(uphill));
        let share = slope_at(trial) / first_slope;
        if (trial == 1.0 && share.abs() < 1e-9)
            || (downhill.is_some() && (0.0..0.01).contains(&share))
        {
            return trial;
        }
        if trial == uphill || Some(trial) == downhill {
            break;
        }
        if share > 0.0 { uphill = trial } else { downhill = Some(trial) }
    }
    uphill
}
