//! How far subjects differ, by empirical Bayes.
//!
//! Near the present point each subject's likelihood is taken for a Gaussian in each coordinate. That
//! makes a one-way random-effects model, whose restricted likelihood has MacKay's fixed point.

use super::objective::{Objective, Visited};

/// From subjects that are all but equal to ones that share nothing.
pub const PRECISIONS: [f64; 2] = [1e-2, 1e6];
/// The Gaussians hold only nearby, so one estimate moves a precision by at most this factor.
const MOST_CHANGE: f64 = 30.0;
const ITERATIONS: usize = 30;

/// The squared deviations of one coordinate, and the number of them that the data determines.
fn deviations(
    objective: &Objective,
    at: &Visited,
    curvatures: &[f64],
    coordinate: usize,
    precision: f64,
) -> [f64; 2] {
    let dimension = objective.coordinates.each[coordinate].dimension;
    if dimension == 0.0 {
        return [0.0; 2];
    }
    // For each subject: its estimate on its own, and the weight of that against the population.
    let subjects = objective.places(coordinate).map(|place| {
        let information = curvatures[place] / dimension;
        (at.point[place] + at.slopes[place] / information, information / (information + precision))
    });
    let total: f64 = subjects.clone().map(|(_, weight)| weight).sum();
    let mean = subjects.clone().map(|(own, weight)| own * weight).sum::<f64>() / total;
    let mean = if objective.follows_subjects(coordinate) { mean } else { 0.0 };
    let squares = subjects.clone().map(|(own, weight)| (weight * (own - mean)).powi(2)).sum();
    let lost_to_mean = subjects.map(|(_, weight)| weight * weight).sum::<f64>() / total;
    [squares, dimension * (total - lost_to_mean)]
}

/// A new precision for each parameter, and how many deviations that moves between the data and
/// the prior, as a share of those that the data determines.
pub fn estimate(objective: &Objective, at: &Visited, curvatures: &[f64]) -> (Vec<f64>, f64) {
    let (mut precisions, mut change) = (objective.precisions.clone(), 0.0_f64);
    let varying: Vec<usize> = (0..objective.num_varying()).collect();
    let parameter = |&coordinate: &usize| objective.coordinates.each[coordinate].parameter;
    for group in varying.chunk_by(|a, b| parameter(a) == parameter(b)) {
        let totals = |precision: f64| {
            let each =
                group.iter().map(|&own| deviations(objective, at, curvatures, own, precision));
            each.fold([0.0; 2], |sums, own| [sums[0] + own[0], sums[1] + own[1]])
        };
        let precision = &mut precisions[parameter(&group[0])];
        let lowest = (*precision / MOST_CHANGE).max(PRECISIONS[0]);
        let highest = (*precision * MOST_CHANGE).min(PRECISIONS[1]);
        let count_before = totals(*precision)[1];
        for _ in 0..ITERATIONS {
            let [squares, count] = totals(*precision);
            if squares > 0.0 {
                *precision = (count / squares).clamp(lowest, highest);
            }
        }
        let count = totals(*precision)[1];
        let left_to_prior = (group.len() * objective.subjects.len()) as f64 - count;
        change = change.max((count - count_before).abs() / count.min(left_to_prior).max(1.0));
    }
    (precisions, change)
}
