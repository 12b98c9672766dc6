//! Messages at the cuts of long sequences: guessed from nearby rows, then checked and repaired.
//!
//! A piece's result is exact if the message that it assumed agrees with the one that its neighbour
//! found, and that neighbour is exact. Later steps cannot widen a difference between two messages.

use std::sync::OnceLock;

use super::underflow::{BoundaryTolerance, LOG_IGNORED};
use crate::data::{Data, Plan, Segment, Sink};
use crate::error::Result;
use crate::inference::trellis::Trellis;
use crate::inference::{Chain, Recursion};
use crate::simd::{LANES, Lanes, sized_to};
use crate::{memory, parallel};

/// Two runs that have forgotten their starts still differ by the rounding of their last steps: by
/// this ratio, and by this share of a large log.
const ROUNDED_RATIO: f64 = 2e-13;
const ROUNDED_LOG: f64 = 2e-15;
/// The same for smoothed probabilities, which have been through both recursions.
const ROUNDED_POSTERIOR: f64 = 5e-13;
/// A difference in a smoothed probability that is far below the precision promised for them.
const IGNORED_POSTERIOR: f64 = 1e-40;

fn logs_agree(a: f64, b: f64) -> bool {
    a == b || (a - b).abs() <= ROUNDED_RATIO + ROUNDED_LOG * a.abs().min(b.abs())
}

/// Whether two entries of log filtered distributions are the same, as far as `tolerance` can tell.
pub fn forward_agreement(tolerance: BoundaryTolerance) -> fn(f64, f64) -> bool {
    match tolerance {
        BoundaryTolerance::Lenient => {
            |a, b| logs_agree(a, b) || (a < LOG_IGNORED && b < LOG_IGNORED)
        }
        _ => logs_agree,
    }
}

/// For posteriors, whose absolute errors never grow, and for states.
fn values_agree(a: f64, b: f64) -> bool {
    (a - b).abs() <= ROUNDED_POSTERIOR * a.min(b) + IGNORED_POSTERIOR
}

/// The messages of one direction. Row `p` is about the last step before piece `p`.
#[derive(Clone, Copy)]
struct Messages<'a> {
    assumed: Sink<'a>,
    found: Sink<'a>,
    agree: fn(f64, f64) -> bool,
}

impl<'a> Messages<'a> {
    fn new(storage: &'a mut [f64], width: usize, agree: fn(f64, f64) -> bool) -> Self {
        let (assumed, found) = storage.split_at_mut(storage.len() / 2);
        Self { assumed: Sink::new(assumed, width), found: Sink::new(found, width), agree }
    }

    /// Assumes what was found, unless they agree. Returns whether that changed anything.
    fn correct(&self, cut: Option<u32>) -> bool {
        let Some(cut) = cut.map(|cut| cut as usize) else { return false };
        let columns = 0..self.found.width();
        let differs = columns
            .clone()
            .any(|c| !(self.agree)(self.assumed.get(cut, c), self.found.get(cut, c)));
        if differs {
            columns.for_each(|column| self.assumed.set(cut, column, self.found.get(cut, column)));
        }
        differs
    }

    /// Fills the lanes whose segment has that cut with what is assumed there, and returns them.
    fn hand_out(&self, group: &[Segment], cut_of: CutOf, message: &mut Vec<Lanes>) -> u8 {
        let mut lanes = 0;
        for (lane, cut) in
            group.iter().enumerate().filter_map(|(lane, segment)| Some((lane, cut_of(segment)?)))
        {
            sized_to(message, self.assumed.width())
                .iter_mut()
                .enumerate()
                .for_each(|(column, entry)| entry.0[lane] = self.assumed.get(cut as usize, column));
            lanes |= 1 << lane;
        }
        lanes
    }

    fn record(&self, group: &[Segment], cut_of: CutOf, message: &[Lanes]) {
        for (lane, cut) in
            group.iter().enumerate().filter_map(|(lane, segment)| Some((lane, cut_of(segment)?)))
        {
            (0..self.found.width())
                .for_each(|column| self.found.set(cut as usize, column, message[column].0[lane]));
        }
    }

    fn correct_all(&self, group: &[Segment]) -> bool {
        group.iter().filter(|segment| self.correct(segment.cut_before)).count() > 0
    }
}

type CutOf = fn(&Segment) -> Option<u32>;
const BEFORE: CutOf = |segment| segment.cut_before;
const AFTER: CutOf = |segment| segment.cut_after;

/// Why a pass must start again in another way.
#[derive(Clone, Copy)]
pub enum Setback {
    /// Some piece could not bear the error in its message.
    TooLenient,
    /// Mending the guesses piece after piece has cost as much as the other kernel would.
    TooManyRepairs,
}

pub struct Cuts<'a> {
    chain: &'a dyn Chain,
    data: &'a Data<'a>,
    recursion: Recursion<'a>,
    tolerance: BoundaryTolerance,
    pieces: &'a [Segment],
    worth_threads: bool,
    forward: Messages<'a>,
    backward: Messages<'a>,
    setback: OnceLock<Setback>,
}

impl<'a> Cuts<'a> {
    pub fn new(
        chain: &'a dyn Chain,
        data: &'a Data<'a>,
        recursion: Recursion<'a>,
        tolerance: BoundaryTolerance,
        plan: &'a Plan,
        storage: &'a mut Vec<f64>,
    ) -> Result<Self> {
        let (size, rows) = (chain.num_states(), 2 * plan.pieces.len());
        let backward_width = recursion.backward_width(size);
        let bytes = rows as f64 * (size + backward_width) as f64 * size_of::<f64>() as f64;
        // Each thread holds a message in every lane as well.
        let in_lanes = (parallel::num_threads().min(rows) * size_of::<Lanes>()) as f64;
        let bytes = bytes + in_lanes * backward_width as f64;
        memory::require(bytes, "the messages between the pieces of long sequences")?;
        storage.resize(rows * (size + backward_width), f64::NAN);
        let (forward, backward) = storage.split_at_mut(rows * size);
        let forward = Messages::new(forward, size, forward_agreement(tolerance));
        let backward = Messages::new(backward, backward_width, values_agree);
        let (pieces, worth_threads) = (&plan.pieces[..], plan.worth_threads);
        Ok(Self {
            chain,
            data,
            recursion,
            tolerance,
            pieces,
            worth_threads,
            forward,
            backward,
            setback: OnceLock::new(),
        })
    }

    /// Once there is one, nothing more is solved.
    pub fn setback(&self) -> Option<Setback> {
        self.setback.get().copied()
    }

    /// Runs forward and records what leaves. Returns whether the pass goes on.
    fn filter(
        &self,
        trellis: &mut Trellis,
        group: &[Segment],
        recursion: Recursion,
    ) -> Result<bool> {
        if !trellis.filter(self.chain, self.data, recursion, self.tolerance)? {
            self.setback.get_or_init(|| Setback::TooLenient);
            return Ok(false);
        }
        self.forward.record(group, AFTER, &trellis.leaving);
        Ok(true)
    }

    fn goes_backward(&self) -> bool {
        self.backward.found.width() > 0
    }

    /// Runs a group from the assumed messages and records those that it finds.
    pub fn solve(
        &self,
        trellis: &mut Trellis,
        group: &[Segment],
        backward: bool,
        write: bool,
    ) -> Result<()> {
        if self.setback().is_some() {
            return Ok(());
        }
        let forward_only = !backward && !self.recursion.is_viterbi();
        let recursion = if forward_only { Recursion::Likelihood } else { self.recursion };
        trellis.load(self.chain, self.data, group)?;
        self.forward.hand_out(group, BEFORE, &mut trellis.entering);
        if self.filter(trellis, group, recursion)? && backward && self.goes_backward() {
            self.turn_back(trellis, group, true, write)?;
        }
        Ok(())
    }

    fn turn_back(
        &self,
        trellis: &mut Trellis,
        group: &[Segment],
        assume: bool,
        write: bool,
    ) -> Result<()> {
        let given =
            self.backward.hand_out(if assume { group } else { &[] }, AFTER, &mut trellis.returning);
        trellis.turn_back(self.chain, self.recursion, given, write)?;
        self.backward.record(group, BEFORE, &trellis.returning);
        Ok(())
    }

    /// Like `solve`, for a group that holds all the pieces: it repeats until they agree.
    ///
    /// Each round makes at least one more piece exact, so this is never much slower than no cuts.
    pub fn solve_in_rounds(&self, trellis: &mut Trellis, group: &[Segment]) -> Result<()> {
        trellis.load(self.chain, self.data, group)?;
        trellis.densities.keep(trellis.num_states, trellis.frame.len);
        for _ in 0..=LANES {
            if !self.filter(trellis, group, self.recursion)? {
                return Ok(());
            }
            if !self.forward.correct_all(group) {
                break;
            }
            self.forward.hand_out(group, BEFORE, &mut trellis.entering);
        }
        let gains = trellis.save_gains(self.recursion);
        for round in 0..if self.goes_backward() { LANES + 1 } else { 0 } {
            trellis.gains[..gains.len()].copy_from_slice(&gains);
            self.turn_back(trellis, group, round > 0, true)?;
            if !self.backward.correct_all(group) {
                break;
            }
        }
        Ok(())
    }

    fn solve_all(&self, segments: &[Segment], backward: bool) -> Result<()> {
        let solve_group = |index: usize| {
            parallel::checkpoint()?;
            let group = &segments[index * LANES..segments.len().min((index + 1) * LANES)];
            Trellis::with(|trellis| self.solve(trellis, group, backward, false))
        };
        parallel::map(segments.len().div_ceil(LANES), self.worth_threads, solve_group).map(drop)
    }

    /// Assumes the messages that the `window` rows on either side of each cut give.
    pub fn guess(&self, window: usize) -> Result<()> {
        let after_cuts = || self.pieces.iter().filter(|piece| piece.cut_before.is_some());
        let before = after_cuts().map(|piece| Segment {
            cut_after: piece.cut_before,
            ..Segment::new(self.data, piece.sequence, piece.step.saturating_sub(window)..piece.step)
        });
        self.solve_all(&before.collect::<Vec<_>>(), false)?;
        after_cuts().for_each(|piece| _ = self.forward.correct(piece.cut_before));
        if self.goes_backward() {
            let after = after_cuts().map(|piece| {
                let rest = self.data.ends[piece.sequence] - piece.row;
                Segment { len: window.min(rest), cut_after: None, ..*piece }
            });
            self.solve_all(&after.collect::<Vec<_>>(), true)?;
            after_cuts().for_each(|piece| _ = self.backward.correct(piece.cut_before));
        }
        Ok(())
    }

    /// Makes every assumed message exact, and returns which pieces now assume something new.
    ///
    /// `solved` says whether every piece has run with what it assumes now. It gives up after
    /// `most_steps` steps that could not run side by side.
    pub fn settle(&self, solved: bool, mut most_steps: usize) -> Result<Vec<bool>> {
        let mut changed = vec![!solved; self.pieces.len()];
        self.settle_direction(false, solved, &mut changed, &mut most_steps)?;
        if self.goes_backward() {
            self.settle_direction(true, solved, &mut changed, &mut most_steps)?;
        }
        Ok(changed)
    }

    fn settle_direction(
        &self,
        backward: bool,
        solved: bool,
        changed: &mut [bool],
        steps_left: &mut usize,
    ) -> Result<()> {
        let mut stale = changed.to_vec();
        // Returns whether the piece must run again.
        let mut update = |index: usize| {
            let piece = &self.pieces[index];
            let corrected = match backward {
                false => self.forward.correct(piece.cut_before),
                true => self.backward.correct(piece.cut_after),
            };
            changed[index] |= corrected;
            (std::mem::take(&mut stale[index]) || corrected).then_some(*piece)
        };
        if solved {
            // Most bad guesses are alone, and one round in parallel mends them all.
            self.solve_all(
                &(0..self.pieces.len()).filter_map(&mut update).collect::<Vec<_>>(),
                backward,
            )?;
        }
        // Then each sequence goes in order, so that every correction comes from an exact neighbour.
        let mut first = 0;
        let mut queues = Vec::new();
        for pieces in self.pieces.chunk_by(|a, b| a.sequence == b.sequence) {
            queues.push(first..first + pieces.len());
            first += pieces.len();
        }
        while !queues.is_empty() && self.setback().is_none() {
            let mut batch = Vec::new();
            queues.retain_mut(|queue| {
                let next = if backward {
                    queue.rev().find_map(&mut update)
                } else {
                    queue.find_map(&mut update)
                };
                next.inspect(|&piece| batch.push(piece)).is_some()
            });
            match steps_left.checked_sub(batch.first().map_or(0, |piece: &Segment| piece.len)) {
                Some(left) => *steps_left = left,
                None => _ = self.setback.get_or_init(|| Setback::TooManyRepairs),
            }
            self.solve_all(&batch, backward)?;
        }
        Ok(())
    }
}
