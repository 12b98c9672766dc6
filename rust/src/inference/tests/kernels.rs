//! Both kernels against the references, on random chains of every structure.

use crate::parallel::set_num_threads;
use crate::random::{Generator, stream};
use crate::shortcuts::set_kernel;
use ndarray::Array2;
use rand::RngExt;

use super::case::{Case, banded, random_logs, random_weights};
use super::reference::{by_enumeration, in_log_space};
use super::results::{Results, paths};
use super::settings::{KERNELS, alone, assert_exact};

/// Dense, scattered, a band, left to right, hubs both ways, or decayed.
fn random_structure(generator: &mut Generator, size: usize, kind: usize) -> Array2<f64> {
    let mut weights =
        random_weights(generator, size, [1.0, 2.0 / (size + 2) as f64][usize::from(kind == 1)]);
    let hub = generator.random_range(0..size);
    for ((i, j), weight) in weights.indexed_iter_mut().filter(|((i, j), _)| i != j) {
        *weight *= match kind {
            2 => 0.05 * f64::from([1, 7 % size, size - 2].contains(&((j + size - i) % size))),
            3 => 1e-3 * f64::from(j == i + 1),
            4 => f64::from(i == hub || j == size - 1 - hub || j == i + 1),
            5 => [0.0, 1e-280, 1e-140, 1e-50, 1e-3][generator.random_range(0..5)],
            _ => 1.0,
        };
    }
    weights
}

fn random_case(seed: usize, size: usize, lengths: &[usize]) -> Case {
    let generator = &mut stream(4, seed);
    let spread = [0.5, 4.0, 60.0, 2000.0, 4.0][seed % 5];
    let logs = random_logs(generator, [lengths.iter().sum(), size], spread);
    let mut case = Case::new(random_structure(generator, size, seed % 6), logs, lengths);
    if generator.random_bool(0.5) {
        case.start = (0..size).map(|state| f64::from(state == 0)).collect();
    }
    case
}

#[test]
fn short_sequences_equal_sums_over_all_paths() {
    for seed in 0..90 {
        let (size, lengths) = [(2, [9, 1]), (3, [2, 6]), (5, [4, 3]), (11, [3, 1])][seed / 6 % 4];
        let case = random_case(seed, size, &lengths);
        assert_exact(&case, &by_enumeration(&case), 1e-11, &format!("seed {seed}"));
    }
}

#[test]
fn long_sequences_equal_log_space() {
    for seed in 0..60 {
        let size = [1, 3, 8, 9, 33, 70, 5, 40, 16, 17][seed / 6];
        let len = if size > 9 { 900 + seed } else { 7000 + 31 * seed };
        let case = random_case(seed, size, &[len, 1, 33, 64][..1 + seed % 4]);
        assert_exact(&case, &in_log_space(&case), 1e-8, &format!("seed {seed}"));
    }
}

fn left_to_right() -> Case {
    Case::new(
        banded(6, &[1.0, 1e-4], false),
        random_logs(&mut stream(5, 0), [30_000, 6], 2.0),
        &[30_000],
    )
}

#[test]
fn results_have_the_same_bits_on_any_number_of_threads() {
    let (_alone, case) = (alone(), left_to_right());
    for kernel in KERNELS {
        set_kernel(kernel);
        let [one, three] = [1, 3].map(|count| {
            set_num_threads(count);
            Results::of(&case)
        });
        assert!(one == three, "{kernel:?}");
    }
}

#[test]
fn a_seed_draws_the_same_paths_in_both_kernels() {
    let _alone = alone();
    for case in [left_to_right(), random_case(2, 40, &[700, 3]), random_case(4, 70, &[500])] {
        let [segments, states] = KERNELS.map(|kernel| {
            set_kernel(kernel);
            paths(&case, Some(7), 3).0
        });
        assert!(segments == states);
    }
}
