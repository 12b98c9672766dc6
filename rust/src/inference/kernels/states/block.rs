//! The workspace of one block: consecutive rows of a sequence, with their densities and sweeps.

use std::cell::OnceCell;
use std::ops::Range;

use super::space::StateSpace;
use super::sweep::{Smoothing, Sweep, WINDOW};
use crate::data::{Data, Frame, Segment};
use crate::error::Result;
use crate::inference::matrix::Direction::{self, Backward, Forward};
use crate::inference::relative::{is_complete, relative_densities, steps_at_once};
use crate::inference::semiring::{Entry, Form};
use crate::inference::splitting::{FLOOR, LEAST_OVERLAP, RAISED_FLOOR};
use crate::inference::{DensityRows, Recursion};
use crate::shortcuts::Shortcut;
use crate::simd::*;

pub struct Block<'a> {
    pub(super) space: &'a StateSpace<'a>,
    data: &'a Data<'a>,
    /// Lane after lane holds the block's rows.
    pub frame: Frame,
    pub(super) len: usize,
    /// Whether each direction enters the block at an edge.
    pub(super) at_edge: [bool; 2],
    pub(super) num_observations: usize,
    /// For each step of the frame, the log of what its densities are relative to.
    pub(super) shifts: Scratch<Lanes>,
    densities: Scratch<Lanes>,
    pub(super) sweeps: [Sweep<'a>; 2],
    predictor: Sweep<'a>,
    /// For each window, what makes the products of its forward and backward rows sum to 1.
    pub(super) scales: Vec<Entry>,
    /// A row of slots for each row.
    pub(super) smoothed: Scratch<Lanes>,
    pub(super) smoothed_steps: OnceCell<Scratch<Lanes>>,
}

impl<'a> Block<'a> {
    /// With room for `len` rows, which must be a multiple of `LANES`.
    pub(super) fn new(
        space: &'a StateSpace<'a>,
        data: &'a Data<'a>,
        recursion: Recursion,
        len: usize,
    ) -> Self {
        let (width, smooths) = (space.slots.len(), matches!(recursion, Recursion::Smooth));
        let keeps =
            [!matches!(recursion, Recursion::Likelihood), smooths || recursion.is_viterbi()];
        let sweep =
            |direction| Sweep::new(space, direction, len * usize::from(keeps[direction as usize]));
        Self {
            space,
            data,
            frame: Frame::default(),
            len: 0,
            at_edge: [false; 2],
            num_observations: 0,
            shifts: scratch(len / LANES + STEP_TILE),
            densities: scratch(len * width),
            sweeps: Direction::BOTH.map(sweep),
            predictor: Sweep::new(space, Backward, 0),
            scales: Vec::new(),
            smoothed: scratch(if smooths { len * width } else { 0 }),
            smoothed_steps: OnceCell::new(),
        }
    }

    /// Reads these steps of a sequence, and finds their densities.
    pub(super) fn load(&mut self, sequence: usize, steps: Range<usize>) -> Result<()> {
        let (StateSpace { chain, slots, layout, .. }, data) = (self.space, self.data);
        let (mut segments, mut count) = ([Segment::default(); LANES], 0);
        for own in chunks(steps.len(), steps.len().div_ceil(LANES)) {
            segments[count] =
                Segment::new(data, sequence, steps.start + own.start..steps.start + own.end);
            count += 1;
        }
        self.frame.load(data, &segments[..count], chain.num_lags(), chain.supports())?;
        self.at_edge = [self.frame.starting != 0, steps.end == data.rows_of(sequence).len()];
        (self.len, self.num_observations) = (steps.len(), 0);
        self.smoothed_steps.take();

        let (rows, shifts) = (&mut *self.densities, &mut *self.shifts);
        if slots.is_plain
            && is_complete(data, &self.frame, 0)
            && chain.density_rows(
                &self.frame,
                layout.form,
                DensityRows { rows, width: slots.len(), shifts },
            )
        {
            Shortcut::RelativeDensities.note();
            self.num_observations = steps.len();
            return Ok(());
        }

        let mut columns = scratch::<Lanes>((slots.num_emitting + 1) * STRIDE);
        let (emitting, spare) = columns.split_at_mut(slots.num_emitting * STRIDE);
        spare.fill(Lanes([layout.form.relative(0.0); LANES]));
        let num_emitting = emitting.len();
        for steps in chunks(self.frame.len, steps_at_once(slots.num_emitting)) {
            let (out, shifts) = (&mut columns[..num_emitting], &mut self.shifts[steps.start..]);
            self.num_observations += relative_densities(
                *chain,
                data,
                &self.frame,
                layout.form,
                steps.clone(),
                out,
                shifts,
            )?;
            slots.to_rows(&columns, steps, self.frame.len, &mut self.densities);
        }
        Ok(())
    }

    /// The message with which a direction enters the sequence, in the block where it does.
    pub(super) fn first_message(&self, direction: Direction) -> Result<Vec<Lanes>> {
        let StateSpace { chain, layout, ones, .. } = self.space;
        if direction == Backward {
            return Ok(ones.clone());
        }
        if let Some(starts) = self.data.starts {
            return Ok(layout.row_of(|state| starts.get(self.frame.segments[0].sequence, state)));
        }
        let mut logs = scratch::<Lanes>(layout.num_states);
        chain.log_start(&self.frame, &mut logs)?;
        Ok(layout.row_of(|state| logs[state].0[0]))
    }

    /// The log of what all the block's densities are relative to.
    pub(super) fn total_shift(&self) -> f64 {
        let steps = self.shifts.iter().zip(&self.frame.live[..self.frame.len]);
        vectorized!(|s| {
            let mut sum = splat(s, 0.0);
            for (shift, &live) in steps {
                sum += only(mask(s, live), shift.load(s));
            }
            sum.reduce_sum()
        })
    }

    /// Each window's index and rows, in the order in which a direction takes them.
    pub(super) fn windows(
        &self,
        direction: Direction,
    ) -> impl Iterator<Item = (usize, Range<usize>)> + use<> {
        let (len, count) = (self.len, self.len.div_ceil(WINDOW));
        (0..count).map(move |index| {
            let window = if direction == Forward { index } else { count - 1 - index };
            (window, window * WINDOW..len.min((window + 1) * WINDOW))
        })
    }

    /// Carries `message` through the block, and returns the log of what rescaling took.
    pub(super) fn sweep(&mut self, direction: Direction, message: &mut [Lanes], keep: bool) -> f64 {
        self.sweeps[direction as usize].keep_rows(keep);
        let (width, mut at_edge) = (self.space.slots.len(), self.at_edge[direction as usize]);
        let mut log_scale = 0.0;
        for (window, rows) in self.windows(direction) {
            let sweep = &mut self.sweeps[direction as usize];
            log_scale += sweep.enter(window, message);
            let densities = &self.densities[rows.start * width..rows.end * width];
            sweep.advance(window, std::mem::take(&mut at_edge), densities, None);
            message.copy_from_slice(sweep.row(window, rows.len()));
        }
        log_scale
    }

    /// Lets `work` sweep with the raised floor.
    pub(super) fn with_raised_floor<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let set = |block: &mut Self, floor| {
            block.sweeps.iter_mut().chain([&mut block.predictor]).for_each(|own| own.floor = floor)
        };
        set(self, RAISED_FLOOR);
        let result = work(self);
        set(self, FLOOR);
        result
    }

    /// For each state of the last row, the weight of all later rows, from the backward message.
    pub(super) fn future(&mut self, message: &[Lanes]) -> &[Lanes] {
        self.predictor.predict(message, self.at_edge[Backward as usize])
    }

    /// Follows the forward sweep: sweeps backward, and finds the smoothed probabilities.
    ///
    /// Returns false as soon as the floor under `Scaled` weights might show in them.
    pub(super) fn smooth(&mut self, message: &mut [Lanes]) -> bool {
        let (layout, width) = (&self.space.layout, self.space.slots.len());
        let mut at_edge = self.at_edge[Backward as usize];
        self.sweeps[Backward as usize].keep_rows(true);
        self.scales.resize(self.len.div_ceil(WINDOW), Entry::default());
        for (window, rows) in self.windows(Backward) {
            let [forward, backward] = &mut self.sweeps;
            backward.enter(window, message);
            let future = self.predictor.predict(backward.row(window, 0), at_edge);
            let overlap = layout.dot(forward.row(window, rows.len()), future);
            if layout.form == Form::Scaled && overlap[0] < LEAST_OVERLAP {
                return false;
            }
            let (scale, cells) =
                (layout.form.inverse(overlap), rows.start * width..rows.end * width);
            let out = &mut self.smoothed[cells.clone()];
            let smoothing = Smoothing { forward: forward.window(window), scale, out };
            backward.advance(
                window,
                std::mem::take(&mut at_edge),
                &self.densities[cells],
                Some(smoothing),
            );
            message.copy_from_slice(backward.row(window, rows.len()));
            self.scales[window] = scale;
        }
        self.smoothed[self.len * width..self.frame.len * LANES * width].fill(Lanes::ZERO);
        true
    }

    /// A direction's weights at one of the block's rows, that row's densities included.
    #[inline(always)]
    pub(super) fn weights(&self, direction: Direction, row: usize) -> &[Lanes] {
        let window = row / WINDOW;
        let steps = match direction {
            Forward => row % WINDOW + 1,
            Backward => self.len.min((window + 1) * WINDOW) - row,
        };
        self.sweeps[direction as usize].row(window, steps)
    }

    /// The forward weights of the row before, on the scale of this one's.
    #[inline(always)]
    pub(super) fn weights_before(&self, row: usize) -> &[Lanes] {
        self.sweeps[Forward as usize].row(row / WINDOW, row % WINDOW)
    }

    /// The block's first row, counted through all sequences.
    pub(super) fn first_row(&self) -> usize {
        self.frame.segments[0].row
    }
}
