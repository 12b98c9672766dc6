//! The core without Python: against enumeration of all paths, and against its own allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use crate::data::{Data, Sink, Source};
use crate::model::{Collect, Model, SmoothOutputs, define};
use crate::parameters::{Argument, Prior};
use crate::regression::weighted_least_squares;
use crate::transitions::stationary_distribution;
use ndarray::{Array2, array};

thread_local! {
    static ALLOCATED: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: it only counts, and leaves the work to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get() + layout.size());
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Scalar outputs of variance 1, from a stationary start.
fn model(means: &[f64], trans: &Array2<f64>) -> Model {
    let size = means.len();
    let part = |kind, path, outputs, arguments| {
        let part = define(kind, arguments, Prior::Flat).unwrap();
        part.placed(path, outputs, Vec::new(), Vec::new()).unwrap()
    };
    let trans = vec![Argument::new("trans", &[size; 2], trans.iter().copied().collect())];
    let emissions = vec![
        Argument::new("biases", &[size], means.to_vec()),
        Argument::new("covariances", &[size], vec![1.0; size]),
    ];
    let parts = [
        part("stationary", "init", 0..0, Vec::new()),
        part("matrix", "trans", 0..0, trans),
        part("gaussian", "emissions", 0..1, emissions),
    ];
    Model::new(size, parts).unwrap()
}

#[test]
fn smoothing_and_viterbi_equal_enumeration() {
    let trans = array![[0.7, 0.3, 0.0], [1e-200, 0.6, 0.4], [0.5, 0.0, 0.5]];
    for spread in [1.0, 60.0] {
        let means = [0.0, spread, 2.0 * spread];
        let obs = array![[0.1], [2.2], [1.0], [-0.3], [0.9], [1.8]] * spread;
        let (model, len) = (model(&means, &trans), obs.nrows());
        let init = stationary_distribution(trans.clone()).unwrap();
        let state_in = |path: usize, t: usize| path / 3_usize.pow(t as u32) % 3;
        let log_joint = |path: usize| {
            let step = |t: usize| {
                let state = state_in(path, t);
                let prior =
                    if t == 0 { init[state] } else { trans[[state_in(path, t - 1), state]] };
                prior.ln()
                    - 0.5 * ((obs[[t, 0]] - means[state]).powi(2) + std::f64::consts::TAU.ln())
            };
            (0..len).map(step).sum::<f64>()
        };
        let logs: Vec<f64> = (0..3_usize.pow(len as u32)).map(log_joint).collect();
        let best = (0..logs.len()).max_by(|&a, &b| logs[a].total_cmp(&logs[b])).unwrap();
        let total = logs[best] + logs.iter().map(|log| (log - logs[best]).exp()).sum::<f64>().ln();

        let ends = [len];
        let data = Data::new(&ends).with(Source::Obs, obs.view().into());
        let (mut posterior, mut states) = (vec![0.0; 3 * len], vec![0; len]);
        let outputs =
            SmoothOutputs { posterior: Some(Sink::new(&mut posterior, 3)), ..Default::default() };
        let found = model.smooth(&data, Collect::Starts, outputs).unwrap().log_likelihood;
        model.paths(&data, None, &mut states, None).unwrap();

        assert!((found - total).abs() < 1e-13 * total.abs(), "{found} against {total}");
        assert!((0..len).all(|t| states[t] as usize == state_in(best, t)));
        for (entry, found) in posterior.iter().enumerate() {
            let through = (0..logs.len()).filter(|&path| state_in(path, entry / 3) == entry % 3);
            assert!(
                (found - through.map(|path| (logs[path] - total).exp()).sum::<f64>()).abs() < 1e-11
            );
        }
    }
}

#[test]
fn an_e_step_allocates_far_less_than_its_data() {
    crate::parallel::set_num_threads(1);
    let obs = Array2::from_shape_fn((1_000_000, 1), |(t, _)| {
        (t as f64).sin() + 3.0 * (t / 17 % 2) as f64
    });
    let (model, ends) = (model(&[0.0, 3.0], &array![[0.9, 0.1], [0.1, 0.9]]), [obs.nrows()]);
    let data = Data::new(&ends).with(Source::Obs, obs.view().into());
    // The first pass sizes the thread's workspace.
    model.expect(&data).unwrap();
    let before = ALLOCATED.get();
    model.expect(&data).unwrap();
    // Any array with an entry for each row would take a byte a row or more.
    assert!(ALLOCATED.get() - before < obs.nrows(), "{} bytes", ALLOCATED.get() - before);
}

#[test]
fn the_stationary_distribution_keeps_tiny_and_transient_states() {
    let probs = stationary_distribution(array![[1.0, 1e-200], [0.5, 0.5]]).unwrap();
    assert!((probs[1] / 2e-200 - 1.0).abs() < 1e-15);
    assert_eq!(stationary_distribution(array![[0.9, 0.1], [0.0, 1.0]]).unwrap(), [0.0, 1.0]);
    assert!(stationary_distribution(Array2::eye(2)).is_err());
}

#[test]
fn least_squares_survives_timestamps_and_duplicates() {
    let x = Array2::from_shape_fn((400, 3), |(t, c)| {
        [1.0, 1.7e9 + t as f64, 3.4e9 + 2.0 * t as f64][c]
    });
    let y = Array2::from_shape_fn((400, 1), |(t, _)| 5.0 + 0.25 * t as f64);
    let solution = weighted_least_squares(x.view(), y.view(), ndarray::Array1::ones(400).view());
    assert!((solution[[1, 0]] - 0.25).abs() < 1e-9 && solution[[2, 0]] == 0.0, "{solution}");
}
