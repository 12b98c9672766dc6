//! Cuts sequences into segments and deals those out as tasks.
//!
//! A plan never looks at the number of threads, so sums have the same bits at any count.

use std::cmp::Reverse;
use std::ops::Range;

use super::Data;
use crate::error::Result;
use crate::parallel;
use crate::simd::{LANES, chunks};

/// Uncut sequences are sorted this many at a time, to bound memory.
const BATCH: usize = 4096;
/// Roughly in cycles: less work than this is not worth handing to another thread.
pub const TASK_COST: usize = 100_000;
/// Enough tasks to keep many threads evenly busy, and the fewest that large sums may bring it to.
const MAX_TASKS: usize = 256;
const MIN_TASKS: usize = 4;
/// The sums of all tasks wait to be merged, and should hold no more values than this.
const MAX_WAITING_VALUES: usize = 1 << 23;
/// The steps between two looks for an interrupt.
const CHECKPOINT_STEPS: usize = 64;

/// How many tasks there may be, if each hands back `sum_len` values.
pub fn most_tasks(sum_len: usize) -> usize {
    (MAX_WAITING_VALUES / sum_len.max(1)).clamp(MIN_TASKS, MAX_TASKS)
}

impl Data<'_> {
    /// The last of the longest sequences, and its length.
    pub fn longest(&self) -> (usize, usize) {
        let lens = (0..self.ends.len()).map(|sequence| self.rows_of(sequence).len());
        lens.enumerate().max_by_key(|&(_, len)| len).unwrap_or_default()
    }

    /// Of all tables together.
    pub fn num_columns(&self) -> usize {
        self.tables.iter().map(|table| table.width()).sum()
    }
}

/// Consecutive rows of one sequence.
#[derive(Clone, Copy, Debug, Default)]
pub struct Segment {
    pub sequence: usize,
    /// The first row, counted through all sequences.
    pub row: usize,
    /// The first row, counted within the sequence.
    pub step: usize,
    pub len: usize,
    /// The cuts on either side. A cut has the index of the piece after it.
    pub cut_before: Option<u32>,
    pub cut_after: Option<u32>,
}

impl Segment {
    /// `steps` of a sequence, with nothing known about its surroundings.
    pub fn new(data: &Data, sequence: usize, steps: Range<usize>) -> Self {
        let row = data.rows_of(sequence).start + steps.start;
        Self { sequence, row, step: steps.start, len: steps.len(), ..Self::default() }
    }
}

enum Task {
    Sorted(Range<usize>),
    /// The uncut ones among these sequences.
    Sequences(Range<usize>),
}

pub struct Plan {
    /// The pieces of all cut sequences, in order.
    pub pieces: Vec<Segment>,
    pub worth_threads: bool,
    /// Longest first, so that neighbours fill their lanes.
    sorted: Vec<Segment>,
    group_len: usize,
    tasks: Vec<Task>,
    max_len: usize,
}

impl Plan {
    /// `step_cost` is roughly the cycles for one step of all lanes, `sum_len` the number of values
    /// that each task hands back.
    pub fn new(data: &Data, max_len: usize, step_cost: usize, sum_len: usize) -> Self {
        let num_sequences = data.ends.len();
        let (mut pieces, mut sorted) = (Vec::new(), Vec::new());
        let mut batched_rows = 0;
        for sequence in 0..num_sequences {
            let len = data.rows_of(sequence).len();
            if len > max_len {
                cut(data, sequence, len.div_ceil(max_len), &mut pieces);
            } else if num_sequences <= BATCH {
                sorted.push(Segment::new(data, sequence, 0..len));
            } else {
                batched_rows += len;
            }
        }
        sorted.extend_from_slice(&pieces);
        sorted.sort_by_key(|segment| Reverse(segment.len));

        // A step may cost by its live lanes, so ten segments go as five and five.
        let group_len = sorted.len().div_ceil(sorted.len().div_ceil(LANES).max(1)).max(1);
        let sorted_steps: usize = sorted.iter().step_by(group_len).map(|segment| segment.len).sum();
        let steps = sorted_steps + batched_rows / LANES;
        // Handing back a sum costs a few cycles for each value, which more work can hide better.
        let [least, ample] = [50, 400].map(|cycles| (TASK_COST + cycles * sum_len) / step_cost);
        let task_steps = (steps / 16).clamp(least, ample).max(steps / most_tasks(sum_len)).max(1);
        let mut tasks = Vec::new();
        let (mut first, mut load) = (0, 0);
        for group in chunks(sorted.len(), group_len) {
            load += sorted[group.start].len;
            if load >= task_steps || group.end == sorted.len() {
                tasks.push(Task::Sorted(first..group.end));
                (first, load) = (group.end, 0);
            }
        }
        if let Some(each) =
            (task_steps * LANES).saturating_mul(num_sequences).checked_div(batched_rows)
        {
            tasks.extend(chunks(num_sequences, each.max(16 * LANES)).map(Task::Sequences));
        }
        Self {
            pieces,
            worth_threads: steps * step_cost >= 2 * TASK_COST,
            sorted,
            group_len,
            tasks,
            max_len,
        }
    }

    pub fn num_tasks(&self) -> usize {
        self.tasks.len()
    }

    /// The segments of a task that may have cuts.
    pub fn sorted(&self, task: usize) -> &[Segment] {
        match &self.tasks[task] {
            Task::Sorted(range) => &self.sorted[range.clone()],
            Task::Sequences(_) => &[],
        }
    }

    /// Visits a task's segments, up to `LANES` at a time.
    pub fn for_each_group(
        &self,
        data: &Data,
        task: usize,
        visit: &mut dyn FnMut(&[Segment]) -> Result<()>,
    ) -> Result<()> {
        let mut visit_all = |segments: &[Segment], group_len: usize| {
            let mut since_checkpoint = if self.worth_threads { CHECKPOINT_STEPS } else { 0 };
            segments.chunks(group_len).try_for_each(|group| {
                since_checkpoint += group[0].len;
                if since_checkpoint >= CHECKPOINT_STEPS {
                    since_checkpoint = 0;
                    parallel::checkpoint()?;
                }
                visit(group)
            })
        };
        let Task::Sequences(sequences) = &self.tasks[task] else {
            return visit_all(self.sorted(task), self.group_len);
        };
        let mut batch = Vec::new();
        chunks(sequences.len(), BATCH).try_for_each(|range| {
            let whole = |sequence| Segment::new(data, sequence, 0..data.rows_of(sequence).len());
            batch.clear();
            batch.extend(range.map(|i| whole(sequences.start + i)));
            batch.retain(|segment| segment.len <= self.max_len);
            batch.sort_by_key(|segment| Reverse(segment.len));
            visit_all(&batch, LANES)
        })
    }
}

fn cut(data: &Data, sequence: usize, count: usize, pieces: &mut Vec<Segment>) {
    let len = data.rows_of(sequence).len();
    let first = pieces.len();
    pieces.extend((0..count).map(|i| Segment {
        cut_before: (i > 0).then_some((first + i) as u32),
        cut_after: (i + 1 < count).then_some((first + i + 1) as u32),
        ..Segment::new(data, sequence, i * len / count..(i + 1) * len / count)
    }));
}
