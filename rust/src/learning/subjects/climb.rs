//! The climb to a maximum of the subjects' objective, and restarts in search of a higher one.

use rand::RngExt;
use rand_distr::StandardNormal;

use super::super::em::unless_diverged;
use super::ascent::{Ascent, MEMORY};
use super::objective::Objective;
use super::{Request, spread};
use crate::error::{Error, Result};
use crate::inference::Chain;
use crate::{memory, random};

const MOST_ESTIMATES: usize = 12;
/// Precisions have settled once `spread::estimate` reports less change than this.
const SETTLED: f64 = 0.05;
/// While they have not, a gain below this ends a round.
const ROUGH_GAIN: f64 = 1e-2;
/// The curvatures are measured again after this many steps.
const ROUND_STEPS: usize = 50;
/// One small gain may be a poor step, and so many in a row are a maximum.
const SMALL_GAINS: usize = 3;
const MOST_RESTARTS: usize = 10;
/// Roughly in cycles: one pass of each restart may cost this much in all.
const RESTART_BUDGET: usize = 50_000_000;
/// A restart moves each common coordinate by about this many standard errors, and one unit at most.
const SCATTER: f64 = 4.0;

pub struct Top {
    pub point: Vec<f64>,
    pub value: f64,
    pub num_iterations: usize,
    pub converged: bool,
}

/// Rounds of steps, each under fresh curvatures and, until those settle, fresh precisions.
pub fn climb(
    objective: &mut Objective,
    start: Vec<f64>,
    request: &Request,
    is_estimated: bool,
) -> Result<Top> {
    memory::require(8.0 * (2 * MEMORY + 12) as f64 * start.len() as f64, "the subjects' fit")?;
    let mut ascent = Ascent::new(objective.visit(start)?.ok_or_else(Error::overflow)?);
    let mut estimates_left = if is_estimated { MOST_ESTIMATES } else { 0 };
    let (mut num_steps, mut converged) = (0, false);
    while !converged && num_steps < request.max_iterations {
        ascent.curvatures = objective.curvatures(&ascent.at)?;
        if estimates_left > 0 && num_steps > 0 {
            let (precisions, change) = spread::estimate(objective, &ascent.at, &ascent.curvatures);
            objective.precisions = precisions;
            estimates_left = if change < SETTLED { 0 } else { estimates_left - 1 };
            ascent.forget();
        }
        let is_last_objective = estimates_left == 0;
        let tolerance = if is_last_objective { request.tolerance } else { ROUGH_GAIN };
        let (mut small_gains, mut total_gain) = (0, 0.0);
        let round_end = request.max_iterations.min(num_steps + ROUND_STEPS);
        while small_gains < SMALL_GAINS && num_steps < round_end {
            let gain = ascent.step(objective, tolerance)?;
            small_gains = match gain {
                0.0 => SMALL_GAINS,
                _ if gain < tolerance => small_gains + 1,
                _ => 0,
            };
            total_gain += gain;
            num_steps += 1;
            (request.report)(num_steps, objective.penalized(&ascent.at).0)?;
        }
        // Stale curvatures can stall a round, so only one that gains next to nothing is the last.
        let has_stopped = small_gains == SMALL_GAINS && total_gain < ROUND_STEPS as f64 * tolerance;
        converged = is_last_objective && has_stopped;
    }
    let value = objective.penalized(&ascent.at).0;
    Ok(Top { point: ascent.at.point, value, num_iterations: num_steps, converged })
}

/// Climbs again from scattered common parameters, as often as the size of the data allows.
///
/// What varies starts at the pooled fit each time, so that the states keep their meaning.
pub fn highest_of_restarts(
    objective: &mut Objective,
    mut best: Top,
    request: &Request,
) -> Result<Top> {
    let num_rows: usize = objective.subjects.iter().map(|own| own.num_rows()).sum();
    let count = RESTART_BUDGET / num_rows.saturating_mul(objective.origin.density_cost()).max(1);
    // The initial distribution bears on too few rows to choose between maxima.
    let num_initial = objective.origin.definition.children[0].all_parameters().count();
    let common = &objective.coordinates.each[objective.num_varying()..];
    if count == 0 || !best.converged || common.iter().all(|own| own.parameter < num_initial) {
        return Ok(best);
    }
    let pooled = objective.visit(vec![0.0; best.point.len()])?.ok_or_else(Error::overflow)?;
    let (curvatures, mut generator) = (objective.curvatures(&pooled)?, random::stream(0, 0));
    for _ in 0..count.min(MOST_RESTARTS) {
        let mut start = pooled.point.clone();
        for place in start.len() - common.len()..start.len() {
            let deviation = (SCATTER / curvatures[place].sqrt()).min(1.0);
            start[place] = deviation * generator.sample::<f64, _>(StandardNormal);
        }
        if let Some(top) = unless_diverged(climb(objective, start, request, false))?
            && top.converged
            && top.value > best.value + ROUGH_GAIN
        {
            best = top;
        }
    }
    Ok(best)
}
