//! Everything that the recursions give for a case, and its comparison with a reference.

use crate::data::Sink;
use crate::error::Result;
use crate::inference::*;
use crate::linalg::add_to;
use crate::simd::LANES;
use ndarray::Array2;

use super::case::Case;

/// Each table by rows, with the sequences end to end.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Results {
    pub log_likelihoods: Vec<f64>,
    pub filtered: Vec<f64>,
    pub predicted: Vec<f64>,
    pub log_predictive: Vec<f64>,
    pub log_last: Vec<f64>,
    pub smoothed: Vec<f64>,
    pub smoothed_emitting: Vec<f64>,
    pub pairs: Vec<f64>,
    pub start_counts: Vec<f64>,
    pub transition_counts: Vec<f64>,
    pub best_scores: Vec<f64>,
    pub best_path: Vec<i64>,
}

/// A pass made of a closure, whose sum is a list of numbers.
pub struct Visit<'a, F> {
    pub recursion: Recursion<'a>,
    pub exact_ends: bool,
    pub sum_len: usize,
    pub visit: F,
}

impl<F: Fn(&Posterior, &mut [f64]) + Sync> Pass for Visit<'_, F> {
    type Sum = Vec<f64>;

    fn recursion(&self) -> Recursion<'_> {
        self.recursion
    }

    fn needs_exact_ends(&self) -> bool {
        self.exact_ends
    }

    fn zero(&self) -> Vec<f64> {
        vec![0.0; self.sum_len]
    }

    fn visit(&self, posterior: &Posterior, sum: &mut Vec<f64>) -> Result<()> {
        (self.visit)(posterior, sum);
        Ok(())
    }

    fn merge(&self, sum: &mut Vec<f64>, other: Vec<f64>) {
        add_to(sum, &other);
    }
}

pub fn bare(case: &Case, recursion: Recursion, scores: &mut [f64]) -> Totals {
    let pass = Visit {
        recursion,
        exact_ends: false,
        sum_len: 0,
        visit: |_: &Posterior, _: &mut [f64]| {},
    };
    run(case, &case.data(), &pass, Some(Sink::new(scores, 1))).unwrap().0
}

/// Viterbi's path or, given a seed, `count` draws. With each sequence's score.
pub fn paths(case: &Case, seed: Option<u64>, count: usize) -> (Vec<i64>, Vec<f64>) {
    let num_rows = case.data().num_rows();
    let (mut states, mut scores) = (vec![-1; count * num_rows], vec![0.0; case.ends.len()]);
    let paths = Paths { seed, count, out: Sink::new(&mut states, 1), num_rows };
    bare(case, Recursion::Paths(paths), &mut scores);
    (states, scores)
}

impl Results {
    pub fn of(case: &Case) -> Self {
        let mut results = Self { log_likelihoods: vec![0.0; case.ends.len()], ..Self::default() };
        bare(case, Recursion::Likelihood, &mut results.log_likelihoods);
        (results.best_path, results.best_scores) = paths(case, None, 1);
        results.filter(case);
        results.smooth(case);
        results
    }

    fn filter(&mut self, case: &Case) {
        let (num_rows, size) = (case.data().num_rows(), case.num_model_states());
        let sinks = FilterSinks {
            filtered: Some(table(&mut self.filtered, num_rows, size)),
            predicted: Some(table(&mut self.predicted, num_rows, size)),
            log_densities: Some(table(&mut self.log_predictive, num_rows, 1)),
        };
        let (mut rows, mut densities) = (Vec::new(), Vec::new());
        let in_lanes = [table(&mut rows, num_rows, size), table(&mut densities, num_rows, 1)];
        let last = table(&mut self.log_last, case.ends.len(), case.num_states());
        let visit = |posterior: &Posterior, _: &mut [f64]| {
            posterior.write_filter(sinks);
            posterior.write_last_filtered(last);
            let frame = posterior.frame();
            let [rows, densities] = posterior.filtered(0..frame.len);
            in_lanes[0].scatter(frame, 0, &rows);
            in_lanes[1].scatter(frame, 0, &densities);
        };
        let pass = Visit { recursion: Recursion::Filter, exact_ends: true, sum_len: 0, visit };
        run(case, &case.data(), &pass, None).unwrap();
        let pairs =
            rows.iter().zip(&self.filtered).chain(densities.iter().zip(&self.log_predictive));
        assert!(pairs.into_iter().all(|(a, b)| (a - b).abs() <= 1e-14 * b.abs().max(1.0)));
    }

    fn smooth(&mut self, case: &Case) {
        let (num_rows, size) = (case.data().num_rows(), case.num_states());
        let smoothed = table(&mut self.smoothed, num_rows, case.num_model_states());
        let pairs = table(&mut self.pairs, num_rows, case.num_model_states().pow(2));
        let emitting = table(&mut self.smoothed_emitting, num_rows, case.num_emitting_states());
        let visit = |posterior: &Posterior, sum: &mut [f64]| {
            posterior.write_smoothed(smoothed);
            posterior.write_pairs(pairs);
            let (frame, rows) = (posterior.frame(), posterior.smoothed());
            emitting.scatter(frame, 0, rows.values);
            for (row, live) in rows.values.chunks(rows.width).zip(&frame.live) {
                let mut idle = (0..LANES).filter(|lane| live >> lane & 1 == 0);
                assert!(idle.all(|lane| row.iter().all(|weights| weights.0[lane] == 0.0)));
            }
            let (starts, transitions) = sum.split_at_mut(size);
            posterior.add_start_counts(starts);
            posterior.add_transition_counts(transitions);
        };
        let pattern = if case.varying { &Pattern::full(size) } else { case.pattern() };
        let sum_len = size + pattern.columns.len();
        let pass = Visit { recursion: Recursion::Smooth, exact_ends: false, sum_len, visit };
        let sum = run(case, &case.data(), &pass, None).unwrap().1;
        let mut counts = Array2::zeros((size, size));
        pattern.positions().zip(&sum[size..]).for_each(|(at, &count)| counts[at] = count);
        (self.start_counts, self.transition_counts) =
            (sum[..size].to_vec(), counts.into_iter().collect());
    }

    /// Each number may be off by `tolerance`, times its size if that is above 1.
    #[track_caller]
    pub fn assert_close(&self, expected: &Self, tolerance: f64, context: &str) {
        macro_rules! compare {
            ($($name:ident),*) => {$(
                assert_eq!(self.$name.len(), expected.$name.len());
                for (at, (&a, &b)) in self.$name.iter().zip(&expected.$name).enumerate() {
                    let agree = a == b || (a - b).abs() <= tolerance * a.abs().min(b.abs()).max(1.0);
                    assert!(agree, "{context}: {}[{at}] is {a}, not {b}", stringify!($name));
                }
            )*};
        }
        compare!(log_likelihoods, filtered, predicted, log_predictive, log_last, smoothed);
        compare!(smoothed_emitting, pairs, start_counts, transition_counts, best_scores);
        let difference = self.best_path.iter().zip(&expected.best_path).position(|(a, b)| a != b);
        assert_eq!(difference, None, "{context}: best_path");
    }
}

fn table(values: &mut Vec<f64>, num_rows: usize, width: usize) -> Sink<'_> {
    *values = vec![f64::NAN; num_rows * width];
    Sink::new(values, width)
}
