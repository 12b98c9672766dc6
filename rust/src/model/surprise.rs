//! The stretches of data that a model explains worst, found in bounded memory.
//!
//! A low density alone marks only the noisiest state. So each row's predictive log density is set
//! against the usual one of its state, and a stretch surprises by being far from it on either side.
//! A visit to a rare state counts too: a sample would miss it, and that state may hide others.

use std::ops::Range;

use super::Model;
use crate::data::{Data, Source};
use crate::error::Result;
use crate::inference::{Chain, Pass, Posterior, Recursion};
use crate::linalg::add_to;
use crate::simd::*;

/// Rows are judged in stretches of this many.
const STRETCH: usize = 64;
/// A state is rare if it has less than this share of the rows of an average one.
const RARE: f64 = 0.1;

#[derive(Clone, Debug)]
pub struct Surprise {
    pub rows: Range<usize>,
    /// How many standard deviations their total log density is from its expectation.
    pub score: f64,
}

impl Surprise {
    /// Chance alone seldom gives a stretch this score, and a visit to a rare state gets at least it.
    pub const NOTABLE: f64 = 5.0;

    /// Keeps the `count` greatest, greatest first.
    pub fn keep_greatest(surprises: &mut Vec<Self>, count: usize) {
        surprises.sort_by(|a, b| b.score.total_cmp(&a.score).then(a.rows.start.cmp(&b.rows.start)));
        surprises.truncate(count);
    }
}

/// Shows `visit` each stretch's steps, its filtered probabilities and its predictive log densities.
/// Rows with a missing output have probabilities of zero.
fn for_each_stretch(
    model: &Model,
    data: &Data,
    posterior: &Posterior,
    mut visit: impl FnMut(Range<usize>, &[Lanes], &[Lanes]),
) {
    let (frame, size) = (posterior.frame(), model.num_model_states());
    let source =
        if model.emissions.design().outputs.is_empty() { Source::Precomputed } else { Source::Obs };
    let num_gappy = if frame.has_gaps[source as usize] { data.table(source).width() } else { 0 };
    for steps in chunks(frame.len, STRETCH) {
        let [mut filtered, mut densities] = posterior.filtered(steps.clone());
        for ((t, row), density) in steps.clone().zip(filtered.chunks_mut(size)).zip(&mut *densities)
        {
            let gaps = (0..num_gappy).map(|column| frame.missing[frame.offset(source, column) + t]);
            let early = frame.lanes_where(|segment| segment.step + t < model.num_lags());
            for lane in lanes_of(gaps.fold(!frame.live[t] | early, |all, lanes| all | lanes)) {
                row.iter_mut().for_each(|probability| probability.0[lane] = 0.0);
                density.0[lane] = 0.0;
            }
        }
        visit(steps, &filtered, &densities);
    }
}

struct DensitySums<'a>(&'a Model, &'a Data<'a>);

impl Pass for DensitySums<'_> {
    type Sum = Vec<[f64; 3]>;

    fn recursion(&self) -> Recursion<'_> {
        Recursion::Filter
    }

    fn zero(&self) -> Self::Sum {
        vec![[0.0; 3]; self.0.num_model_states()]
    }

    fn visit(&self, posterior: &Posterior, sum: &mut Self::Sum) -> Result<()> {
        let mut sums = zeroed::<[Lanes; 3]>(sum.len());
        for_each_stretch(self.0, self.1, posterior, |_, filtered, densities| {
            vectorized!(|s| for (row, density) in filtered.chunks(sum.len()).zip(densities) {
                for ([count, total, squares], weight) in sums.iter_mut().zip(row) {
                    let (weight, density) = (weight.load(s), density.load(s));
                    count.add(weight);
                    total.add(weight * density);
                    squares.add(weight * density * density);
                }
            })
        });
        self.merge(sum, sums.iter().map(|powers| powers.map(|lanes| lanes.sum())).collect());
        Ok(())
    }

    fn merge(&self, sum: &mut Self::Sum, other: Self::Sum) {
        add_to(sum.as_flattened_mut(), other.as_flattened());
    }
}

/// What to expect of a row in one state.
struct Usual {
    /// Of its log density.
    mean: f64,
    variance: f64,
    is_rare: bool,
}

struct Surprises<'a> {
    model: &'a Model,
    data: &'a Data<'a>,
    usual: Vec<Usual>,
    count: usize,
}

impl Pass for Surprises<'_> {
    type Sum = Vec<Surprise>;

    fn recursion(&self) -> Recursion<'_> {
        Recursion::Filter
    }

    fn zero(&self) -> Self::Sum {
        Vec::new()
    }

    fn visit(&self, posterior: &Posterior, found: &mut Self::Sum) -> Result<()> {
        for_each_stretch(self.model, self.data, posterior, |steps, filtered, densities| {
            let [mut excess, mut variance, mut rare_rows] = [Lanes::ZERO; 3];
            vectorized!(
                |s| for (row, density) in filtered.chunks(self.usual.len()).zip(densities) {
                    for (weight, usual) in row.iter().zip(&self.usual) {
                        excess.add(weight.load(s) * (density.load(s) - usual.mean));
                        variance.add(weight.load(s) * usual.variance);
                        rare_rows.add(weight.load(s) * f64::from(usual.is_rare));
                    }
                }
            );
            for (lane, segment) in posterior.frame().segments.iter().enumerate() {
                let mut score = excess.0[lane].abs() / variance.0[lane].sqrt();
                if rare_rows.0[lane] > 1.0 {
                    score = score.max(Surprise::NOTABLE + rare_rows.0[lane] / STRETCH as f64);
                }
                // Most stretches are ordinary, and sorting them would cost more than the pass.
                if score > 2.0 {
                    let rows = segment.row + steps.start..segment.row + steps.end.min(segment.len);
                    found.push(Surprise { rows, score });
                }
            }
        });
        self.merge(found, Vec::new());
        Ok(())
    }

    fn merge(&self, found: &mut Self::Sum, other: Self::Sum) {
        found.extend(other);
        if found.len() > 2 * self.count {
            Surprise::keep_greatest(found, self.count);
        }
    }
}

impl Model {
    /// For each state, the weighted sums of the powers 0, 1 and 2 of the predictive log density.
    pub fn density_sums(&self, data: &Data) -> Result<Vec<[f64; 3]>> {
        Ok(self.run(data, &DensitySums(self, data), None)?.1)
    }

    /// At most `count` stretches, given the `density_sums` of all the data.
    pub fn surprises(&self, data: &Data, sums: &[[f64; 3]], count: usize) -> Result<Vec<Surprise>> {
        let average = sums.iter().map(|[weight, ..]| weight).sum::<f64>() / sums.len() as f64;
        let usual = |&[weight, total, squares]: &[f64; 3]| {
            let (mean, square) = (total / weight.max(1e-300), squares / weight.max(1e-300));
            Usual {
                mean,
                variance: (square - mean * mean).max(1e-6),
                is_rare: weight < RARE * average,
            }
        };
        let pass = Surprises { model: self, data, usual: sums.iter().map(usual).collect(), count };
        let mut found = self.run(data, &pass, None)?.1;
        Surprise::keep_greatest(&mut found, count);
        Ok(found)
    }
}
