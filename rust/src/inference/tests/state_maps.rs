//! Chains with more states than their models.

use crate::inference::{Chain, StateMap};
use crate::random::{Generator, stream};
use ndarray::Array2;
use rand::RngExt;

use super::case::{Case, random_logs, random_weights};
use super::reference::{by_enumeration, in_log_space};
use super::results::paths;
use super::settings::{alone, assert_exact};

fn random_case(generator: &mut Generator, seed: usize, lengths: &[usize]) -> Case {
    let num_model_states = generator.random_range(1..4);
    let size = num_model_states + generator.random_range(0..4);
    let mut map =
        StateMap::new((0..size).rev().map(|state| state % num_model_states).collect()).unwrap();
    if seed % 2 == 1 {
        map = map.with_chain_densities();
    }
    let num_rows = lengths.iter().sum();
    let logs =
        random_logs(generator, [num_rows, map.num_emitting_states()], [3.0, 900.0][seed / 2 % 2]);
    let mut case = Case::new(random_weights(generator, size, 0.7), logs, lengths);
    (case.map, case.varying) = (Some(map), seed.is_multiple_of(5));
    if seed.is_multiple_of(3) {
        let known = num_model_states as f64 - 1.0;
        case.known = Array2::from_shape_fn(
            (num_rows, 1),
            |(row, _)| if row % 4 == 2 { known } else { -1.0 },
        );
    }
    case
}

#[test]
fn mapped_results_equal_sums_over_all_paths() {
    for seed in 0..60 {
        let case = random_case(&mut stream(1, seed), seed, &[5, 1, 3]);
        let exact = by_enumeration(&case);
        assert_exact(&case, &exact, 1e-12, &format!("seed {seed}"));
        in_log_space(&case).assert_close(&exact, 1e-12, &format!("reference, seed {seed}"));
    }
}

/// State `i * max_age + age` has been in model state `i` for `age` steps.
pub fn semi_markov(generator: &mut Generator, size: usize, max_age: usize, len: usize) -> Case {
    let weights = Array2::from_shape_fn((size * max_age, size * max_age), |(from, to)| {
        match (to % max_age, from / max_age == to / max_age) {
            (0, false) => generator.random_range(0.01..0.1),
            (age, true) if age == from % max_age + 1 => 1.0,
            _ => 0.0,
        }
    });
    let mut case = Case::new(weights, random_logs(generator, [len, size], 3.0), &[len]);
    case.map = StateMap::new((0..size * max_age).map(|state| state / max_age).collect()).ok();
    case
}

#[test]
fn a_long_semi_markov_sequence_equals_log_space() {
    for (size, max_age, len) in [(2, 3, 900), (3, 21, 5000), (4, 50, 3000)] {
        let case = semi_markov(&mut stream(2, size), size, max_age, len);
        assert_exact(&case, &in_log_space(&case), 1e-11, &format!("{size} states"));
    }
}

#[test]
fn drawn_paths_visit_model_states_as_often_as_the_posterior_says() {
    let _alone = alone();
    let (case, count) = (semi_markov(&mut stream(3, 0), 3, 2, 6), 20_000);
    let mut shares = vec![0.0; 6 * case.num_model_states()];
    for (at, &state) in paths(&case, Some(0), count).0.iter().enumerate() {
        shares[at % 6 * 3 + state as usize] += 1.0 / count as f64;
    }
    assert!(shares.iter().zip(by_enumeration(&case).smoothed).all(|(a, b)| (a - b).abs() < 0.015));
}

#[test]
fn a_map_that_skips_a_model_state_is_refused() {
    assert!(StateMap::new(vec![0, 2, 2]).is_err() && StateMap::new(vec![]).is_err());
}
