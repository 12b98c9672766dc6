//! Joining the states that are least worth keeping apart, priced from their sums alone.

use ndarray::Array2;

use super::conjugate::Prior;
use super::features::Features;
use super::names::rename;
use super::split::fewest_rows;
use super::stand_in::{Partition, for_each, transition_counts};
use crate::error::Result;

/// Puts the merger of a state that is too small before all others.
const URGENT: f64 = -1e12;

fn x_ln_x(x: f64) -> f64 {
    if x > 0.0 { x * x.ln() } else { 0.0 }
}

/// What the log probability of the path gains if two states become one.
fn path_gain(counts: &Array2<f64>, a: usize, b: usize) -> f64 {
    let pooling = |counts: &[f64]| {
        x_ln_x(counts.iter().sum()) - counts.iter().map(|&n| x_ln_x(n)).sum::<f64>()
    };
    let pair = |first: f64, second: f64| {
        if first > 0.0 && second > 0.0 { pooling(&[first, second]) } else { 0.0 }
    };
    let others = (0..counts.ncols()).filter(|&c| c != a && c != b);
    let around: f64 = others
        .map(|c| pair(counts[[a, c]], counts[[b, c]]) + pair(counts[[c, a]], counts[[c, b]]))
        .sum();
    around + pooling(&[counts[[a, a]], counts[[a, b]], counts[[b, a]], counts[[b, b]]])
        - pair(counts.row(a).sum(), counts.row(b).sum())
}

/// Adds the row and the column of one state to those of another.
fn join(counts: &mut Array2<f64>, kept: usize, gone: usize) {
    for _ in 0..2 {
        let row = counts.row(gone).to_owned();
        counts.row_mut(kept).scaled_add(1.0, &row);
        counts.row_mut(gone).fill(0.0);
        counts.swap_axes(0, 1);
    }
}

/// Merges states, least loss first, until `wanted` are left. The pairs in `apart` are not joined
/// unless they must be. Returns the new number of each old state.
pub fn merge(
    features: &Features,
    partition: &mut Partition,
    prior: &Prior,
    wanted: usize,
    apart: &[[usize; 2]],
) -> Result<Vec<usize>> {
    let count = partition.num_states();
    let mut counts = transition_counts(features, &partition.labels, count);
    let mut merits: Vec<f64> =
        partition.regressions(features, prior)?.iter().map(|fit| fit.merit).collect();
    // States that were split off since the last sweep have not been confused with any.
    let mut confusions = Array2::from_shape_fn([count; 2], |at| {
        partition.confusions.get(at).copied().unwrap_or(0.0)
    });
    let scatters = &mut partition.scatters;
    let (mut left, mut owners): (Vec<usize>, Vec<usize>) =
        ((0..count).collect(), (0..count).collect());
    let pairs_of = |states: &[usize]| -> Vec<[usize; 2]> {
        let later = |(i, &a): (usize, &usize)| states[i + 1..].iter().map(move |&b| [a, b]);
        states.iter().enumerate().flat_map(later).collect()
    };
    let (mut stale, mut losses) = (pairs_of(&left), Array2::zeros([count; 2]));
    while left.len() > wanted {
        let fresh = for_each(features, stale.len(), |index| {
            let [a, b] = stale[index];
            let joined = prior.posterior(&scatters[a].plus(1.0, &scatters[b]))?.merit;
            // One path is less likely than the data by its entropy, which merging gives up. Each
            // run of rows that two successive paths dispute stands for about one nat of that.
            let entropy = confusions[[a, b]] + confusions[[b, a]];
            let loss = merits[a] + merits[b] - joined - path_gain(&counts, a, b) + entropy;
            let is_small = |k: usize| scatters[k].count() < fewest_rows(features) as f64;
            let urgency = if is_small(a) || is_small(b) { URGENT } else { 0.0 };
            Ok(loss + urgency - if apart.contains(&[a, b]) { URGENT } else { 0.0 })
        })?;
        stale.iter().zip(fresh).for_each(|(&pair, loss)| losses[pair] = loss);
        let cheapest = pairs_of(&left).into_iter().min_by(|&p, &q| losses[p].total_cmp(&losses[q]));
        let [kept, gone] = cheapest.expect("two states or more");
        scatters[kept] = scatters[kept].plus(1.0, &scatters[gone]);
        merits[kept] = prior.posterior(&scatters[kept])?.merit;
        join(&mut counts, kept, gone);
        join(&mut confusions, kept, gone);
        left.retain(|&state| state != gone);
        owners.iter_mut().filter(|owner| **owner == gone).for_each(|owner| *owner = kept);
        let others = left.iter().filter(|&&other| other != kept);
        stale = others.map(|&other| [kept.min(other), kept.max(other)]).collect();
    }
    *scatters = left.iter().map(|&state| scatters[state].clone()).collect();
    partition.confusions = Array2::zeros([left.len(); 2]);
    owners.iter_mut().for_each(|owner| *owner = left.partition_point(|state| state < owner));
    rename(&mut partition.labels, &owners);
    Ok(owners)
}
