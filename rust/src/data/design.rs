//! Which columns a part reads, and so which rows it scores. Lags are windows onto `obs`, never a copy.

use std::ops::Range;

use super::{Frame, Source};
use crate::simd::{Scratch, scratch};

#[derive(Clone, Debug, Default, Hash)]
pub struct Design {
    /// The columns of `obs` that it explains, or takes lags of.
    pub outputs: Range<usize>,
    pub num_lags: usize,
    pub controls: Vec<usize>,
    /// Whether the controls of each lag follow the present ones, from the latest back.
    pub lags_controls: bool,
}

/// What one step's distributions depend on, besides the state.
#[derive(Clone, Copy, Default)]
pub struct Inputs<'a> {
    /// Whole rows of `width` outputs, ending with the latest.
    pub lags: &'a [f64],
    pub width: usize,
    pub controls: &'a [f64],
    /// The controls of the lags, from the latest row back. Those it lacks equal the present ones.
    pub past_controls: &'a [f64],
    /// The step's row of `Source::Transitions`.
    pub transitions: &'a [f64],
}

impl Design {
    pub fn num_lagged(&self) -> usize {
        self.outputs.len() * self.num_lags
    }

    fn num_control_lags(&self) -> usize {
        if self.lags_controls { self.num_lags } else { 0 }
    }

    /// Without the intercept.
    pub fn num_regressors(&self) -> usize {
        self.num_lagged() + self.controls.len() * (1 + self.num_control_lags())
    }

    /// Where the regressors, then the outputs, lie in the frame from `step` on.
    pub fn offsets(&self, frame: &Frame, step: usize) -> Scratch<usize> {
        let mut offsets = scratch(self.num_regressors() + self.outputs.len());
        let mut slots = offsets.iter_mut();
        let mut push = |offset| *slots.next().expect("one slot for each column") = offset;
        for back in (1..=self.num_lags).rev() {
            self.outputs.clone().for_each(|c| push(frame.offset(Source::Obs, c) + step - back));
        }
        for back in 0..=self.num_control_lags() {
            self.controls
                .iter()
                .for_each(|&c| push(frame.offset(Source::Controls, c) + step - back));
        }
        self.outputs.clone().for_each(|c| push(frame.offset(Source::Obs, c) + step));
        offsets
    }

    /// The lanes of each step that are scored: those with every regressor and some output.
    ///
    /// This is the one rule, for built-in emissions and Python ones alike. Outputs that are not
    /// numbers are left out of the design, and are never missing. A part whose gaps are patched
    /// scores only its whole rows here.
    pub fn scored(&self, frame: &Frame, steps: Range<usize>, out: &mut [u8]) {
        out.copy_from_slice(&frame.live[steps.clone()]);
        for (lane, opening) in frame.openings.iter().enumerate() {
            let early = out.iter_mut().take(opening.saturating_sub(steps.start));
            early.for_each(|lanes| *lanes &= !(1 << lane));
        }
        if !frame.has_gaps.contains(&true)
            && steps.start >= frame.complete_from
            && !self.lags_controls
        {
            return;
        }
        let offsets = self.offsets(frame, steps.start);
        let (regressors, outputs) = offsets.split_at(self.num_regressors());
        let mut absent = scratch::<u8>(out.len());
        absent.fill(if outputs.is_empty() { 0 } else { u8::MAX });
        for &offset in outputs {
            absent.iter_mut().zip(&frame.missing[offset..]).for_each(|(all, one)| *all &= one);
        }
        let older = (self.num_lags + 1..=frame.required_lags)
            .flat_map(|back| outputs.iter().map(move |at| at - back));
        let needed = if frame.patched.contains(&self.outputs) { &offsets[..] } else { regressors };
        for missing in
            needed.iter().copied().chain(older).map(|at| &frame.missing[at..]).chain([&*absent])
        {
            out.iter_mut().zip(missing).for_each(|(lanes, missing)| *lanes &= !missing);
        }
    }

    /// Where regressor `index < num_lagged()` lies among `len` values of lags, in rows of `width`.
    pub fn lag_position(&self, index: usize, len: usize, width: usize) -> usize {
        let (lag, output) = (index / self.outputs.len(), index % self.outputs.len());
        len - (self.num_lags - lag) * width + self.outputs.start + output
    }

    /// The sum of each regressor of one step times its weight.
    #[inline(always)]
    pub fn weigh(&self, weights: &[f64], inputs: &Inputs) -> f64 {
        let (mut sum, mut rest) = (0.0, weights);
        for back in (1..self.num_lags + 1).rev() {
            let lags =
                &inputs.lags[inputs.lags.len() - back * inputs.width..][self.outputs.clone()];
            sum += crate::linalg::dot(rest, lags);
            rest = &rest[lags.len()..];
        }
        for (weight, &column) in rest.iter().zip(&self.controls) {
            sum += weight * inputs.controls[column];
        }
        for back in 0..self.num_control_lags() {
            let width = inputs.controls.len();
            let row = inputs
                .past_controls
                .get(back * width..(back + 1) * width)
                .unwrap_or(inputs.controls);
            rest = &rest[self.controls.len()..];
            sum += rest.iter().zip(&self.controls).map(|(weight, &c)| weight * row[c]).sum::<f64>();
        }
        sum
    }
}
