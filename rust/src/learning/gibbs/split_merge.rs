//! Moves that bring a chain near the right number of states, early in its burn-in.
//!
//! Gibbs steps alone keep a state that fits a few rows exactly, and never part one that holds two.
//! These moves do not leave the posterior unchanged, so they only choose where sampling begins.

use rand::RngExt;

use super::Walk;
use crate::emissions::LogMarginal;
use crate::error::Result;
use crate::inference::Chain;
use crate::parallel;

/// The sweeps in which the halves of a split can draw apart.
const ROUND: usize = 10;
/// Splits, and then merges too, end at these shares of the burn-in.
const LAST_SHARES: [f64; 2] = [0.6, 0.8];
/// A split deals out runs of these many rows, each length in its turn.
const RUN_LENS: [usize; 3] = [8, 32, 128];
/// A round tries merges on the likelihood until this many have failed.
const MOST_FAILURES: usize = 3;

/// Two groups of states, and what the marginal likelihood of their rows gains if they are one.
struct Pair {
    gain: f64,
    groups: [usize; 2],
}

impl Walk<'_> {
    pub(super) fn split_and_merge(&mut self, sweep: usize, burn_in: usize) -> Result<()> {
        let [splits, merges] = LAST_SHARES.map(|share| sweep as f64 <= share * burn_in as f64);
        if !merges || sweep == 0 || !sweep.is_multiple_of(ROUND) {
            return Ok(());
        }
        let (sums, own) = (self.path_sums()?, self.model.definition.children[2].clone());
        let Some(log_marginal) = self.sampler.emissions.log_marginal(&sums, &own)? else {
            return Ok(());
        };
        let doubtful = self.merge_by_rows(&log_marginal)?;
        self.sweep()?;
        self.merge_by_likelihood(doubtful)?;
        if splits {
            self.split(RUN_LENS[sweep / ROUND % RUN_LENS.len()]);
        }
        Ok(())
    }

    fn occupancy(&self) -> Vec<usize> {
        let mut counts = vec![0; self.model.num_states()];
        self.states.iter().for_each(|&state| counts[state as usize] += 1);
        counts
    }

    fn rename(&mut self, old: usize, new: usize) {
        self.states.iter_mut().filter(|own| **own == old as i64).for_each(|own| *own = new as i64);
    }

    /// Merges states whose rows are likelier as one. Returns the pairs that are left, best last.
    fn merge_by_rows(&mut self, log_marginal: &LogMarginal) -> Result<Vec<Pair>> {
        let counts = self.occupancy();
        let mut members: Vec<Vec<usize>> = vec![Vec::new(); counts.len()];
        let (mut alone, mut pairs) = (vec![0.0; counts.len()], Vec::new());
        let mut enter = |new: usize, members: &[Vec<usize>], pairs: &mut Vec<Pair>| -> Result<()> {
            parallel::checkpoint()?;
            alone[new] = log_marginal(&members[new]);
            let others: Vec<_> =
                (0..members.len()).filter(|&k| k != new && !members[k].is_empty()).collect();
            pairs.extend(parallel::map(others.len(), true, |at| {
                let (other, own) = (others[at], &members[new][..]);
                let gain =
                    log_marginal(&[&members[other], own].concat()) - alone[new] - alone[other];
                Ok(Pair { gain: gain.max(f64::MIN), groups: [other, new] })
            })?);
            Ok(())
        };
        for state in (0..counts.len()).filter(|&state| counts[state] > 0) {
            members[state].push(state);
            enter(state, &members, &mut pairs)?;
        }
        loop {
            pairs.sort_by(|a, b| a.gain.total_cmp(&b.gain));
            let Some(Pair { groups, .. }) = pairs.pop_if(|best| best.gain > 0.0) else {
                return Ok(pairs);
            };
            let [kept, gone] = [groups[0].min(groups[1]), groups[0].max(groups[1])];
            pairs.retain(|pair| !pair.groups.iter().any(|own| groups.contains(own)));
            let moved = std::mem::take(&mut members[gone]);
            members[kept].extend(moved);
            self.rename(gone, kept);
            enter(kept, &members, &mut pairs)?;
        }
    }

    /// One path makes twin states look different, since it sorts their rows. The likelihood does not.
    fn merge_by_likelihood(&mut self, mut pairs: Vec<Pair>) -> Result<()> {
        let num_free = self.model.definition.children[2].num_free() / self.model.num_states() + 2;
        let mut failures = 0;
        while let Some(Pair { groups, .. }) = pairs.pop().filter(|_| failures < MOST_FAILURES) {
            let (mut trial, counts) = (self.clone(), self.occupancy());
            trial.rename(groups[1], groups[0]);
            trial.sweep()?;
            let rows = counts[groups[0]].min(counts[groups[1]]).max(1);
            let penalty = 0.5 * num_free as f64 * (rows as f64).ln();
            if trial.log_likelihood > self.log_likelihood - penalty {
                pairs.retain(|pair| !pair.groups.contains(&groups[1]));
                *self = trial;
            } else {
                self.generator = trial.generator;
                failures += 1;
            }
        }
        Ok(())
    }

    /// Gives about half the rows of each of the busiest states to an idle one.
    fn split(&mut self, run_len: usize) {
        let counts = self.occupancy();
        let mut order: Vec<usize> = (0..counts.len()).collect();
        order.sort_by_key(|&state| counts[state]);
        let (idle, busy) = order.split_at(order.partition_point(|&state| counts[state] == 0));
        let mut twins: Vec<usize> = (0..counts.len()).collect();
        busy.iter().rev().zip(idle).for_each(|(&busy, &idle)| twins[busy] = idle);
        for run in self.states.chunk_by_mut(|a, b| a == b).flat_map(|own| own.chunks_mut(run_len)) {
            if self.generator.random() {
                run.fill(twins[run[0] as usize] as i64);
            }
        }
    }
}
