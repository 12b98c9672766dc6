//! A start from the stationary distribution of the transitions, or of the first row's if they vary.

use std::sync::Arc;

use ndarray::Array2;

use super::stationary::{require_size, start_as_counts, stationary_distribution};
use super::{Initial, InitialKind, Transitions, Varying};
use crate::data::{Frame, Inputs, Source};
use crate::error::Result;
use crate::inference::{Matrix, Posterior};
use crate::linalg::add_to;
use crate::parameters::Definition;
use crate::regression::Sums;
use crate::simd::*;

/// A transition that has underflowed keeps this log, so that it does not split the chain in two.
const LEAST_LOG: f64 = -600.0;

pub const STATIONARY: InitialKind = InitialKind { name: "stationary", parameters: &[], build };

pub struct Stationary {
    transitions: Arc<dyn Transitions>,
    /// Empty if the transitions vary.
    pub probabilities: Vec<f64>,
    logs: Vec<f64>,
}

fn build(_: &Definition, transitions: &Arc<dyn Transitions>) -> Result<Arc<dyn Initial>> {
    require_size(transitions.num_states())?;
    let solve = |matrix: &Matrix| stationary_distribution(matrix.to_dense());
    let probabilities = transitions.matrix().map(solve).transpose()?.unwrap_or_default();
    let logs = probabilities.iter().map(|p| p.ln()).collect();
    Ok(Arc::new(Stationary { transitions: transitions.clone(), probabilities, logs }))
}

/// The step whose transitions a lane starts from: the first or, if that lacks a control, the second.
fn first_step(varying: &dyn Varying, frame: &Frame, lane: usize) -> usize {
    let lacks =
        |&column: &usize| frame.missing[frame.offset(Source::Controls, column)] >> lane & 1 == 1;
    usize::from(frame.segments[lane].len > 1 && varying.design().controls.iter().any(lacks))
}

/// For each lane that begins a sequence, the matrix that it starts from.
fn first_matrices(varying: &dyn Varying, frame: &Frame) -> Vec<(usize, Array2<f64>)> {
    let size = varying.num_states();
    let mut matrices: Vec<_> =
        lanes_of(frame.starting).map(|lane| (lane, Array2::zeros([size; 2]))).collect();
    let mut logs = scratch::<Lanes>(size * STRIDE);
    for origin in 0..if matrices.is_empty() { 0 } else { size } {
        varying.log_probabilities(frame, origin, 0..frame.len.min(2), &mut logs);
        for (lane, matrix) in &mut matrices {
            let step = first_step(varying, frame, *lane);
            for (entry, logs) in matrix.row_mut(origin).iter_mut().zip(logs.chunks(STRIDE)) {
                let log = logs[step].0[*lane];
                *entry = if log.is_finite() { log.max(LEAST_LOG).exp() } else { 0.0 };
            }
        }
    }
    matrices
}

impl Stationary {
    /// Adds to the counts of a constant matrix those that pull on it as the starts do.
    pub fn add_counts(&self, matrix: &Matrix, starts: &[f64], counts: &mut [f64]) {
        let extra = start_as_counts(matrix.to_dense().view(), &self.probabilities, starts);
        add_to(counts, &matrix.pattern.positions().map(|at| extra[at]).collect::<Vec<_>>());
    }

    /// Likewise for transitions that vary, to the columns of pairs of a frame's first steps.
    pub fn add_pairs(
        varying: &dyn Varying,
        posterior: &Posterior,
        pairs: &mut [Lanes],
    ) -> Result<()> {
        for (lane, matrix) in first_matrices(varying, posterior.frame()) {
            let starts: Vec<f64> = posterior.first_smoothed(lane).collect();
            let extra =
                start_as_counts(matrix.view(), &stationary_distribution(matrix.clone())?, &starts);
            let step = first_step(varying, posterior.frame(), lane);
            pairs.chunks_mut(STRIDE).zip(&extra).for_each(|(column, n)| column[step].0[lane] += n);
        }
        Ok(())
    }
}

impl Initial for Stationary {
    fn log_probabilities(&self, frame: &Frame, out: &mut [Lanes]) -> Result<()> {
        let Some(varying) = self.transitions.varying() else {
            out.iter_mut().zip(&self.logs).for_each(|(out, &log)| *out = Lanes([log; LANES]));
            return Ok(());
        };
        out.fill(Lanes::ZERO);
        for (lane, matrix) in first_matrices(varying, frame) {
            out.iter_mut()
                .zip(stationary_distribution(matrix)?)
                .for_each(|(out, p)| out.0[lane] = p.ln());
        }
        Ok(())
    }

    fn probabilities(&self, inputs: &Inputs) -> Result<Vec<f64>> {
        let Some(varying) = self.transitions.varying() else {
            return Ok(self.probabilities.clone());
        };
        let mut matrix = Array2::zeros([varying.num_states(); 2]);
        for (origin, mut row) in matrix.rows_mut().into_iter().enumerate() {
            varying.row(origin, inputs, row.as_slice_mut().expect("rows lie together"));
        }
        stationary_distribution(matrix)
    }

    fn maximize(&self, _starts: &[f64], _sums: &Sums, _next: &mut Definition) -> Result<()> {
        Ok(())
    }

    fn gradient(&self, _starts: &[f64], _sums: &Sums, _out: &mut Definition) -> Result<()> {
        Ok(())
    }

    fn as_stationary(&self) -> Option<&Stationary> {
        Some(self)
    }
}
