//! How far subjects differ, by what predicts data that they were not fitted to.
//!
//! Empirical Bayes trusts the model. Where a subject's sequences differ among themselves, it takes
//! that for a difference between subjects, and shrinks too little. So each subject's data is cut in
//! two, and each half is scored under the fit to the other.

use super::ascent::Ascent;
use super::objective::Objective;
use super::spread::PRECISIONS;
use crate::data::Data;
use crate::error::Result;
use crate::linalg::add_to;

/// The precisions start high, so that subjects part from the population by degrees.
const FIRST_PRECISION: f64 = 100.0;
/// A precision first moves by this factor, and by the root of its factor once it has overshot.
const FIRST_FACTOR: f64 = 4.0;
const MOST_ROUNDS: usize = 12;
/// Subjects then differ by about 0.2 units, which costs little even if they do not differ at all.
const SAFE_PRECISION: f64 = 30.0;
/// The curvatures are measured again after this many rounds.
const ROUNDS_PER_PROBE: usize = 3;
/// A half's fit ends after this many steps, or at a step that gains less than this.
const MOST_STEPS: usize = 40;
const LEAST_GAIN: f64 = 0.01;
/// The rounds end once the next promises less held-out log-likelihood than this.
const LEAST_PROMISE: f64 = 0.2;

/// A fit to one half of each subject's data, and the other half to score it on.
struct Fold<'a> {
    fitted: Objective<'a>,
    held_out: Objective<'a>,
    ascent: Ascent,
}

/// Each subject's held-out log-likelihood, and the slope of their sum by the log of each precision.
struct Score {
    values: Vec<f64>,
    slopes: Vec<f64>,
}

impl Score {
    fn total(&self) -> f64 {
        self.values.iter().sum()
    }

    /// Whether it falls short of `best` by less than two standard errors, over the subjects.
    fn is_near(&self, best: &Self) -> bool {
        let (shortfall, count) = (best.total() - self.total(), self.values.len() as f64);
        let gaps = best.values.iter().zip(&self.values).map(|(a, b)| a - b - shortfall / count);
        shortfall < 2.0 * (gaps.map(|gap| gap * gap).sum::<f64>() * count / (count - 1.0)).sqrt()
    }
}

impl<'a> Fold<'a> {
    /// None if either half is impossible on its own.
    fn both(like: &Objective<'a>, halves: &'a [Vec<Data<'a>>; 2]) -> Result<Option<Vec<Self>>> {
        let mut folds = Vec::new();
        for (fitted, held_out) in [(&halves[0], &halves[1]), (&halves[1], &halves[0])] {
            let fitted = Objective { subjects: fitted, ..like.clone() };
            let held_out = Objective { subjects: held_out, prior_share: 0.0, ..like.clone() };
            let Some(start) = fitted.visit(vec![0.0; fitted.point_len()])? else { return Ok(None) };
            folds.push(Self { fitted, held_out, ascent: Ascent::new(start) });
        }
        Ok(Some(folds))
    }

    /// Fits on from where it stands, and adds to `score`.
    fn refit(&mut self, precisions: &[f64], probes: bool, score: &mut Score) -> Result<()> {
        let Self { fitted, held_out, ascent } = self;
        fitted.precisions = precisions.to_vec();
        ascent.forget();
        if probes {
            ascent.curvatures = fitted.curvatures(&ascent.at)?;
        }
        for _ in 0..MOST_STEPS {
            if ascent.step(fitted, LEAST_GAIN)? < LEAST_GAIN {
                break;
            }
        }
        let point = &ascent.at.point;
        let Some(scored) = held_out.visit(point.clone())? else {
            score.values.fill(f64::NEG_INFINITY);
            return Ok(());
        };
        add_to(&mut score.values, &scored.values);
        // By the implicit function theorem, a precision moves the maximum by the inverse Hessian
        // times its pull on the subjects.
        let response = ascent.direction(fitted, &scored.slopes);
        let population = fitted.of_population(point);
        for coordinate in 0..fitted.num_varying() {
            let parameter = fitted.coordinates.each[coordinate].parameter;
            for place in fitted.places(coordinate) {
                let pull = precisions[parameter] * (population[coordinate] - point[place]);
                score.slopes[parameter] += response[place] * pull;
            }
        }
        Ok(())
    }
}

fn score(folds: &mut [Fold], precisions: &[f64], round: usize) -> Result<Score> {
    let values = vec![0.0; folds[0].fitted.subjects.len()];
    let mut score = Score { values, slopes: vec![0.0; precisions.len()] };
    for fold in folds {
        fold.refit(precisions, round.is_multiple_of(ROUNDS_PER_PROBE), &mut score)?;
    }
    Ok(score)
}

/// The best score and its precisions. The slopes are rough, so only their signs steer (Rprop).
fn best_precisions(folds: &mut [Fold], count: usize) -> Result<(Score, Vec<f64>)> {
    let (mut precisions, mut steps) = (vec![FIRST_PRECISION; count], vec![0.0_f64; count]);
    let mut best = None::<(Score, Vec<f64>)>;
    for round in 0..MOST_ROUNDS {
        let score = score(folds, &precisions, round)?;
        let slopes = score.slopes.clone();
        if best.as_ref().is_none_or(|(best, _)| score.total() > best.total()) {
            best = Some((score, precisions.clone()));
        }
        let mut promise = 0.0;
        for ((precision, step), slope) in precisions.iter_mut().zip(&mut steps).zip(slopes) {
            *step = match round {
                0 => FIRST_FACTOR.ln().copysign(slope),
                _ if slope * *step < 0.0 => -*step / 2.0,
                _ => *step,
            };
            let moved = (*precision * step.exp()).clamp(PRECISIONS[0], PRECISIONS[1]);
            promise += slope * (moved / *precision).ln();
            *precision = moved;
        }
        if promise < LEAST_PROMISE {
            break;
        }
    }
    Ok(best.expect("there was a round"))
}

/// Precisions that predict clearly better than the objective's own, if there are any.
pub fn better_precisions<'a>(
    objective: &Objective<'a>,
    halves: &'a [Vec<Data<'a>>; 2],
) -> Result<Option<Vec<f64>>> {
    let Some(mut folds) = Fold::both(objective, halves)? else { return Ok(None) };
    let (best, mut precisions) = best_precisions(&mut folds, objective.precisions.len())?;
    let to_beat = score(&mut folds, &objective.precisions, 0)?.total();
    // Each precision was tuned on the held-out data, and pays for that as in Akaike's criterion.
    let tuned = objective.coordinates.chosen_parameters();
    if best.total() <= to_beat + tuned.len() as f64 {
        return Ok(None);
    }
    // Later data is less like either half than they are like each other, so the weakest priors
    // are doubled for as long as that does no clear harm.
    let mut least = tuned.iter().map(|&at| precisions[at]).fold(f64::INFINITY, f64::min);
    while least < SAFE_PRECISION {
        least = SAFE_PRECISION.min(2.0 * least);
        let raised: Vec<f64> = precisions.iter().map(|own| own.max(least)).collect();
        if !score(&mut folds, &raised, 0)?.is_near(&best) {
            break;
        }
        precisions = raised;
    }
    Ok(Some(precisions))
}
