//! Which state each cluster should become, where the states are not interchangeable.

use ndarray::{Array2, Axis};

use super::features::Features;
use super::stand_in::transition_counts;
use crate::assignment::best_assignment;
use crate::error::Result;

/// Two draws of one state share at least this part of their rows, unless it overlaps others a lot.
const SAME_STATE: f64 = 0.7;

/// For each label, the state of `reference` that it goes with. Negative entries say nothing.
///
/// Pairs are scored by how much more they overlap than chance would have it. The plain overlap
/// would let the largest state decide.
pub fn by_overlap(labels: &[i64], reference: &[i64], count: usize) -> Result<Vec<usize>> {
    let (mut overlaps, mut sizes) = (Array2::<f64>::zeros([count; 2]), vec![0.0; count]);
    for (&label, &state) in labels.iter().zip(reference.iter().cycle()).filter(|(l, _)| **l >= 0) {
        sizes[label as usize] += 1.0;
        if state >= 0 {
            overlaps[[label as usize, state as usize]] += 1.0;
        }
    }
    let (totals, all) = (overlaps.sum_axis(Axis(0)), sizes.iter().sum::<f64>().max(1.0));
    let scores = Array2::from_shape_fn([count; 2], |(label, state)| {
        let by_chance = sizes[label] * totals[state] / all;
        let keeps_name = if label == state { 1e-9 } else { 0.0 };
        (overlaps[[label, state]] - by_chance) / (by_chance * all).sqrt().max(1.0) + keeps_name
    });
    best_assignment(scores.view())
}

/// Whether two labellings have the same states: each shares most of its rows with one of the other's.
pub fn have_same_states(labels: &[i64], others: &[i64], count: usize) -> bool {
    let mut overlaps = Array2::<usize>::zeros([count; 2]);
    for (&label, &other) in labels.iter().zip(others).filter(|(a, b)| **a >= 0 && **b >= 0) {
        overlaps[[label as usize, other as usize]] += 1;
    }
    let (sizes, other_sizes) = (overlaps.sum_axis(Axis(1)), overlaps.sum_axis(Axis(0)));
    let is_match = |a: usize, b: usize| {
        overlaps[[a, b]] as f64 >= SAME_STATE * sizes[a].max(other_sizes[b]) as f64
    };
    (0..count).all(|a| (0..count).any(|b| is_match(a, b)))
}

/// The names under which the fewest of the labels' transitions are forbidden.
///
/// `allowed` has a row for each origin, and a last one for the start.
pub fn by_transitions(features: &Features, labels: &[i64], allowed: &Array2<bool>) -> Vec<usize> {
    let count = allowed.ncols();
    let counts = transition_counts(features, labels, count);
    let forbidden = |names: &[usize]| -> f64 {
        let name = |label: usize| names.get(label).copied().unwrap_or(count);
        let entries = counts.indexed_iter().filter(|((i, j), _)| !allowed[[name(*i), name(*j)]]);
        entries.map(|(_, count)| count).sum()
    };
    let descend = |order: Vec<usize>| {
        let mut names = vec![0; count];
        order.iter().enumerate().for_each(|(name, &label)| names[label] = name);
        let mut least = forbidden(&names);
        // Trying every swap costs the fourth power of the states.
        while least > 0.0 && count <= 32 {
            let before = least;
            for (a, b) in (0..count).flat_map(|a| (0..a).map(move |b| (a, b))) {
                names.swap(a, b);
                match forbidden(&names) {
                    fewer if fewer < least => least = fewer,
                    _ => names.swap(a, b),
                }
            }
            if least == before {
                break;
            }
        }
        (least, names)
    };
    let orders = [(0..count).collect(), by_time(features, labels, count), along_chain(&counts)];
    orders.map(descend).into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).expect("some orders").1
}

/// The labels by their mean position within a sequence.
fn by_time(features: &Features, labels: &[i64], count: usize) -> Vec<usize> {
    let mut sums = vec![[0.0, 1e-9]; count];
    for rows in features.sequences() {
        for (step, &label) in labels[rows.clone()].iter().enumerate().filter(|(_, l)| **l >= 0) {
            sums[label as usize][0] += step as f64 / rows.len() as f64;
            sums[label as usize][1] += 1.0;
        }
    }
    let (mut order, mean) = ((0..count).collect::<Vec<_>>(), |k: usize| sums[k][0] / sums[k][1]);
    order.sort_by(|&a, &b| mean(a).total_cmp(&mean(b)));
    order
}

/// The commonest first label, and then always the commonest successor that is still left.
fn along_chain(counts: &Array2<f64>) -> Vec<usize> {
    let (mut left, mut order): (Vec<usize>, _) = ((0..counts.ncols()).collect(), Vec::new());
    while !left.is_empty() {
        let row = counts.row(order.last().copied().unwrap_or(counts.ncols()));
        let next = (0..left.len()).max_by(|&a, &b| row[left[a]].total_cmp(&row[left[b]]));
        order.push(left.remove(next.expect("some are left")));
    }
    order
}

pub fn rename(labels: &mut [i64], names: &[usize]) {
    for label in labels.iter_mut().filter(|label| **label >= 0) {
        *label = names[*label as usize] as i64;
    }
}
