//! One pass over all the data: plan it, run the recursions on each group, add up the results.

use super::splitting::BoundaryTolerance;
use super::splitting::Cuts;
use super::splitting::{CACHE_BYTES, Cutting, cutting, step_cost};
use super::{Chain, Posterior, Recursion, Trellis};
use crate::data::{Data, Frame, Plan, Sink, Source};
use crate::error::{Error, Result};
use crate::parallel;
use crate::simd::LANES;

/// What to do with each group once the recursions have run.
pub trait Pass: Sync {
    type Sum: Send;

    fn recursion(&self) -> Recursion<'_>;
    fn zero(&self) -> Self::Sum;
    /// May be called again for the same rows, with a fresh sum, after a bad guess at a cut.
    fn visit(&self, posterior: &Posterior, sum: &mut Self::Sum) -> Result<()>;
    fn merge(&self, sum: &mut Self::Sum, other: Self::Sum);

    /// Follows a sum's last visit, on the same thread.
    fn finish(&self, _sum: &mut Self::Sum) {}

    /// Whether it reads the tiny entries of each sequence's last filtered distribution.
    fn needs_exact_ends(&self) -> bool {
        false
    }

    /// Roughly the number of values in a sum.
    fn sum_len(&self) -> usize {
        0
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub log_likelihood: f64,
    pub num_observations: usize,
    /// The first sequence and step with probability zero.
    pub impossible: Option<(usize, usize)>,
    pub has_gaps: bool,
}

impl Totals {
    pub fn require_possible(self) -> Result<Self> {
        self.impossible
            .map_or(Ok(self), |(sequence, step)| Err(Error::Impossible { sequence, step }))
    }

    fn merge(&mut self, other: Self) {
        self.log_likelihood += other.log_likelihood;
        self.num_observations += other.num_observations;
        self.impossible = self.impossible.into_iter().chain(other.impossible).min();
        self.has_gaps |= other.has_gaps;
    }
}

/// Runs `pass`, and writes each sequence's log-likelihood (or Viterbi score) to `scores`.
pub fn run<P: Pass>(
    chain: &dyn Chain,
    data: &Data,
    pass: &P,
    scores: Option<Sink>,
) -> Result<(Totals, P::Sum)> {
    let recursion = pass.recursion();
    let tolerance = if pass.needs_exact_ends() {
        BoundaryTolerance::ExactEnds
    } else if recursion.is_viterbi() || chain.matrix().is_some_and(|matrix| matrix.mixes()) {
        BoundaryTolerance::ExactCuts
    } else {
        BoundaryTolerance::Lenient
    };
    let mut sizes = cutting(chain, data, recursion, tolerance)?;
    if let Some(outcome) = run_with(chain, data, pass, scores, tolerance, sizes)? {
        return Ok(outcome);
    }
    // A chain that does not forget by lenient standards will not by exact ones.
    if let (_, Cutting::Guessed(_)) = sizes {
        sizes = cutting(chain, data, recursion, BoundaryTolerance::ExactCuts)?;
    }
    let outcome = run_with(chain, data, pass, scores, BoundaryTolerance::ExactCuts, sizes)?;
    Ok(outcome.expect("exact messages are never too lenient"))
}

/// None if the tolerance was too lenient for this data.
fn run_with<P: Pass>(
    chain: &dyn Chain,
    data: &Data,
    pass: &P,
    scores: Option<Sink>,
    tolerance: BoundaryTolerance,
    (max_len, cutting): (usize, Cutting),
) -> Result<Option<(Totals, P::Sum)>> {
    let recursion = pass.recursion();
    let plan = Plan::new(data, max_len, step_cost(chain, recursion), pass.sum_len());
    let (mut storage, mut piece_scores) = (Vec::new(), vec![0.0; plan.pieces.len()]);
    let cuts = Cuts::new(chain, data, recursion, tolerance, &plan, &mut storage);
    let piece_scores = Sink::new(&mut piece_scores, 1);

    let run_task = |task| {
        let (mut totals, mut sum) = (Totals::default(), pass.zero());
        Trellis::with(|trellis| {
            plan.for_each_group(data, task, &mut |group| {
                match cutting {
                    Cutting::InRounds => cuts.solve_in_rounds(trellis, group)?,
                    _ => cuts.solve(trellis, group, true, true)?,
                }
                if cuts.are_too_lenient() {
                    return Ok(());
                }
                totals.merge(score(trellis, scores, piece_scores));
                pass.visit(&Posterior::new(chain, trellis, recursion), &mut sum)
            })
        })?;
        pass.finish(&mut sum);
        Ok((totals, sum))
    };
    match cutting {
        Cutting::Guessed(window) => cuts.guess(window)?,
        Cutting::InOrder => _ = cuts.settle(false)?,
        Cutting::Needless | Cutting::InRounds => {}
    }
    let mut results = parallel::map(plan.num_tasks(), plan.worth_threads, run_task)?;
    if let Cutting::Guessed(_) = cutting {
        let changed = cuts.settle(true)?;
        let is_changed = |task: &usize| {
            let mut pieces = plan
                .sorted(*task)
                .iter()
                .filter_map(|s| s.cut_before.or(s.cut_after.map(|c| c - 1)));
            pieces.any(|piece| changed[piece as usize])
        };
        let again: Vec<usize> = (0..plan.num_tasks()).filter(is_changed).collect();
        let redone =
            parallel::map(again.len(), plan.worth_threads, |index| run_task(again[index]))?;
        again.into_iter().zip(redone).for_each(|(task, result)| results[task] = result);
    }
    if cuts.are_too_lenient() {
        return Ok(None);
    }

    if let Some(scores) = scores {
        for piece in &plan.pieces {
            if let Some(cut) = piece.cut_after {
                let sum = scores.get(piece.sequence, 0) + piece_scores.get(cut as usize, 0);
                scores.set(piece.sequence, 0, sum);
            }
        }
    }
    let merged = results.into_iter().reduce(|(mut totals, mut sum), (more_totals, more)| {
        totals.merge(more_totals);
        pass.merge(&mut sum, more);
        (totals, sum)
    });
    Ok(Some(merged.unwrap_or_else(|| (Totals::default(), pass.zero()))))
}

/// A sequence's last segment writes to `scores`, and the others to `piece_scores`.
fn score(trellis: &Trellis, scores: Option<Sink>, piece_scores: Sink) -> Totals {
    let has_gaps =
        [Source::Obs, Source::Controls].iter().any(|&s| trellis.frame.has_gaps[s as usize]);
    let mut totals =
        Totals { num_observations: trellis.num_observations, has_gaps, ..Totals::default() };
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
    let cached = CACHE_BYTES / Trellis::step_bytes(chain, data, Recursion::Filter);
    let max_len = data.num_rows().div_ceil(LANES).clamp(16, cached.max(64));
    let plan = Plan::new(data, max_len, step_cost(chain, Recursion::Likelihood), 0);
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
