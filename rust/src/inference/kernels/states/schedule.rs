//! How the sequences are dealt out as tasks and blocks, and what that costs.

use std::ops::Range;
use std::sync::Mutex;

use super::block::Block;
use super::meeting::{Meeting, Worker};
use super::space::StateSpace;
use super::sweep::WINDOW;
use crate::data::{Data, Sink, TASK_COST, most_tasks};
use crate::error::Result;
use crate::inference::matrix::Direction;
use crate::inference::semiring::Form;
use crate::inference::tiling::{TILE, Tiling, tile_for};
use crate::inference::visitor::merge_all;
use crate::inference::{Chain, Matrix, Pass, Recursion, Totals};
use crate::shortcuts::Shortcut;
use crate::simd::*;
use crate::{memory, parallel};

/// A block's workspace is fastest below this size, in the second cache.
const BLOCK_BYTES: usize = 600 << 10;
/// In shorter blocks, a model spends more on its calls for each state than on their rows.
const SHORTEST_BLOCK: usize = 256;
/// Blocks grow to keep a sequence's saved messages below this size, until they are as large.
const SAVED_BYTES: usize = 16 << 20;
/// A sequence with more than one part in so many of the rows gets a thread for each direction.
const LARGE_SHARE: usize = 4;
/// In cycles: the tilings and workspaces of a small chain, and two hand-overs between threads.
const SETUP_COST: usize = 60_000;
/// Enough tasks to keep the threads evenly busy.
const WANTED_TASKS: usize = 32;

/// Roughly the cycles that a pass takes on two threads.
pub fn cost(chain: &dyn Chain, matrix: &Matrix, data: &Data, recursion: Recursion) -> usize {
    let (size, num_emitting) = (chain.num_states(), chain.num_emitting_states());
    let vectors = size.div_ceil(LANES).next_multiple_of(tile_for(size));
    let products =
        if matrix.is_dense() { size * vectors } else { matrix.tiling(Direction::Forward).work() };
    // A step waits for the one before, however little it has to do.
    let latency = if vectors == 1 { 10 + 4 * products } else { 30 + 5 * vectors.min(TILE) };
    let plain = latency.max(3 * products / 2 + 2 * vectors);
    let extended = latency.max(4 * products + 8 * vectors) + 6;
    let densities = (chain.density_cost() + 12 * num_emitting) / LANES + 4;
    let row = match recursion {
        Recursion::Likelihood => densities + extended.min(2 * plain),
        Recursion::Filter => densities + 2 * extended + 16 * vectors + 200,
        Recursion::Smooth => 2 * densities + 4 * plain + 6 * num_emitting.div_ceil(LANES),
        Recursion::Paths(paths) => {
            let origins = matrix.values.len() / size;
            let (sweep, choice) = if paths.seed.is_some() { (extended, 30) } else { (plain, 3) };
            2 * (densities + sweep) + paths.count * choice * (origins + 1)
        }
    };
    // Each sequence loads a frame, finds a start and calls the model for every state.
    let total = data.num_rows() * row + data.ends.len() * (2000 + 300 * num_emitting + 30 * size);
    let alone = if recursion.is_symmetric() { 0 } else { data.longest().1 * row };
    (total / 2).max(alone) + SETUP_COST + 40 * matrix.values.len() + 100 * size
}

/// None if the log densities are too far apart for this kernel.
pub fn run<P: Pass>(
    chain: &dyn Chain,
    matrix: &Matrix,
    data: &Data,
    pass: &P,
    scores: Option<Sink>,
) -> Result<Option<(Totals, P::Sum)>> {
    Shortcut::StatesInLanes.note();
    let recursion = match pass.recursion() {
        Recursion::Likelihood if pass.needs_exact_ends() => Recursion::Filter,
        other => other,
    };
    // Only smoothing and likelihoods can prove that plain probabilities were exact. A likelihood
    // takes two sweeps for that, which is no gain where each waits for its one vector.
    let forms: &[Form] = match recursion {
        Recursion::Smooth if !pass.needs_exact_ends() => &[Form::Scaled, Form::ExtendedRange],
        Recursion::Likelihood if chain.num_states() > LANES => &[Form::Scaled, Form::ExtendedRange],
        _ if recursion.is_viterbi() => &[Form::MaxPlus],
        _ => &[Form::ExtendedRange],
    };
    let identity =
        Tiling::new(chain.num_states(), (0..chain.num_states()).map(|state| (state, state)));
    let spaces = [(); 2].map(|()| std::sync::OnceLock::new());
    let worth_threads = cost(chain, matrix, data, recursion) >= TASK_COST;
    let run_task = |sequences: &Range<usize>, num_workers: usize| {
        for (index, (&form, space)) in forms.iter().zip(&spaces).enumerate() {
            if index > 0 {
                Shortcut::ExtendedRange.note();
            }
            let space = space.get_or_init(|| StateSpace::new(chain, matrix, &identity, form));
            let task = Task { space, data, pass, recursion, scores };
            if let Some(result) = task.run(sequences.clone(), num_workers)? {
                return Ok(Some(result));
            }
        }
        Ok(None)
    };

    let (large, small) = deal_out(data, recursion, most_tasks(pass.sum_len()).min(WANTED_TASKS));
    let mut results = parallel::map(small.len(), worth_threads, |task| run_task(&small[task], 1))?;
    for sequences in &large {
        results.push(run_task(sequences, 1 + usize::from(worth_threads))?);
    }
    Ok(results.into_iter().collect::<Option<Vec<_>>>().map(|results| merge_all(pass, results)))
}

/// The sequences that need two threads, and tasks of the others.
fn deal_out(
    data: &Data,
    recursion: Recursion,
    num_tasks: usize,
) -> (Vec<Range<usize>>, Vec<Range<usize>>) {
    let (mut large, mut small, mut first) = (Vec::new(), Vec::new(), 0);
    for sequence in 0..data.ends.len() {
        let rows = data.rows_of(sequence);
        if recursion.is_symmetric() && rows.len() * LARGE_SHARE > data.num_rows() {
            small.extend((first < sequence).then_some(first..sequence));
            large.push(sequence..sequence + 1);
        } else if (rows.end - data.rows_of(first).start) * num_tasks >= data.num_rows()
            || rows.end == data.num_rows()
        {
            small.push(first..sequence + 1);
        } else {
            continue;
        }
        first = sequence + 1;
    }
    (large, small)
}

struct Task<'a, P> {
    space: &'a StateSpace<'a>,
    data: &'a Data<'a>,
    pass: &'a P,
    recursion: Recursion<'a>,
    scores: Option<Sink<'a>>,
}

impl<P: Pass> Task<'_, P> {
    /// None if the form of weights may be inexact for some sequence.
    fn run(&self, sequences: Range<usize>, num_workers: usize) -> Result<Option<(Totals, P::Sum)>> {
        let Self { space, data, pass, recursion, .. } = *self;
        let longest =
            sequences.clone().map(|sequence| data.rows_of(sequence).len()).max().unwrap_or(0);
        let block_len = self.block_len(longest)?;
        let worker = |_| {
            Mutex::new(Worker {
                block: Block::new(space, data, recursion, block_len),
                sum: pass.zero(),
            })
        };
        let workers: Vec<_> =
            (0..if longest > 2 * block_len { num_workers } else { 1 }).map(worker).collect();
        let mut totals = Totals::default();
        for sequence in sequences {
            let meeting = Meeting {
                space,
                data,
                pass,
                recursion,
                sequence,
                block_len,
                workers: &workers,
                is_inexact: false.into(),
            };
            let Some(own) = meeting.run()? else { return Ok(None) };
            self.scores.inspect(|scores| scores.set(sequence, 0, own.log_likelihood));
            totals.merge(own);
        }
        let sums = workers.into_iter().map(|worker| {
            let mut sum = worker.into_inner().expect("no worker has panicked").sum;
            pass.finish(&mut sum);
            (std::mem::take(&mut totals), sum)
        });
        Ok(Some(merge_all(pass, sums.collect())))
    }

    /// The rows in a block, for sequences up to this long.
    fn block_len(&self, longest: usize) -> Result<usize> {
        let StateSpace { layout, slots, .. } = self.space;
        let (sweeps, tables) = match self.recursion {
            Recursion::Likelihood => (0, 1),
            Recursion::Filter | Recursion::Paths(_) => (1, 1),
            Recursion::Smooth => (2, 3),
        };
        let message_bytes = layout.stride * size_of::<Lanes>();
        let row_bytes = sweeps * message_bytes
            + tables * slots.len() * size_of::<Lanes>()
            + self.data.num_columns() * size_of::<f64>();
        // Chain states that share their densities share those calls too.
        let shortest = (SHORTEST_BLOCK * slots.num_emitting / layout.num_states).max(2 * WINDOW);
        let saved = if self.recursion.goes_back() { longest * message_bytes } else { 0 };
        let for_messages = (saved / SAVED_BYTES).min((saved / row_bytes).isqrt());
        let len =
            (BLOCK_BYTES / row_bytes).max(shortest).max(for_messages).next_multiple_of(WINDOW);
        let len = len.min(longest.next_multiple_of(LANES));
        let columns = slots.num_emitting * STRIDE * size_of::<Lanes>();
        // Each direction holds a state for every path, and carries on with a copy.
        let num_paths = if let Recursion::Paths(paths) = self.recursion { paths.count } else { 0 };
        let each = len * row_bytes + columns + 2 * num_paths * size_of::<usize>();
        memory::require((2 * each + saved / len) as f64, "the recursions")?;
        Ok(len)
    }
}
