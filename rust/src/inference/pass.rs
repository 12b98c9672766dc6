//! One pass over all the data: plan it, run the recursions on each group, add up the results.

use super::kernels::states;
use super::splitting::{
    BoundaryTolerance, CACHE_BYTES, Cuts, Cutting, Setback, Sizes, sizes, step_cost,
};
use super::visitor::merge_all;
use super::{Chain, Matrix, Pass, Posterior, Recursion, Totals, Trellis};
use crate::data::{Data, Frame, Plan, Sink};
use crate::error::{Error, Result};
use crate::shortcuts::{self, Kernel, Shortcut};
use crate::simd::{LANES, Lanes, STRIDE};
use crate::{memory, parallel};

/// Each path costs a random stream of its own, so more would take minutes however short they are.
const MOST_PATHS: usize = 100_000_000;
/// In cycles. Less work than this does not repay setting up the kernel with states in the lanes.
const LEAST_FOR_STATES: usize = 500_000;

/// Runs `pass`, and writes each sequence's log-likelihood (or Viterbi score) to `scores`.
pub fn run<P: Pass>(
    chain: &dyn Chain,
    data: &Data,
    pass: &P,
    scores: Option<Sink>,
) -> Result<(Totals, P::Sum)> {
    let recursion = pass.recursion();
    if let Recursion::Paths(paths) = recursion
        && paths.count > MOST_PATHS
    {
        return Err(Error::Invalid(format!("at most {MOST_PATHS} paths can be drawn in one call")));
    }
    let mut tolerance = if pass.needs_exact_ends() {
        BoundaryTolerance::ExactEnds
    } else if recursion.is_viterbi()
        || matches!(recursion, Recursion::Filter)
        || chain.matrix().is_some_and(Matrix::mixes)
    {
        BoundaryTolerance::ExactCuts
    } else {
        BoundaryTolerance::Lenient
    };
    // The matrix for the kernel with states in the lanes, and what that kernel would cost.
    let mut rival = chain.matrix().and_then(|matrix| match shortcuts::kernel() {
        Kernel::Segments => None,
        Kernel::States => Some((matrix, 0)),
        Kernel::Cheaper => (data.num_rows() * step_cost(chain, recursion) >= LEAST_FOR_STATES)
            .then(|| (matrix, states::cost(chain, matrix, data, recursion))),
    });
    // Each setback removes its own cause, so there are at most three.
    loop {
        let budget = rival.map(|(_, cost)| cost);
        if let Some(sizes) = sizes(chain, data, recursion, tolerance, budget)? {
            match run_segments(chain, data, pass, scores, tolerance, sizes)? {
                Outcome::Done(results) => return Ok(results),
                Outcome::Abandoned(Setback::TooLenient) => tolerance = BoundaryTolerance::ExactCuts,
                Outcome::Abandoned(Setback::TooManyRepairs) => {
                    rival = rival.map(|(matrix, _)| (matrix, 0))
                }
            }
        } else if let Some((matrix, _)) = rival.take()
            && let Some(results) = states::run(chain, matrix, data, pass, scores)?
        {
            return Ok(results);
        }
    }
}

enum Outcome<T> {
    Done(T),
    Abandoned(Setback),
}

/// Refuses a workspace of `len` steps that the machine cannot hold for each thread.
fn require_workspace(
    chain: &dyn Chain,
    data: &Data,
    recursion: Recursion,
    len: usize,
) -> Result<()> {
    // Extended range doubles the rows.
    let rows =
        2.0 * Trellis::step_bytes(chain, data, recursion) as f64 * len.min(data.num_rows()) as f64;
    let columns = (chain.num_states() * STRIDE * size_of::<Lanes>()) as f64;
    let threads = parallel::num_threads().min(data.num_rows().div_ceil(len.max(1) * LANES));
    memory::require((rows + columns) * threads as f64, "the recursions")
}

fn run_segments<P: Pass>(
    chain: &dyn Chain,
    data: &Data,
    pass: &P,
    scores: Option<Sink>,
    tolerance: BoundaryTolerance,
    Sizes { max_len, cutting, most_repairs }: Sizes,
) -> Result<Outcome<(Totals, P::Sum)>> {
    let recursion = pass.recursion();
    require_workspace(chain, data, recursion, max_len)?;
    let plan = Plan::new(data, max_len, step_cost(chain, recursion), pass.sum_len());
    let (mut storage, mut piece_scores) = (Vec::new(), vec![0.0; plan.pieces.len()]);
    let cuts = Cuts::new(chain, data, recursion, tolerance, &plan, &mut storage)?;
    let piece_scores = Sink::new(&mut piece_scores, 1);

    let run_task = |task| {
        let (mut totals, mut sum) = (Totals::default(), pass.zero());
        Trellis::with(|trellis| {
            plan.for_each_group(data, task, &mut |group| {
                match cutting {
                    Cutting::InRounds => cuts.solve_in_rounds(trellis, group)?,
                    _ => cuts.solve(trellis, group, true, true)?,
                }
                if cuts.setback().is_some() {
                    return Ok(());
                }
                totals.merge(score(trellis, scores, piece_scores));
                pass.visit(&Posterior::of_trellis(chain, trellis, recursion), &mut sum)
            })
        })?;
        pass.finish(&mut sum);
        Ok((totals, sum))
    };
    match cutting {
        Cutting::Guessed(window) => cuts.guess(window)?,
        Cutting::InOrder => _ = cuts.settle(false, usize::MAX)?,
        Cutting::Needless | Cutting::InRounds => {}
    }
    let mut results = parallel::map(plan.num_tasks(), plan.worth_threads, run_task)?;
    if let Cutting::Guessed(_) = cutting {
        let changed = cuts.settle(true, most_repairs)?;
        let is_changed = |task: &usize| {
            let mut pieces = plan
                .sorted(*task)
                .iter()
                .filter_map(|s| s.cut_before.or(s.cut_after.map(|c| c - 1)));
            pieces.any(|piece| changed[piece as usize])
        };
        let again: Vec<usize> = (0..plan.num_tasks()).filter(is_changed).collect();
        if !again.is_empty() {
            Shortcut::RepairedCuts.note();
        }
        let redone =
            parallel::map(again.len(), plan.worth_threads, |index| run_task(again[index]))?;
        again.into_iter().zip(redone).for_each(|(task, result)| results[task] = result);
    }
    if let Some(setback) = cuts.setback() {
        return Ok(Outcome::Abandoned(setback));
    }

    match cutting {
        Cutting::Needless => {}
        Cutting::InRounds => Shortcut::CutsInRounds.note(),
        Cutting::Guessed(_) => Shortcut::GuessedCuts.note(),
        Cutting::InOrder => Shortcut::CutsInOrder.note(),
    }
    if let Some(scores) = scores {
        for piece in &plan.pieces {
            if let Some(cut) = piece.cut_after {
                let sum = scores.get(piece.sequence, 0) + piece_scores.get(cut as usize, 0);
                scores.set(piece.sequence, 0, sum);
            }
        }
    }
    Ok(Outcome::Done(merge_all(pass, results)))
}

/// A sequence's last segment writes to `scores`, and the others to `piece_scores`.
fn score(trellis: &Trellis, scores: Option<Sink>, piece_scores: Sink) -> Totals {
    let mut totals = Totals::of_frame(&trellis.frame, trellis.num_observations);
    for (lane, segment) in trellis.frame.segments.iter().enumerate() {
        let mut score = trellis.scores.0[lane];
        if let Some(step) = trellis.impossible_from(lane) {
            totals
                .merge(Totals { impossible: Some((segment.sequence, step)), ..Totals::default() });
            score = f64::NEG_INFINITY;
        }
        totals.log_likelihood += score;
        match (segment.cut_after, scores) {
            (Some(cut), _) => piece_scores.set(cut as usize, 0, score),
            (None, Some(scores)) => scores.set(segment.sequence, 0, score),
            (None, None) => {}
        }
    }
    totals
}

/// Visits all rows with no recursion, for work that treats each step alone.
pub fn for_each_frame<T: Send>(
    chain: &dyn Chain,
    data: &Data,
    zero: impl Fn() -> T + Sync,
    visit: impl Fn(&Frame, &mut T) -> Result<()> + Sync,
) -> Result<Vec<T>> {
    sum_over_frames(chain, data, 0, zero, visit)
}

/// The same for sums of about `sum_len` values, of which there should be few.
pub fn sum_over_frames<T: Send>(
    chain: &dyn Chain,
    data: &Data,
    sum_len: usize,
    zero: impl Fn() -> T + Sync,
    visit: impl Fn(&Frame, &mut T) -> Result<()> + Sync,
) -> Result<Vec<T>> {
    let cached = CACHE_BYTES / Trellis::step_bytes(chain, data, Recursion::Filter);
    let max_len = data.num_rows().div_ceil(LANES).clamp(16, cached.max(64));
    require_workspace(chain, data, Recursion::Filter, max_len)?;
    let plan = Plan::new(data, max_len, step_cost(chain, Recursion::Likelihood), sum_len);
    parallel::map(plan.num_tasks(), plan.worth_threads, |task| {
        let mut sum = zero();
        Trellis::with(|trellis| {
            plan.for_each_group(data, task, &mut |group| {
                trellis.frame.load(data, group, chain.num_lags(), chain.supports())?;
                visit(&trellis.frame, &mut sum)
            })
        })?;
        Ok(sum)
    })
}
