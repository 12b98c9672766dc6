//! The parts of the search that need no real model. Properties are tried on seeded random inputs.

use ndarray::{Array2, Axis, s};
use rand::RngExt;
use rand::seq::SliceRandom;
use rand_distr::StandardNormal;

use super::conjugate::{Prior, Scatter};
use super::effort::Effort;
use super::features::Family;
use super::grow::Grower;
use super::merge::merge;
use super::names::{by_overlap, by_transitions, have_same_states, rename};
use super::split::{Trial, split};
use super::stand_in::Partition;
use super::stretches::{labelled, united};
use super::*;
use crate::data::{Data, Source};
use crate::regression::weighted_least_squares;

fn noise(shape: (usize, usize), seed: u64) -> Array2<f64> {
    let mut generator = random::stream(seed, 0);
    Array2::from_shape_simple_fn(shape, || generator.sample(StandardNormal))
}

/// Visits of 25 rows to states drawn at random.
fn path(len: usize, count: i64, seed: u64) -> Vec<i64> {
    let mut generator = random::stream(seed, 1);
    (0..len / 25).flat_map(|_| [generator.random_range(0..count); 25]).collect()
}

fn features(obs: &Array2<f64>, controls: &Array2<f64>, is_discrete: bool) -> Features {
    let ends = [obs.nrows()];
    let mut data = Data::new(&ends).with(Source::Obs, obs.view().into());
    if controls.ncols() > 0 {
        data = data.with(Source::Controls, controls.view().into());
    }
    let is_coupled = obs.ncols() > 1 && !is_discrete;
    let noise = Noise { is_discrete: vec![is_discrete; obs.ncols()], is_coupled, is_shared: false };
    Features::new(&data, 0, noise).unwrap()
}

fn at_levels(states: &[i64], seed: u64) -> Features {
    let mut obs = noise((states.len(), 1), seed);
    obs.iter_mut().zip(states).for_each(|(y, &state)| *y += 4.0 * state as f64);
    features(&obs, &noise((states.len(), 0), 0), false)
}

fn weak_prior(features: &Features) -> Prior {
    Prior::weak(features, &Scatter::new(features, &features.usable)).unwrap()
}

/// The share of rows on which two labellings agree, under the best names.
fn agreement(labels: &[i64], states: &[i64], count: usize) -> f64 {
    let mut labels = labels.to_vec();
    let names = by_overlap(&labels, states, count).unwrap();
    rename(&mut labels, &names);
    labels.iter().zip(states).filter(|(a, b)| a == b).count() as f64 / states.len() as f64
}

#[test]
fn under_the_weak_prior_a_regression_is_least_squares() {
    for seed in 0..10 {
        let (size, num_controls) = (1 + seed as usize % 3, seed as usize % 4);
        let controls = noise((400, num_controls), seed);
        let obs =
            controls.dot(&noise((num_controls, size), seed + 1)) + noise((400, size), seed + 2);
        let features = features(&obs, &controls, false);
        let fit =
            weak_prior(&features).posterior(&Scatter::new(&features, &features.usable[..200]));
        let (x, y) = features.values.slice(s![..200, ..]).split_at(Axis(1), 1 + num_controls);
        let expected = weighted_least_squares(x, y, ndarray::Array1::ones(200).view());
        let gaps = fit.unwrap().coefficients() - expected.t();
        assert!(gaps.iter().all(|gap| gap.abs() < 1e-4), "{gaps}");
    }
}

#[test]
fn least_squares_on_a_binary_output_give_nearly_its_log_odds() {
    let (controls, mut generator) = (noise((50_000, 1), 0), random::stream(0, 1));
    let obs = controls.mapv(|u| generator.random_bool(1.0 / (1.0 + (0.7 - 1.5 * u).exp())).into());
    let features = features(&obs, &controls, true);
    assert_eq!(features.family, Family::Bernoulli);
    let fit = weak_prior(&features).posterior(&Scatter::new(&features, &features.usable)).unwrap();
    let found = fit.linked_coefficients(Family::Bernoulli);
    assert!((found[[0, 0]] + 0.7).abs() < 0.1 && (found[[0, 1]] - 1.5).abs() < 0.1, "{found}");
}

#[test]
fn updated_sums_equal_fresh_ones() {
    let features = features(&noise((500, 2), 0), &noise((500, 2), 1), false);
    let (prior, mut labels) = (weak_prior(&features), path(500, 3, 0));
    let mut partition = Partition::new(&features, labels.clone(), 3).unwrap();
    for seed in 1..10 {
        let changed = 50 * seed as usize;
        labels[..changed].copy_from_slice(&path(changed, 3, seed));
        partition.update(&features, labels.clone()).unwrap();
        let fresh = Partition::new(&features, labels.clone(), 3).unwrap();
        let [ours, theirs] =
            [&partition, &fresh].map(|own| own.regressions(&features, &prior).unwrap());
        assert!(ours.iter().zip(theirs).all(|(a, b)| (a.merit - b.merit).abs() < 1e-8));
    }
}

#[test]
fn a_split_parts_states_that_differ_in_level_variance_slope_or_correlation() {
    let (states, controls) = (path(2000, 2, 0), noise((2000, 1), 1));
    let kinds: [fn(&mut [f64], f64); 4] = [
        |y, _| y[0] += 3.0,
        |y, _| y[1] *= 4.0,
        |y, u| y[0] += 3.0 * u,
        |y, _| y[1] = 0.3 * y[1] + y[0],
    ];
    for (index, change) in kinds.into_iter().enumerate() {
        let mut obs = noise((2000, 2), 2);
        for row in (0..2000).filter(|&row| states[row] == 1) {
            change(obs.row_mut(row).as_slice_mut().unwrap(), controls[[row, 0]]);
        }
        let (features, generator) = (features(&obs, &controls, false), &mut random::stream(0, 2));
        let found =
            split(&features, &features.usable, &weak_prior(&features), Trial::Best, generator);
        let (found, mut halves) = (found.unwrap().unwrap(), vec![0; 2000]);
        found.moved.iter().for_each(|&row| halves[row] = 1);
        assert!(found.gain > 100.0 && agreement(&halves, &states, 2) > 0.93, "kind {index}");
    }
}

#[test]
fn symbols_that_are_independent_gain_nothing_by_a_split() {
    let mut generator = random::stream(0, 0);
    let symbols: Vec<usize> = (0..3000).map(|_| generator.random_range(0..6)).collect();
    let obs = Array2::from_shape_fn((3000, 6), |(row, symbol)| f64::from(symbols[row] == symbol));
    let features = features(&obs, &noise((3000, 0), 0), true);
    let found =
        split(&features, &features.usable, &weak_prior(&features), Trial::Best, &mut generator);
    assert!(found.unwrap().is_none_or(|split| split.gain < 20.0));
}

#[test]
fn merging_joins_the_duplicates() {
    for seed in 0..10 {
        let (states, twins) = (path(3000, 3, seed), path(3000, 2, seed + 100));
        let features = at_levels(&states, seed);
        let labels = states.iter().zip(twins).map(|(state, twin)| state + 3 * twin).collect();
        let mut partition = Partition::new(&features, labels, 6).unwrap();
        let owners = merge(&features, &mut partition, &weak_prior(&features), 3, &[]).unwrap();
        assert_eq!((owners, partition.labels), (vec![0, 1, 2, 0, 1, 2], states));
    }
}

#[test]
fn growth_from_one_state_finds_them_all() {
    for seed in 0..6 {
        let count = 2 + 2 * seed as usize;
        let states = path(4000, count as i64, seed);
        let features = at_levels(&states, seed);
        let report = || Ok(());
        let mut grower =
            Grower::new(&features, vec![0; 4000], random::stream(seed, 2), &report).unwrap();
        grower.grow(count, &Effort::new(&features, count, Some(1)).schedule).unwrap();
        assert!(agreement(&grower.into_labels(), &states, count) > 0.98, "{count} states");
    }
}

#[test]
fn names_undo_any_permutation() {
    for seed in 0..30 {
        let count = 2 + seed as usize % 7;
        let mut order: Vec<usize> = (0..count).collect();
        order.shuffle(&mut random::stream(seed, 0));
        let states: Vec<i64> = (0..count as i64).flat_map(|state| [state; 30]).collect();
        let mut labels = states.clone();
        rename(&mut labels, &order);
        let forward =
            |(from, to)| if from == count { to == 0 } else { to == from || to == from + 1 };
        let allowed = Array2::from_shape_fn((count + 1, count), forward);
        let by_chain = by_transitions(&at_levels(&states, 0), &labels, &allowed);
        for names in [by_overlap(&labels, &states, count).unwrap(), by_chain] {
            assert!((0..count).all(|state| names[order[state]] == state));
        }
    }
}

#[test]
fn states_are_the_same_under_other_names_but_not_after_a_split_and_a_merger() {
    let states = path(4000, 4, 0);
    let mut renamed = states.clone();
    rename(&mut renamed, &[2, 0, 3, 1]);
    renamed[..100].fill(0);
    assert!(have_same_states(&renamed, &states, 4));
    let exchange = |(row, &state): (usize, &i64)| {
        if state < 2 {
            0
        } else if state == 2 {
            1 + row as i64 % 2
        } else {
            3
        }
    };
    let exchanged: Vec<i64> = states.iter().enumerate().map(exchange).collect();
    assert!(!have_same_states(&exchanged, &states, 4));
}

#[test]
fn a_large_state_does_not_decide_the_names() {
    // The reference's rare state lies within label 1, which is mostly in its common state.
    let labels: Vec<i64> = (0..100).map(|row| i64::from(row < 70)).collect();
    let reference: Vec<i64> = (0..100).map(|row| i64::from(row < 10)).collect();
    assert_eq!(by_overlap(&labels, &reference, 2).unwrap(), [0, 1]);
}

#[test]
fn samples_are_bounded_ordered_and_reach_every_part() {
    for seed in 0..200 {
        let mut generator = random::stream(seed, 0);
        let num_rows = 10_f64.powf(generator.random_range(4.0..9.0)) as usize;
        let (num_states, num_columns) =
            (generator.random_range(1..60), generator.random_range(2..300));
        let extent = Extent { num_rows, num_sequences: 1, num_columns, num_joint: num_columns };
        let size = extent.sample_size(num_states);
        assert!(size.unwrap_or(num_rows) * num_columns <= 50_000_000);
        let Some(size) = size else { continue };
        let stretches = united(extent.spread(size, false, &mut generator));
        assert!(stretches.windows(2).all(|pair| pair[0].end < pair[1].start));
        let total: usize = stretches.iter().map(Range::len).sum();
        assert!(total.abs_diff(size) <= 400 + size / 20, "{total} for {size}");
        let (first, last) = (&stretches[0], &stretches[stretches.len() - 1]);
        assert!(first.start < num_rows / 20 && (num_rows / 20 * 19..=num_rows).contains(&last.end));
    }
}

#[test]
fn a_rare_known_state_is_sampled_beside_a_common_one() {
    let mut known = vec![0; 1_000_000];
    known[777_777] = 1;
    let pieces = labelled(&known, 2, 10_000);
    assert!(pieces.iter().any(|rows| rows.contains(&777_777)));
    assert!(pieces.iter().map(Range::len).sum::<usize>() <= 10_000);
}
