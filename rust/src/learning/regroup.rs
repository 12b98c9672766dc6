//! Split and merge: a way out of an optimum that spends two states on one regime and one on two.
//!
//! Every state is split, a Gaussian stand-in with all the halves is fitted, and its states are
//! merged back, cheapest first. Only labels come out, so this serves any kind of model.

use std::sync::Arc;

use ndarray::{Array2, Array3};
use rand::RngExt;

use super::em::unless_diverged;
use super::features::{Features, View};
use super::search::start_from_labels;
use super::{Native, Run, Searchable, Settings};
use crate::data::{Data, OutputScales, Source};
use crate::emissions::{Covariances, Gaussian, Structure};
use crate::error::Result;
use crate::inference::{Matrix, Pattern};
use crate::linalg::cholesky;
use crate::model::Model;
use crate::random::Generator;
use crate::regression::{Coefficients, Design, Moments, Ties};
use crate::transitions::{Simplex, Start, StateChain, Transitions};

const STAND_IN_ITERATIONS: usize = 10;
/// Wider outputs make do with a diagonal stand-in.
const WIDEST_COUPLED: usize = 16;

/// New labels below `count`, one for each row.
pub fn regroup(
    features: &Features,
    labels: &[i64],
    count: usize,
    generator: &mut Generator,
) -> Result<Option<Vec<i64>>> {
    let mut halves = vec![-1; labels.len()];
    for (state, rows) in groups(features, labels, count).iter().enumerate() {
        let recipes = [
            (View::Dynamics, 30),
            (View::Dynamics, 8),
            (View::Residuals, 10),
            (View::Variance, 10),
            (View::Levels, 10),
        ];
        let clusters =
            features.cluster(rows, 2, recipes[generator.random_range(0..recipes.len())], generator);
        rows.iter().zip(clusters).for_each(|(&row, half)| halves[row] = (2 * state + half) as i64);
    }
    let Some(refined) = unless_diverged(refine(features, &halves, 2 * count))? else {
        return Ok(None);
    };
    let merged = merge(features, &refined, 2 * count, count);
    Ok(Some(refined.iter().map(|&label| merged[label as usize] as i64).collect()))
}

fn groups(features: &Features, labels: &[i64], count: usize) -> Vec<Vec<usize>> {
    let mut groups = vec![Vec::new(); count];
    features.usable.iter().for_each(|&row| groups[labels[row] as usize].push(row));
    groups
}

fn is_coupled(features: &Features) -> bool {
    (2..=WIDEST_COUPLED).contains(&features.y.ncols())
}

fn stand_in(features: &Features, count: usize) -> Result<Model> {
    let (size, num_x) = (features.y.ncols(), features.x.ncols());
    let free = |len| Arc::new(Ties::free(len));
    let design = Arc::new(Design { outputs: 0..size, num_lags: 0, controls: (0..num_x).collect() });
    let values = Array3::zeros((count, size, 1 + num_x));
    let coefficients = Coefficients::new(design, values, free(count * size * (1 + num_x)), 0.0);
    let (structure, unit) = match is_coupled(features) {
        true => (Structure::Full, Array2::<f64>::eye(size).into_iter().collect()),
        false => (Structure::Diagonal, vec![1.0; size]),
    };
    let covariances =
        Covariances::new(structure, size, unit.repeat(count), Vec::new(), free(count * unit.len()));
    let gaussian = Gaussian {
        coefficients,
        covariances: covariances.expect("identities"),
        dofs: None,
        prior: None,
    };

    let (pattern, even) = (Arc::new(Pattern::full(count)), 1.0 / count as f64);
    let rule = Simplex::new(
        pattern.clone(),
        vec![false; count * count],
        &vec![1.0 + 0.1 * even; count * count],
    );
    let transitions = Transitions::Constant(
        Arc::new(Matrix::new(pattern, vec![even; count * count])),
        Arc::new(rule),
    );
    let start = Start::Free(Arc::new(Simplex::new(
        Arc::new(Pattern::one_row(count)),
        vec![true; count],
        &[],
    )));
    Ok(Model::new(
        StateChain::new(start, vec![even; count], transitions)?,
        vec![Arc::new(gaussian)],
    ))
}

/// The best path of the stand-in, fitted from these labels.
fn refine(features: &Features, labels: &[i64], count: usize) -> Result<Vec<i64>> {
    let mut y = Array2::from_elem(features.y.dim(), f64::NAN);
    features.usable.iter().for_each(|&row| y.row_mut(row).assign(&features.y.row(row)));
    let data = Data::new(&features.ends)
        .with(Source::Obs, y.view().into())
        .with(Source::Controls, features.x.view().into());
    let scales = OutputScales::from_floors(features.floors.iter().copied());
    let problem = Native { engine: &data, template: &stand_in(features, count)?, scales };
    let mut run = Run::new(&problem, start_from_labels(&problem, labels)?)?;
    let settings = Settings {
        tolerance: Some(0.1),
        max_iterations: STAND_IN_ITERATIONS,
        accelerate: true,
        resumable: false,
    };
    run.advance(&problem, settings, &mut |_| Ok(()))?;
    problem.decode(&run.model)
}

/// Groups of rows, with what it takes to price a merger of two.
struct Groups {
    moments: Vec<Moments>,
    moves: Array2<f64>,
    /// The variances that a group with too few rows of its own is assumed to have.
    typical: Vec<f64>,
}

fn x_ln_x(x: f64) -> f64 {
    if x > 0.0 { x * x.ln() } else { 0.0 }
}

impl Groups {
    /// Minus the log-likelihood of a group's outputs, but for a constant for each row.
    fn misfit(&self, moments: &Moments) -> f64 {
        let (root, size) = (moments.root(), self.typical.len());
        let borrowed = size as f64 + 1.0;
        let spare = (moments.weight - root.rows.nrows() as f64).max(0.0) + borrowed;
        let entry = |sum: f64, i: usize, j: usize| {
            (sum + if i == j { borrowed * self.typical[i] } else { 0.0 }) / spare
        };
        let half_log_det = if root.remainder.len() == size {
            (0..size).map(|d| 0.5 * entry(root.remainder[d].max(0.0), d, d).ln()).sum()
        } else {
            let covariance = Array2::from_shape_fn([size; 2], |(i, j)| {
                entry(root.remainder[i * size + j], i, j)
            });
            cholesky(covariance.view())
                .map_or(1e3, |factor| factor.diag().iter().map(|x| x.ln()).sum())
        };
        moments.weight * half_log_det
    }

    /// The log-likelihood that outputs and moves lose if two groups become one.
    fn loss(&self, a: usize, b: usize, misfits: &[f64]) -> f64 {
        let mut both = self.moments[a].clone();
        both.merge(&self.moments[b]);
        let pooling = |counts: &[f64]| {
            x_ln_x(counts.iter().sum()) - counts.iter().map(|&n| x_ln_x(n)).sum::<f64>()
        };
        let moves = &self.moves;
        let others = (0..moves.nrows()).filter(|&c| c != a && c != b);
        let gain = others
            .map(|c| {
                pooling(&[moves[[a, c]], moves[[b, c]]]) + pooling(&[moves[[c, a]], moves[[c, b]]])
            })
            .sum::<f64>()
            + pooling(&[moves[[a, a]], moves[[a, b]], moves[[b, a]], moves[[b, b]]])
            - pooling(&[moves.row(a).sum(), moves.row(b).sum()]);
        self.misfit(&both) - misfits[a] - misfits[b] - gain
    }

    fn join(&mut self, kept: usize, gone: usize) {
        let theirs = self.moments[gone].clone();
        self.moments[kept].merge(&theirs);
        for _ in 0..2 {
            let row = self.moves.row(gone).to_owned();
            self.moves.row_mut(kept).scaled_add(1.0, &row);
            self.moves.row_mut(gone).fill(0.0);
            self.moves.swap_axes(0, 1);
        }
    }
}

/// For each of `count` labels, a new one below `wanted`.
fn merge(features: &Features, labels: &[i64], count: usize, wanted: usize) -> Vec<usize> {
    let size = features.y.ncols();
    let moments: Vec<Moments> = groups(features, labels, count)
        .iter()
        .map(|rows| features.moments(rows, is_coupled(features)))
        .collect();
    let mut moves = Array2::zeros([count; 2]);
    labels.windows(2).for_each(|pair| moves[[pair[0] as usize, pair[1] as usize]] += 1.0);
    let mut log_variances = vec![0.0; size];
    for group in moments.iter().filter(|group| group.weight > 0.0) {
        let remainder = group.root().remainder;
        for (d, sum) in log_variances.iter_mut().enumerate() {
            let variance =
                remainder[if remainder.len() == size { d } else { d * (size + 1) }] / group.weight;
            *sum +=
                variance.max(features.floors[d]).ln() * group.weight / features.usable.len() as f64;
        }
    }
    let mut groups =
        Groups { moments, moves, typical: log_variances.into_iter().map(f64::exp).collect() };

    let mut misfits: Vec<f64> =
        groups.moments.iter().map(|moments| groups.misfit(moments)).collect();
    let mut losses =
        Array2::from_shape_fn(
            [count; 2],
            |(a, b)| if a < b { groups.loss(a, b, &misfits) } else { 0.0 },
        );
    let (mut left, mut owners): (Vec<usize>, Vec<usize>) =
        ((0..count).collect(), (0..count).collect());
    while left.len() > wanted {
        let pairs =
            left.iter().enumerate().flat_map(|(i, &a)| left[i + 1..].iter().map(move |&b| (a, b)));
        let (kept, gone) =
            pairs.min_by(|&p, &q| losses[p].total_cmp(&losses[q])).expect("two groups or more");
        groups.join(kept, gone);
        left.retain(|&group| group != gone);
        owners.iter_mut().filter(|owner| **owner == gone).for_each(|owner| *owner = kept);
        misfits[kept] = groups.misfit(&groups.moments[kept]);
        for &other in left.iter().filter(|&&other| other != kept) {
            losses[[kept.min(other), kept.max(other)]] = groups.loss(kept, other, &misfits);
        }
    }
    owners.iter().map(|owner| left.partition_point(|group| group < owner)).collect()
}
