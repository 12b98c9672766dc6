//! Data at the limits of floating point, and data that is impossible.

use crate::data::Sink;
use crate::inference::{Paths, Posterior, Recursion, run};
use crate::random::stream;
use crate::shortcuts::set_kernel;
use ndarray::{Array2, array, s};

use super::case::{Case, banded, random_logs};
use super::reference::in_log_space;
use super::results::{Results, Visit, bare};
use super::settings::{KERNELS, alone};

#[test]
fn a_tiny_filtered_probability_is_written_out() {
    let _alone = alone();
    for (kernel, len) in KERNELS.into_iter().flat_map(|kernel| [(kernel, 80), (kernel, 9000)]) {
        set_kernel(kernel);
        let mut logs = Array2::from_shape_fn((len, 2), |(_, state)| -12.5 * state as f64);
        logs.slice_mut(s![len - 30.., ..]).assign(&array![-12.5, 0.0]);
        let case = Case::new(banded(2, &[0.99, 0.01], false), logs, &[len]);
        let (found, exact) = (Results::of(&case).filtered, in_log_space(&case).filtered);
        assert!(exact[2 * len - 2] < 1e-160);
        assert!(found.iter().zip(exact).all(|(a, b)| (a / b - 1.0).abs() < 1e-11));
    }
}

/// State 2 explains one row far better than the others do, but no path can pass through it.
fn with_dead_end(log: f64, is_reachable: bool) -> Case {
    let mut logs = random_logs(&mut stream(8, 0), [700, 3], 2.0);
    logs.row_mut(300).assign(&array![log, log, 0.0]);
    logs[[301, 2]] = f64::NEG_INFINITY;
    let leak = 0.1 * f64::from(is_reachable);
    let mut case =
        Case::new(array![[0.7, 0.3, leak], [0.4, 0.6, leak], [0.0, 0.0, 1.0]], logs, &[700]);
    case.start = vec![0.5, 0.5, 0.0];
    case
}

#[test]
fn a_huge_log_density_that_no_path_avoids_leaves_distributions() {
    let _alone = alone();
    for (kernel, is_reachable) in
        KERNELS.into_iter().flat_map(|kernel| [(kernel, false), (kernel, true)])
    {
        set_kernel(kernel);
        let found = Results::of(&with_dead_end(-1e30, is_reachable));
        assert!((found.log_likelihoods[0] / -1e30 - 1.0).abs() < 1e-14);
        let rows = [&found.smoothed, &found.filtered, &found.predicted].map(|rows| rows.chunks(3));
        for row in rows.into_iter().flatten().chain(found.pairs.chunks(9).skip(1)) {
            assert!((row.iter().sum::<f64>() - 1.0).abs() < 1e-12, "{row:?}");
        }
        if !is_reachable {
            let exact = in_log_space(&with_dead_end(0.0, false));
            assert!(found.smoothed.iter().zip(exact.smoothed).all(|(a, b)| (a - b).abs() < 1e-12));
        }
    }
}

#[test]
fn the_first_impossible_row_is_located() {
    let _alone = alone();
    for (kernel, row) in
        KERNELS.into_iter().flat_map(|k| [0, 31, 32, 2500, 8999].map(|row| (k, row)))
    {
        set_kernel(kernel);
        let mut logs = random_logs(&mut stream(9, 0), [9010, 12], 1.0);
        // Only the first state may explain this row, and the chain has left it.
        logs.slice_mut(s![10 + row, 1..]).fill(f64::NEG_INFINITY);
        let mut case = Case::new(banded(12, &[1.0, 0.01], false), logs, &[10, 9000]);
        case.start = (0..12).map(|state| f64::from(state == 1)).collect();
        let mut states = vec![0_i64; 9010];
        let best = Paths { seed: None, count: 1, out: Sink::new(&mut states, 1), num_rows: 9010 };
        for recursion in
            [Recursion::Likelihood, Recursion::Filter, Recursion::Smooth, Recursion::Paths(best)]
        {
            let mut scores = [0.0; 2];
            assert_eq!(
                bare(&case, recursion, &mut scores).impossible,
                Some((1, row)),
                "{kernel:?}"
            );
            assert!(scores[0].is_finite() && scores[1] == f64::NEG_INFINITY);
        }
    }
}

#[test]
fn a_filter_resumes_from_its_last_distribution() {
    let _alone = alone();
    let logs = random_logs(&mut stream(10, 0), [6000, 10], 40.0);
    let part = |rows: std::ops::Range<usize>| {
        Case::new(
            banded(10, &[1.0, 0.01], false),
            logs.slice(s![rows.clone(), ..]).to_owned(),
            &[rows.len()],
        )
    };
    let exact = in_log_space(&part(0..6000)).log_likelihoods[0];
    for kernel in KERNELS {
        set_kernel(kernel);
        let (first, rest) = (Results::of(&part(0..1000)), part(1000..6000));
        let (last, mut data) =
            (Array2::from_shape_vec((1, 10), first.log_last).unwrap(), rest.data());
        (data.starts, data.resumed) = (Some(last.view().into()), true);
        let visit = |_: &Posterior, _: &mut [f64]| {};
        let pass = Visit { recursion: Recursion::Smooth, exact_ends: false, sum_len: 0, visit };
        let total =
            first.log_likelihoods[0] + run(&rest, &data, &pass, None).unwrap().0.log_likelihood;
        assert!((total / exact - 1.0).abs() < 1e-13, "{kernel:?}");
    }
}
