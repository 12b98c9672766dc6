//! Each shortcut runs where it should, and keeps the promised precision.

use crate::inference::Recursion;
use crate::random::stream;
use crate::shortcuts::Shortcut::{self, *};
use crate::shortcuts::{Kernel, set_kernel, taken};
use ndarray::{Array2, s};

use super::case::{Case, along, banded, random_logs, random_weights};
use super::reference::in_log_space;
use super::results::{Results, bare};
use super::settings::alone;

/// Smoothing takes exactly these shortcuts. Its probabilities are right to rounding, in ratio too
/// down to 1e-17.
#[track_caller]
fn assert_route(case: &Case, kernel: Kernel, route: &[Shortcut]) {
    let _alone = alone();
    set_kernel(kernel);
    bare(case, Recursion::Smooth, &mut vec![0.0; case.ends.len()]);
    // The probe that comes before a pass may take shortcuts of its own.
    let taken = taken();
    let is_probed =
        |shortcut: &Shortcut| route.contains(&StatesInLanes) && *shortcut == UnderflowBound;
    assert_eq!(
        taken.into_iter().filter(|shortcut| !is_probed(shortcut)).collect::<Vec<_>>(),
        route
    );
    let (found, exact) = (Results::of(case), in_log_space(case));
    found.assert_close(&exact, 1e-9, "route");
    for (a, b) in found.smoothed.iter().zip(&exact.smoothed) {
        assert!((a - b).abs() <= 1e-9 * b + 1e-17 && (a - b).abs() <= 1e-11, "{a} is not {b}");
    }
}

fn sticky(len: usize) -> Case {
    let logs = along(3, 2.0, (0..len).map(|row| row / 40 % 3));
    Case::new(banded(3, &[1.0, 1e-3, 1e-3], true), logs, &[len])
}

/// It passes through its states in order, at an even pace.
fn left_to_right(size: usize, gap: f64, len: usize, count: usize) -> Case {
    let logs = along(size, gap, (0..len * count).map(|row| row % len * size / len));
    Case::new(banded(size, &[1.0, 1e-3], false), logs, &vec![len; count])
}

#[test]
fn a_short_sequence_is_cut_in_rounds_and_a_long_one_by_guesses() {
    assert_route(&sticky(1000), Kernel::Cheaper, &[CutsInRounds]);
    assert_route(&sticky(20_000), Kernel::Cheaper, &[GuessedCuts]);
}

#[test]
fn a_gap_is_repaired_wherever_it_lies() {
    for first in [7400, 15_000] {
        let mut case = sticky(60_000);
        case.log_densities.slice_mut(s![first..first + 2500, ..]).fill(0.0);
        assert_route(&case, Kernel::Cheaper, &[GuessedCuts, RepairedCuts]);
    }
}

#[test]
fn a_chain_that_never_forgets_takes_states_in_lanes() {
    assert_route(&left_to_right(5, 0.1, 20_000, 1), Kernel::Cheaper, &[StatesInLanes]);
    assert_route(&left_to_right(50, 1.0, 5000, 1), Kernel::Cheaper, &[StatesInLanes]);
}

#[test]
fn varying_transitions_that_never_forget_go_piece_after_piece() {
    let logs = random_logs(&mut stream(6, 0), [20_000, 6], 0.1);
    let mut case = Case::new(Array2::eye(6), logs, &[20_000]);
    case.varying = true;
    assert_route(&case, Kernel::Cheaper, &[UnderflowBound, CutsInOrder]);
}

#[test]
fn many_left_to_right_sequences_stay_under_the_bound() {
    assert_route(&left_to_right(4, 6.0, 100, 40), Kernel::Cheaper, &[UnderflowBound]);
}

#[test]
fn a_state_that_returns_from_underflow_needs_extended_range() {
    let logs = along(2, 10.0, (0..400).map(|row| usize::from(row % 100 >= 30)));
    let case = Case::new(Array2::eye(2), logs, &[100; 4]);
    assert_route(&case, Kernel::Segments, &[ExtendedRange]);
    assert_route(&case, Kernel::States, &[StatesInLanes, ExtendedRange]);
}

#[test]
fn unlikely_origins_among_many_states_are_skipped() {
    let logs = along(90, 9.0, (0..800).map(|row| row * 37 % 90));
    let case = Case::new(random_weights(&mut stream(7, 0), 90, 1.0), logs, &[100; 8]);
    assert_route(&case, Kernel::Cheaper, &[PrunedProduct]);
}
