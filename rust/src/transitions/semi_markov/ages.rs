//! The chain with a state for each model state and age of its visit.
//!
//! A state's ages are a ladder: each step climbs a rung or jumps to the foot of another. The top
//! rung stands for all later ages, so a result is exact if no visit is likely to reach it.
//!
//! Where a state can jump to several others, that takes as many entries on every rung. A ladder
//! with an *exit* takes two: a visit's last step is spent in one chain state, which alone jumps.

use std::ops::Range;

use super::visits::{Lengths, Visits};
use super::{SemiMarkov, jumps_from};
use crate::error::{Error, Result};
use crate::inference::{Matrix, StateMap};
use crate::regression::Sums;
use crate::transitions::expansion::{Expansion, sparse_matrix};

/// Before any data is seen, a ladder ends at the age that this share of visits reach.
const RARE_AGE: f64 = 1e-15;
/// So many expected visits to the top rungs change no result.
const HARMLESS_VISITS: f64 = 1e-10;
/// Each thread's workspace takes about 10 kB for a rung.
const MOST_RUNGS: usize = 1 << 20;

/// What some work needs of the ladders.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Horizon {
    /// How many times their usual length those of unbounded durations have.
    pub stretch: usize,
    /// No sequence is longer, and none will be resumed.
    pub longest: usize,
    /// Whether each path of model states must be one path of the chain, as for Viterbi.
    pub has_unique_paths: bool,
}

impl Horizon {
    pub const USUAL: Self = Self { stretch: 1, longest: usize::MAX, has_unique_paths: false };

    /// An exit knows that a visit ends, which neither a best path nor a resumed filter may assume.
    fn wants_exits(self, part: &SemiMarkov) -> bool {
        let has_choices = part.jumps.values.len() > part.jumps.row_len();
        has_choices && self.longest < usize::MAX && !self.has_unique_paths
    }
}

struct Ladder {
    state: usize,
    /// Its chain states.
    rungs: Range<usize>,
    /// The last of them, if it is an exit. The others then hold visits that are sure to go on.
    exit: Option<usize>,
    /// As from `Durations::staying_odds`. They go on beyond the top.
    odds: Vec<f64>,
}

pub struct Ages {
    /// One for each state. Under a stationary start a second set may follow, for first visits,
    /// whose rungs count from the first row. Without it, a sequence starts on any rung.
    ladders: Vec<Ladder>,
    is_stationary: bool,
    /// A ladder with so many rungs has every age that can occur.
    ample: usize,
}

pub(super) fn too_long(state: usize) -> Error {
    let message = format!(
        "the visits to state {state} can last too long to track their ages, of which all states \
         together may have {MOST_RUNGS}; lower the mean or the dispersion, or thin the rows"
    );
    Error::Diverged(message.into())
}

/// The probabilities of staying and of leaving, each with its own digits.
pub(super) fn chances(odds: f64) -> [f64; 2] {
    [(1.0 + odds.recip()).recip(), (1.0 + odds).recip()]
}

/// For each age, the share of visits that reach it.
pub(super) fn survival(odds: &[f64]) -> impl Iterator<Item = f64> {
    odds.iter().scan(1.0, |share, &odds| Some(std::mem::replace(share, *share * chances(odds)[0])))
}

/// The odds of going on for a visit that was first seen at a random one of its steps.
fn odds_from_within(odds: &[f64]) -> Vec<f64> {
    let (mut within, mut later) = (odds.to_vec(), 0.0);
    for own in within.iter_mut().rev() {
        later = chances(*own)[0] * (1.0 + later);
        *own = later;
    }
    within
}

impl Ladder {
    /// The number of visits of each length, from those that were seen to end at each age and those
    /// that are only known to have reached it.
    fn completed(&self, ended: &[f64], censored: &[f64]) -> Vec<f64> {
        let mut going_on = 0.0;
        let of_age = |(age, &odds): (usize, &f64)| {
            let (reached, [stay, leave]) =
                (going_on + censored.get(age).unwrap_or(&0.0), chances(odds));
            going_on = reached * stay;
            ended.get(age).unwrap_or(&0.0) + reached * leave
        };
        self.odds.iter().enumerate().map(of_age).collect()
    }

    /// The chain states of a visit whose age is `1 + index`, and their probabilities.
    fn places(&self, index: usize) -> impl Iterator<Item = (usize, f64)> + use<> {
        let (rung, [stay, leave]) = (self.rungs.start + index, chances(self.odds[index]));
        let places = match self.exit {
            Some(exit) => [(rung.min(exit - 1), stay), (exit, leave)],
            None => [(rung, 1.0), (rung, 0.0)],
        };
        places.into_iter().filter(|&(_, probability)| probability > 0.0)
    }

    /// The probabilities that a visit in this chain state goes on, and that it ends.
    fn chances(&self, rung: usize) -> [f64; 2] {
        match self.exit {
            Some(exit) => [f64::from(rung != exit), f64::from(rung == exit)],
            None => chances(self.odds[rung - self.rungs.start]),
        }
    }

    /// The share of time that its state spends at each age up to the top.
    fn long_run_shares(&self) -> impl Iterator<Item = f64> {
        let (total, len) = (survival(&self.odds).sum::<f64>(), self.rungs.len());
        let at_top: f64 = survival(&self.odds).skip(len - 1).sum();
        survival(&self.odds).take(len - 1).chain([at_top]).map(move |share| share / total)
    }
}

impl Ages {
    pub fn new(part: &SemiMarkov, is_stationary: bool, horizon: Horizon) -> Result<Self> {
        let (durations, mut tables) = (&part.durations, Vec::new());
        let mut total = 0;
        for state in 0..part.jumps.row_len() {
            let mut odds = durations.staying_odds(state, 0)?;
            let mut len = odds.len();
            if !durations.is_bounded() {
                let usual = 1 + survival(&odds).take_while(|&share| share > RARE_AGE).count();
                len = usual.saturating_mul(horizon.stretch);
                if horizon.stretch > 1 {
                    odds = durations.staying_odds(state, len)?;
                }
            }
            total += len;
            if total > MOST_RUNGS {
                return Err(too_long(state));
            }
            tables.push((len.min(odds.len()), odds));
        }
        // A start on any rung needs them all, so short sequences do better with a second set.
        let is_short = tables.iter().any(|(len, _)| len / 2 > horizon.longest);
        let has_first_visits = is_stationary && (is_short || horizon.has_unique_paths);
        let ample = if is_stationary && !has_first_visits {
            usize::MAX
        } else {
            horizon.longest.saturating_add(1)
        };
        let firsts = tables.iter().filter(|_| has_first_visits);
        let firsts: Vec<_> = firsts.map(|(len, odds)| (*len, odds_from_within(odds))).collect();

        let (mut ladders, mut end) = (Vec::new(), 0);
        for (state, (len, odds)) in
            tables.into_iter().enumerate().chain(firsts.into_iter().enumerate())
        {
            let rungs = end..end + len.min(ample);
            end = rungs.end;
            let exit = (horizon.wants_exits(part) && rungs.len() > 1).then_some(end - 1);
            ladders.push(Ladder { state, rungs, exit, odds });
        }
        Ok(Self { ladders, is_stationary, ample })
    }

    /// The usual ages, with no visit that begins before the first row.
    pub fn by_visit(part: &SemiMarkov, is_stationary: bool) -> Result<Self> {
        Self::new(part, is_stationary, Horizon { has_unique_paths: true, ..Horizon::USUAL })
    }

    /// The tables of ages that were made `by_visit`.
    pub fn visits(&self, part: &SemiMarkov) -> Visits {
        let size = part.jumps.row_len();
        let tables = |ladders: &[Ladder]| {
            ladders.iter().map(|own| Lengths::new(own.rungs.clone(), &own.odds)).collect()
        };
        let from = |state| jumps_from(&part.jumps, state).map(move |(to, jump)| (state, to, jump));
        Visits {
            first: tables(&self.ladders[self.ladders.len() - size..]),
            later: tables(&self.ladders[..size]),
            jumps: (0..size).flat_map(from).collect(),
        }
    }

    /// Whether these usual ladders are also those for a horizon.
    pub fn serve(&self, part: &SemiMarkov, horizon: Horizon) -> bool {
        let longest = self.ladders.iter().map(|own| own.rungs.len()).max().unwrap_or(0);
        horizon.stretch == 1
            && !horizon.wants_exits(part)
            && match self.is_stationary {
                true => !horizon.has_unique_paths && longest / 2 <= horizon.longest,
                false => longest <= horizon.longest,
            }
    }

    /// The ladders on which sequences begin, each with the probability of each age index there.
    fn first_ages(&self, size: usize) -> impl Iterator<Item = (&Ladder, Vec<f64>)> {
        let is_spread = self.is_stationary && self.ladders.len() == size;
        let shares =
            move |own: &Ladder| if is_spread { own.long_run_shares().collect() } else { vec![1.0] };
        self.ladders[self.ladders.len() - size..].iter().map(move |own| (own, shares(own)))
    }

    /// The ladder of each chain state.
    fn owners(&self) -> Vec<&Ladder> {
        self.ladders.iter().flat_map(|own| own.rungs.clone().map(move |_| own)).collect()
    }

    pub(in crate::transitions) fn expand(&self, part: &SemiMarkov) -> Result<Expansion> {
        let owners = self.owners();
        let matrix = sparse_matrix(owners.len(), |rung, row| {
            let own = owners[rung];
            let ([stay, leave], older) =
                (own.chances(rung), (rung + 1 - own.rungs.start).min(own.rungs.len() - 1));
            row.extend(own.places(older).map(|(place, share)| (place, stay * share)));
            for (to, jump) in jumps_from(&part.jumps, own.state).filter(|_| leave > 0.0) {
                row.extend(
                    self.ladders[to].places(0).map(|(place, share)| (place, leave * jump * share)),
                );
            }
            row.retain(|&(_, probability)| probability > 0.0);
        });
        let mut shares = vec![0.0; owners.len()];
        for (own, ages) in self.first_ages(part.jumps.row_len()) {
            for (index, of_age) in ages.into_iter().enumerate() {
                own.places(index).for_each(|(place, share)| shares[place] += of_age * share);
            }
        }
        let map = StateMap::new(owners.iter().map(|own| own.state).collect())?;
        Ok(Expansion { map, matrix: Some(matrix), shares })
    }

    /// For each ladder and age: the visits that ended there, those that the data leaves there, and
    /// the steps that stayed at the top.
    fn tally(&self, size: usize, matrix: &Matrix, [starts, counts]: [&[f64]; 2]) -> [Vec<f64>; 3] {
        let (owners, [mut ended, mut censored, mut lingering]) =
            (self.owners(), [(); 3].map(|()| vec![0.0; starts.len()]));
        // Below an exit, a rung vouches for one more step.
        let reached = |rung: usize| rung + usize::from(owners[rung].exit.is_some());
        let is_exit = |rung: usize| owners[rung].exit == Some(rung);
        for (rung, count) in starts.iter().enumerate().filter(|&(rung, _)| !is_exit(rung)) {
            censored[reached(rung)] += count;
        }
        for (own, ages) in self.first_ages(size) {
            let Some(exit) = own.exit else { continue };
            let endings = ages.iter().zip(&own.odds).map(|(share, &odds)| share * chances(odds)[1]);
            let total = endings.clone().sum::<f64>().max(f64::MIN_POSITIVE);
            for (count, ending) in ended[own.rungs.clone()].iter_mut().zip(endings) {
                *count += starts[exit] * ending / total;
            }
        }
        for ((from, to), count) in matrix.pattern.positions().zip(counts) {
            let goes_on = owners[from].rungs.contains(&to);
            if to == from {
                lingering[from] += count;
                continue;
            }
            if !is_exit(from) {
                censored[reached(from)] -= count;
                ended[from] += if goes_on { 0.0 } else { *count };
            }
            match is_exit(to) {
                true => ended[if goes_on { from + 1 } else { owners[to].rungs.start }] += count,
                false => censored[reached(to)] += count,
            }
        }
        censored.iter_mut().for_each(|count| *count = count.max(0.0));
        [ended, censored, lingering]
    }

    /// Adds the visits behind the chain's expected starts and transitions to the durations' sums.
    ///
    /// Returns whether the ladders were long enough for them.
    pub(in crate::transitions) fn collect(
        &self,
        part: &SemiMarkov,
        matrix: &Matrix,
        counts: [&[f64]; 2],
        sums: &mut Sums,
    ) -> bool {
        let [ended, censored, lingering] = self.tally(part.jumps.row_len(), matrix, counts);
        let at_top = self.complete(part, [&ended, &censored], sums);
        let is_ample = |(own, at_top): (&Ladder, f64)| {
            let beyond = at_top + lingering[own.rungs.clone()].iter().sum::<f64>();
            own.rungs.len() >= self.ample || beyond <= HARMLESS_VISITS
        };
        part.durations.is_bounded() || self.ladders.iter().zip(at_top).all(is_ample)
    }

    /// Adds the visits that ended or were cut short at each rung to the durations' sums. Returns
    /// how many of each state's reach the top.
    pub fn complete(
        &self,
        part: &SemiMarkov,
        [ended, censored]: [&[f64]; 2],
        sums: &mut Sums,
    ) -> Vec<f64> {
        let (size, mut at_top) = (part.jumps.row_len(), Vec::new());
        for own in &self.ladders[..size] {
            let mut reached = censored[own.rungs.clone()].to_vec();
            // A first visit that lasts d rows is one that had reached the age of d.
            if let Some(first) = self.ladders.get(size + own.state) {
                let seen =
                    first.completed(&ended[first.rungs.clone()], &censored[first.rungs.clone()]);
                reached.resize(seen.len(), 0.0);
                crate::linalg::add_to(&mut reached, &seen);
            }
            let visits = own.completed(&ended[own.rungs.clone()], &reached);
            part.durations.collect(own.state, &visits, sums);
            at_top.push(visits[own.rungs.len() - 1..].iter().sum());
        }
        at_top
    }

    /// Log probabilities on these ladders, from those on ones that were stretched less.
    pub fn widened(&self, logs: &[f64]) -> Vec<f64> {
        let len = self.ladders.last().map_or(0, |own| own.rungs.end);
        let (mut wide, factor) = (vec![f64::NEG_INFINITY; len], len / logs.len());
        for Ladder { rungs, .. } in &self.ladders {
            let own = &logs[rungs.start / factor..rungs.end / factor];
            wide[rungs.start..][..own.len()].copy_from_slice(own);
        }
        wide
    }
}
