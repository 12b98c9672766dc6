//! Transitions that are a softmax regression on controls and lagged outputs.

use std::ops::Range;

use ndarray::Array2;

use super::stationary::{start_as_counts, stationary_distribution};
use crate::data::{Frame, Source};
use crate::error::{Error, Result};
use crate::inference::Posterior;
use crate::regression::{Softmax, Sums};
use crate::simd::*;

pub fn log_transitions(
    logit: &Softmax,
    frame: &Frame,
    origin: usize,
    steps: Range<usize>,
    out: &mut [Lanes],
) -> Result<()> {
    let design = &logit.coefficients.design;
    if origin == 0 && frame.has_gaps[Source::Controls as usize] {
        for (&column, t) in design.controls.iter().flat_map(|c| steps.clone().map(move |t| (c, t)))
        {
            let unmoved = if t == 0 { frame.starting } else { 0 };
            if let Some(lane) =
                lanes_of(frame.missing[frame.offset(Source::Controls, column) + t] & !unmoved)
                    .next()
            {
                let (row, expected) = (
                    frame.segments[lane].row + t,
                    "a number, since the transitions read it".into(),
                );
                return Err(Error::Value {
                    argument: "controls",
                    row,
                    column,
                    value: f64::NAN,
                    expected,
                });
            }
        }
    }
    let offsets = design.offsets(frame, steps.start);
    let x = Columns { values: &frame.values, offsets: &offsets[..design.num_regressors()] };
    logit.evaluate(origin, x, steps.len(), true, out);
    Ok(())
}

/// The matrix of a sequence's first row or, if that lacks a control, of its second.
pub struct FirstMove {
    pub lane: usize,
    step: usize,
    matrix: Array2<f64>,
    pub stationary: Vec<f64>,
}

pub fn first_moves(logit: &Softmax, frame: &Frame) -> Result<Vec<FirstMove>> {
    let size = logit.coefficients.num_states();
    let mut logs = scratch::<Lanes>(size * STRIDE);
    let blank = |lane: usize| {
        let lacks = |&column: &usize| {
            frame.missing[frame.offset(Source::Controls, column)] >> lane & 1 == 1
        };
        let step = usize::from(
            frame.segments[lane].len > 1 && logit.coefficients.design.controls.iter().any(lacks),
        );
        FirstMove { lane, step, matrix: Array2::zeros((size, size)), stationary: Vec::new() }
    };
    let mut moves: Vec<FirstMove> = lanes_of(frame.starting).map(blank).collect();
    for origin in 0..if moves.is_empty() { 0 } else { size } {
        log_transitions(logit, frame, origin, 0..frame.len.min(2), &mut logs)?;
        for FirstMove { lane, step, matrix, .. } in &mut moves {
            // Keeps a move that has underflowed from splitting the chain in two.
            let probability = |log: f64| if log.is_finite() { log.max(-600.0).exp() } else { 0.0 };
            (0..size)
                .for_each(|j| matrix[[origin, j]] = probability(logs[j * STRIDE + *step].0[*lane]));
        }
    }
    for first in &mut moves {
        first.stationary = stationary_distribution(first.matrix.view())?;
    }
    Ok(moves)
}

pub fn collect(
    logit: &Softmax,
    posterior: &Posterior,
    stationary_start: bool,
    sums: &mut Sums,
) -> Result<()> {
    let (frame, size, design) =
        (posterior.frame(), logit.coefficients.num_states(), &logit.coefficients.design);
    let mut moved = frame.live[..frame.len].to_vec();
    moved[0] &= if stationary_start { ALL_LANES } else { !frame.starting };
    sums.cover(design, frame, &moved);
    let mut counts = scratch::<Lanes>(size * size * STRIDE);
    for steps in chunks(frame.len, CHUNK) {
        let len = steps.len().next_multiple_of(STEP_TILE);
        counts.chunks_mut(STRIDE).for_each(|column| column[..len].fill(Lanes::ZERO));
        posterior.add_pairs(steps.clone(), &mut counts);
        vectorized!(|s| {
            for (total, column) in sums.totals.iter_mut().zip(counts.chunks(STRIDE)) {
                let mut sum = splat(s, 0.0);
                for count in &column[..len] {
                    sum += count.load(s);
                }
                *total += sum.reduce_sum();
            }
        });
        if stationary_start && steps.start == 0 {
            for first in first_moves(logit, frame)? {
                let starts: Vec<f64> = posterior.first_smoothed(first.lane).collect();
                let extra = start_as_counts(first.matrix.view(), &first.stationary, &starts);
                counts
                    .chunks_mut(STRIDE)
                    .zip(&extra)
                    .for_each(|(column, n)| column[first.step].0[first.lane] += n);
            }
        }
        let offsets = design.offsets(frame, steps.start);
        let x = Columns { values: &frame.values, offsets: &offsets[..design.num_regressors()] };
        for (origin, counts) in counts.chunks(size * STRIDE).enumerate() {
            logit.collect(origin, x, counts, len, sums);
        }
    }
    Ok(())
}
