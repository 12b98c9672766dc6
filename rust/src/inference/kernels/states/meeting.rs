//! One sequence, taken from both ends at once.
//!
//! The two directions sweep towards a middle block, and save their message before each block.
//! Where they meet, the likelihood is known. Each then goes on through the other's half, where a
//! block has one message carried and one saved. So two threads share the work, and memory holds
//! two blocks and the saved messages.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::block::Block;
use super::space::StateSpace;
use crate::data::Data;
use crate::error::Result;
use crate::inference::matrix::Direction::{self, Backward, Forward};
use crate::inference::semiring::Form;
use crate::inference::splitting::MOST_LIFT;
use crate::inference::{Pass, Posterior, Recursion, Totals};
use crate::parallel;
use crate::simd::{Lanes, chunks};

/// Beyond this log, exponents are no longer whole numbers that add without rounding.
const LARGEST_EXACT_LOG: f64 = 1e14;

/// What one thread works with.
pub struct Worker<'a, Sum> {
    pub block: Block<'a>,
    pub sum: Sum,
}

/// What one direction has found on its way to the middle.
#[derive(Default)]
struct Approach {
    /// The messages that entered its blocks, end to end.
    saved: Vec<Lanes>,
    /// Empty until it has entered the sequence.
    message: Vec<Lanes>,
    /// The logs of what the message has lost to rescaling, and to relative densities.
    log_scale: f64,
    shift: f64,
    totals: Totals,
    /// The message and its log scale under the raised floor, where that is the proof.
    raised: Vec<Lanes>,
    raised_log_scale: f64,
}

impl Approach {
    fn begin(&mut self, message: Vec<Lanes>) {
        (self.raised, self.message) = (message.clone(), message);
    }
}

pub struct Meeting<'a, 'b, P: Pass> {
    pub space: &'a StateSpace<'a>,
    pub data: &'a Data<'a>,
    pub pass: &'a P,
    pub recursion: Recursion<'a>,
    pub sequence: usize,
    pub block_len: usize,
    /// One for each direction, or one for both.
    pub workers: &'b [Mutex<Worker<'a, P::Sum>>],
    /// Set by the direction that finds it out, which stops the other.
    pub is_inexact: AtomicBool,
}

impl<'a, P: Pass> Meeting<'a, '_, P> {
    /// None if this form of weights may be inexact for the sequence.
    pub fn run(&self) -> Result<Option<Totals>> {
        let (layout, smooths) = (&self.space.layout, matches!(self.recursion, Recursion::Smooth));
        let mut approaches = self.in_both(|direction, worker| self.approach(direction, worker))?;
        let [forward, backward] = &mut approaches[..] else { unreachable!("two directions") };

        let mut worker = self.workers[0].lock().expect("no worker has panicked");
        let block = &mut worker.block;
        self.advance(Forward, self.middle(), block, forward)?;
        if backward.message.is_empty() {
            backward.begin(block.first_message(Backward)?);
        }
        let overlap = layout.dot(&forward.message, block.future(&backward.message));
        let log_scale = forward.log_scale + backward.log_scale + layout.form.ln(overlap);
        let mut totals = forward.totals;
        totals.merge(backward.totals);
        totals.log_likelihood = log_scale + forward.shift + backward.shift;
        if layout.form != Form::Scaled && layout.form.ln(overlap) == f64::NEG_INFINITY {
            return self.locate(totals).map(Some);
        }
        if self.raises_floor() {
            let overlap = block.with_raised_floor(|block| {
                layout.dot(&forward.raised, block.future(&backward.raised))
            });
            let raised =
                forward.raised_log_scale + backward.raised_log_scale + layout.form.ln(overlap);
            let is_exact = raised - log_scale <= MOST_LIFT;
            if !is_exact {
                return Ok(None);
            }
        }
        let needs_sums =
            !matches!(self.recursion, Recursion::Likelihood) && layout.form != Form::MaxPlus;
        if (needs_sums && log_scale < -LARGEST_EXACT_LOG)
            || (smooths && !block.smooth(&mut backward.message))
        {
            return Ok(None);
        }
        let mut states = [Vec::new(), Vec::new()];
        if let Recursion::Paths(paths) = self.recursion {
            let last = block.choose_last(paths, &backward.message);
            states = [last.clone(), last];
            block.trace(paths, Forward, block.len - 1, &mut states[Forward as usize]);
        }
        self.visit(&mut worker)?;
        drop(worker);

        if self.recursion.goes_back() {
            self.in_both(|direction, worker| {
                let [own, other] =
                    [direction, direction.opposite()].map(|side| &approaches[side as usize]);
                let states = states[direction as usize].clone();
                self.retrace(direction, worker, &own.saved, other.message.clone(), states)
            })?;
        }
        Ok((!self.is_inexact.load(Relaxed)).then_some(totals))
    }

    /// A likelihood has one direction for each row, so no overlap shows what the floor adds.
    fn raises_floor(&self) -> bool {
        self.space.layout.form == Form::Scaled && matches!(self.recursion, Recursion::Likelihood)
    }

    fn num_blocks(&self) -> usize {
        self.data.rows_of(self.sequence).len().div_ceil(self.block_len)
    }

    /// A filter must reach the end, and draws begin there.
    fn middle(&self) -> usize {
        if self.recursion.is_symmetric() { self.num_blocks() / 2 } else { self.num_blocks() - 1 }
    }

    /// The blocks that a direction passes before the middle, in that order.
    fn blocks(&self, direction: Direction) -> impl DoubleEndedIterator<Item = usize> {
        let (last, middle) = (self.num_blocks() - 1, self.middle());
        let count = if direction == Forward { middle } else { last - middle };
        (0..count).map(move |index| if direction == Forward { index } else { last - index })
    }

    fn in_both<T: Send>(
        &self,
        work: impl Fn(Direction, &mut Worker<'a, P::Sum>) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        parallel::map(2, self.workers.len() > 1, |side| {
            let worker = &self.workers[side % self.workers.len()];
            work(Direction::BOTH[side], &mut worker.lock().expect("no worker has panicked"))
        })
    }

    fn load(&self, index: usize, block: &mut Block) -> Result<()> {
        parallel::checkpoint()?;
        let end = self.data.rows_of(self.sequence).len().min((index + 1) * self.block_len);
        block.load(self.sequence, index * self.block_len..end)
    }

    fn visit(&self, worker: &mut Worker<P::Sum>) -> Result<()> {
        self.pass.visit(&Posterior::of_block(self.space.chain, &worker.block), &mut worker.sum)
    }

    fn approach(&self, direction: Direction, worker: &mut Worker<P::Sum>) -> Result<Approach> {
        let mut approach = Approach::default();
        if self.recursion.goes_back() {
            approach.saved.reserve_exact(self.blocks(direction).count() * self.space.layout.stride);
        }
        for index in self.blocks(direction) {
            self.advance(direction, index, &mut worker.block, &mut approach)?;
            if !self.recursion.goes_back() {
                self.visit(worker)?;
            }
        }
        Ok(approach)
    }

    fn advance(
        &self,
        direction: Direction,
        index: usize,
        block: &mut Block,
        approach: &mut Approach,
    ) -> Result<()> {
        self.load(index, block)?;
        if approach.message.is_empty() {
            approach.begin(block.first_message(direction)?);
        }
        let is_retraced = self.recursion.goes_back() && index != self.middle();
        if is_retraced {
            approach.saved.extend_from_slice(&approach.message);
        }
        approach.log_scale += block.sweep(direction, &mut approach.message, !is_retraced);
        if self.raises_floor() {
            approach.raised_log_scale += block
                .with_raised_floor(|block| block.sweep(direction, &mut approach.raised, false));
        }
        approach.shift += block.total_shift();
        approach.totals.merge(Totals::of_frame(&block.frame, block.num_observations));
        Ok(())
    }

    /// Goes through a direction's blocks from the middle outward, with the other one's message.
    fn retrace(
        &self,
        direction: Direction,
        worker: &mut Worker<P::Sum>,
        saved: &[Lanes],
        mut carried: Vec<Lanes>,
        mut states: Vec<usize>,
    ) -> Result<()> {
        let mut own = carried.clone();
        for (index, message) in self.blocks(direction).rev().zip(saved.chunks(own.len()).rev()) {
            let block = &mut worker.block;
            self.load(index, block)?;
            own.copy_from_slice(message);
            if let Recursion::Paths(paths) = self.recursion {
                block.sweep(direction, &mut own, true);
                block.trace(paths, direction, block.len, &mut states);
            } else {
                let (forward, backward) = match direction {
                    Forward => (&mut own, &mut carried),
                    Backward => (&mut carried, &mut own),
                };
                block.sweep(Forward, forward, true);
                if self.is_inexact.load(Relaxed) || !block.smooth(backward) {
                    self.is_inexact.store(true, Relaxed);
                    break;
                }
            }
            self.visit(worker)?;
        }
        Ok(())
    }

    /// Finds the step from which the sequence is impossible.
    fn locate(&self, mut totals: Totals) -> Result<Totals> {
        let mut block = Block::new(self.space, self.data, Recursion::Filter, self.block_len);
        let mut message = Vec::new();
        for steps in chunks(self.data.rows_of(self.sequence).len(), self.block_len) {
            self.load(steps.start / self.block_len, &mut block)?;
            if steps.start == 0 {
                message = block.first_message(Forward)?;
            }
            block.sweep(Forward, &mut message, true);
            if let Some(row) = block.first_impossible() {
                totals.impossible = Some((self.sequence, steps.start + row));
                break;
            }
        }
        Ok(totals)
    }
}
