//! Independent answers: by listing every path, and by the textbook recursions in log space.

use crate::inference::Chain;
use ndarray::{Array2, ArrayView2, Axis};

use super::case::Case;
use super::results::Results;

/// The answers for one sequence, in chain states.
struct Answer {
    log_predictive: Vec<f64>,
    log_predicted: Array2<f64>,
    log_filtered: Array2<f64>,
    smoothed: Array2<f64>,
    /// A row for each step, and a column for each entry of the pattern.
    pairs: Array2<f64>,
    best: (f64, Vec<usize>),
}

impl Answer {
    fn new(case: &Case, len: usize) -> Self {
        let shape = (len, case.num_states());
        Self {
            log_predictive: vec![0.0; len],
            log_predicted: Array2::from_elem(shape, f64::NEG_INFINITY),
            log_filtered: Array2::zeros(shape),
            smoothed: Array2::zeros(shape),
            pairs: Array2::zeros((len, case.pattern().columns.len())),
            best: (f64::NEG_INFINITY, vec![]),
        }
    }

    /// Normalises step `t` of `log_predicted`, and conditions it on that row.
    fn condition(&mut self, t: usize, densities: ArrayView2<f64>) {
        let total = log_sum(self.log_predicted.row(t).iter().copied());
        self.log_predicted.row_mut(t).mapv_inplace(|log| log - total);
        let top = densities.row(t).fold(f64::MIN, |a, &b| a.max(b));
        let joint = &self.log_predicted.row(t) + &(&densities.row(t) - top);
        let total = log_sum(joint.iter().copied());
        self.log_predictive[t] = top + total;
        self.log_filtered.row_mut(t).assign(&(joint - total));
    }
}

fn log_add(a: f64, b: f64) -> f64 {
    if a.min(b) == f64::NEG_INFINITY { a.max(b) } else { a.max(b) + (-(a - b).abs()).exp().ln_1p() }
}

fn log_sum(logs: impl Iterator<Item = f64>) -> f64 {
    logs.fold(f64::NEG_INFINITY, log_add)
}

pub fn by_enumeration(case: &Case) -> Results {
    in_model_states(case, |densities| {
        let mut answer = Answer::new(case, densities.nrows());
        let mut paths = vec![(0.0, vec![])];
        for t in 0..densities.nrows() {
            let mut longer = Vec::new();
            for (log, path) in &paths {
                for state in 0..case.num_states() {
                    let p =
                        path.last().map_or(case.start[state], |&i| case.transitions[[i, state]]);
                    let predicted = &mut answer.log_predicted[[t, state]];
                    *predicted = log_add(*predicted, log + p.ln());
                    longer.push((
                        log + p.ln() + densities[[t, state]],
                        [path, &[state][..]].concat(),
                    ));
                }
            }
            longer.retain(|(log, _)| log.is_finite());
            paths = longer;
            answer.condition(t, densities);
        }
        let total = log_sum(paths.iter().map(|(log, _)| *log));
        for (log, path) in paths {
            for (t, &state) in path.iter().enumerate() {
                answer.smoothed[[t, state]] += (log - total).exp();
                if t > 0 {
                    let entry =
                        case.pattern().positions().position(|at| at == (path[t - 1], state));
                    answer.pairs[[t, entry.unwrap()]] += (log - total).exp();
                }
            }
            if log > answer.best.0 {
                answer.best = (log, path);
            }
        }
        answer
    })
}

pub fn in_log_space(case: &Case) -> Results {
    let entries: Vec<_> =
        case.pattern().positions().map(|(i, j)| (i, j, case.transitions[[i, j]].ln())).collect();
    in_model_states(case, |densities| {
        let len = densities.nrows();
        let mut answer = Answer::new(case, len);
        answer
            .log_predicted
            .row_mut(0)
            .iter_mut()
            .zip(&case.start)
            .for_each(|(log, p)| *log = p.ln());
        answer.best = viterbi(&entries, &answer.log_predicted, densities);
        for t in 0..len {
            for &(i, j, log) in if t > 0 { &entries[..] } else { &[] } {
                let sum = &mut answer.log_predicted[[t, j]];
                *sum = log_add(*sum, answer.log_filtered[[t - 1, i]] + log);
            }
            answer.condition(t, densities);
        }
        answer.smoothed.row_mut(len - 1).assign(&answer.log_filtered.row(len - 1).exp());
        for t in (1..len).rev() {
            for (entry, &(i, j, log)) in entries.iter().enumerate() {
                if answer.smoothed[[t, j]] > 0.0 {
                    let origin =
                        answer.log_filtered[[t - 1, i]] + log - answer.log_predicted[[t, j]];
                    answer.pairs[[t, entry]] = answer.smoothed[[t, j]] * origin.exp();
                    answer.smoothed[[t - 1, i]] += answer.pairs[[t, entry]];
                }
            }
            let total = answer.smoothed.row(t - 1).sum();
            answer.smoothed.row_mut(t - 1).mapv_inplace(|p| p / total);
        }
        answer
    })
}

/// `scores` holds the log start in its first row, and `-inf` below.
fn viterbi(
    entries: &[(usize, usize, f64)],
    scores: &Array2<f64>,
    densities: ArrayView2<f64>,
) -> (f64, Vec<usize>) {
    let (mut scores, mut origins) = (scores.clone(), Array2::zeros(scores.dim()));
    for t in 0..scores.nrows() {
        for &(i, j, log) in if t > 0 { entries } else { &[] } {
            if scores[[t - 1, i]] + log > scores[[t, j]] {
                (scores[[t, j]], origins[[t, j]]) = (scores[[t - 1, i]] + log, i);
            }
        }
        scores.row_mut(t).zip_mut_with(&densities.row(t), |score, log| *score += log);
    }
    let last = scores.row(scores.nrows() - 1);
    let best = (0..last.len()).rev().max_by(|&a, &b| last[a].total_cmp(&last[b])).unwrap();
    let mut path = vec![best; scores.nrows()];
    for t in (1..path.len()).rev() {
        path[t - 1] = origins[[t, path[t]]];
    }
    (last[best], path)
}

fn in_model_states(case: &Case, solve: impl Fn(ArrayView2<f64>) -> Answer) -> Results {
    let (size, width) = (case.num_states(), case.num_model_states());
    let positions: Vec<_> = case.pattern().positions().collect();
    let collapse = |rows: &Array2<f64>, width: usize, place: &dyn Fn(usize) -> usize| {
        let mut sums = Array2::<f64>::zeros((rows.nrows(), width));
        rows.indexed_iter().for_each(|((t, column), p)| sums[[t, place(column)]] += p);
        sums
    };
    let model_state = |state| case.model_state(state);
    let pair =
        |entry: usize| model_state(positions[entry].0) * width + model_state(positions[entry].1);
    let mut all = Results {
        start_counts: vec![0.0; size],
        transition_counts: vec![0.0; size * size],
        ..Results::default()
    };
    for answer in case.sequences(&case.chain_densities()).into_iter().map(solve) {
        all.log_likelihoods.push(answer.log_predictive.iter().sum());
        all.log_predictive.extend(&answer.log_predictive);
        all.filtered.extend(collapse(&answer.log_filtered.exp(), width, &model_state));
        all.predicted.extend(collapse(&answer.log_predicted.exp(), width, &model_state));
        all.log_last.extend(answer.log_filtered.row(answer.log_predictive.len() - 1));
        all.smoothed.extend(collapse(&answer.smoothed, width, &model_state));
        let emitting = |state| case.emitting_state(state);
        all.smoothed_emitting.extend(collapse(
            &answer.smoothed,
            case.num_emitting_states(),
            &emitting,
        ));
        all.pairs.extend(collapse(&answer.pairs, width * width, &pair));
        all.start_counts.iter_mut().zip(answer.smoothed.row(0)).for_each(|(sum, p)| *sum += p);
        for (&(i, j), count) in positions.iter().zip(answer.pairs.sum_axis(Axis(0))) {
            all.transition_counts[i * size + j] += count;
        }
        all.best_scores.push(answer.best.0);
        all.best_path.extend(answer.best.1.iter().map(|&state| model_state(state) as i64));
    }
    all
}
