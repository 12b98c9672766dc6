//! The initial law and the transitions together, since a stationary start ties them.

use std::ops::Range;
use std::sync::Arc;

use super::logit;
use super::simplex::{Simplex, weighted_log_sum};
use super::stationary::{start_as_counts, stationary_distribution};
use crate::data::{Frame, Source};
use crate::error::Result;
use crate::inference::{Matrix, Posterior};
use crate::linalg::add_to;
use crate::regression::{Parameter, Softmax, Sums, Values};
use crate::simd::*;

#[derive(Clone)]
pub enum Start {
    Free(Arc<Simplex>),
    Stationary,
}

#[derive(Clone)]
pub enum Transitions {
    Constant(Arc<Matrix>, Arc<Simplex>),
    Logit(Softmax),
    /// The data holds a matrix for each step.
    Given,
}

#[derive(Clone)]
pub struct StateChain {
    pub start: Start,
    /// The law of step 0. A stationary start under logit transitions ignores it.
    pub init: Vec<f64>,
    pub transitions: Transitions,
    log_init: Vec<f64>,
}

impl StateChain {
    pub fn new(start: Start, mut init: Vec<f64>, transitions: Transitions) -> Result<Self> {
        if let (Start::Stationary, Transitions::Constant(matrix, _)) = (&start, &transitions) {
            init = stationary_distribution(matrix.to_dense().view())?;
        }
        Ok(Self { log_init: init.iter().map(|p| p.ln()).collect(), start, init, transitions })
    }

    pub fn matrix(&self) -> Option<&Matrix> {
        if let Transitions::Constant(matrix, _) = &self.transitions { Some(matrix) } else { None }
    }

    pub fn logit(&self) -> Option<&Softmax> {
        if let Transitions::Logit(logit) = &self.transitions { Some(logit) } else { None }
    }

    pub fn is_stationary(&self) -> bool {
        matches!(self.start, Start::Stationary)
    }

    pub fn log_start(&self, frame: &Frame, out: &mut [Lanes]) -> Result<()> {
        out.iter_mut().zip(&self.log_init).for_each(|(out, &log)| *out = Lanes([log; LANES]));
        if let Some(logit) = self.logit().filter(|_| self.is_stationary()) {
            for first in logit::first_moves(logit, frame)? {
                out.iter_mut()
                    .zip(&first.stationary)
                    .for_each(|(out, p)| out.0[first.lane] = p.ln());
            }
        }
        Ok(())
    }

    pub fn log_transitions(
        &self,
        frame: &Frame,
        origin: usize,
        steps: Range<usize>,
        out: &mut [Lanes],
    ) -> Result<()> {
        if let Some(logit) = self.logit() {
            return logit::log_transitions(logit, frame, origin, steps, out);
        }
        let size = self.init.len();
        vectorized!(|s| {
            for (j, out) in out.chunks_mut(STRIDE).enumerate().take(size) {
                let given = frame.column(Source::Transitions, origin * size + j, steps.clone());
                for ((out, probability), &live) in
                    out.iter_mut().zip(given).zip(&frame.live[steps.clone()])
                {
                    out.store(only(mask(s, live), math::ln(probability.load(s))));
                }
            }
        });
        Ok(())
    }

    /// The states of each transition count.
    pub fn count_positions(&self) -> Box<dyn Iterator<Item = (usize, usize)> + '_> {
        let size = self.init.len();
        match self.matrix() {
            Some(matrix) => Box::new(matrix.pattern.positions()),
            None => Box::new((0..size * size).map(move |entry| (entry / size, entry % size))),
        }
    }

    /// The totals are the transition counts. `to_fit` adds what only an M-step needs.
    pub fn zero(&self, to_fit: bool) -> Sums {
        let num_counts = self.matrix().map_or(self.init.len().pow(2), |matrix| matrix.values.len());
        self.logit()
            .filter(|_| to_fit)
            .map_or_else(|| Sums::new(Vec::new(), num_counts, 0), |logit| logit.zero(num_counts))
    }

    pub fn collect(&self, posterior: &Posterior, to_fit: bool, sums: &mut Sums) -> Result<()> {
        match self.logit().filter(|_| to_fit) {
            Some(logit) => logit::collect(logit, posterior, self.is_stationary(), sums)?,
            None => posterior.add_transition_counts(&mut sums.totals),
        }
        Ok(())
    }

    pub fn maximize(&self, starts: &[f64], sums: &Sums) -> Result<Self> {
        let init = match &self.start {
            Start::Free(rule) => rule.normalize(&self.init, rule.with_prior(starts)),
            Start::Stationary => self.init.clone(),
        };
        let transitions = match &self.transitions {
            Transitions::Constant(matrix, rule) if self.is_stationary() => {
                return Ok(self.improve_stationary(
                    matrix,
                    rule,
                    starts,
                    &rule.with_prior(&sums.totals),
                ));
            }
            Transitions::Constant(matrix, rule) => {
                constant(matrix, rule, rule.with_prior(&sums.totals))
            }
            Transitions::Logit(logit) => Transitions::Logit(logit.improve(sums)),
            Transitions::Given => Transitions::Given,
        };
        Self::new(self.start.clone(), init, transitions)
    }

    /// The counts that stand for the moves and, if it is stationary, for the start.
    fn effective_counts(&self, matrix: &Matrix, starts: &[f64], counts: &[f64]) -> Vec<f64> {
        let mut counts = counts.to_vec();
        if self.is_stationary() {
            let extra = start_as_counts(matrix.to_dense().view(), &self.init, starts);
            add_to(
                &mut counts,
                &matrix.pattern.positions().map(|at| extra[at]).collect::<Vec<_>>(),
            );
        }
        counts
    }

    /// Raises `sum(counts * ln(matrix)) + sum(starts * ln(stationary law))`.
    ///
    /// One step of a fixed-point iteration is enough: EM repeats it, and rests only at the optimum.
    fn improve_stationary(
        &self,
        matrix: &Matrix,
        rule: &Arc<Simplex>,
        starts: &[f64],
        counts: &[f64],
    ) -> Self {
        let objective = |chain: &Self| {
            let values = &chain.matrix().expect("constant transitions").values;
            weighted_log_sum(counts, values) + weighted_log_sum(starts, &chain.init)
        };
        let before = objective(self);
        let mut target =
            rule.normalize(&matrix.values, self.effective_counts(matrix, starts, counts));
        for _ in 0..12 {
            let candidate =
                Self::new(Start::Stationary, Vec::new(), constant(matrix, rule, target.clone()));
            if let Some(better) =
                candidate.ok().filter(|c| objective(c) >= before - 1e-14 * before.abs())
            {
                return better;
            }
            target
                .iter_mut()
                .zip(&matrix.values)
                .for_each(|(target, value)| *target = (*target + value) / 2.0);
        }
        self.clone()
    }

    pub fn log_prior(&self) -> f64 {
        let start =
            if let Start::Free(rule) = &self.start { rule.log_prior(&self.init) } else { 0.0 };
        start
            + match &self.transitions {
                Transitions::Constant(matrix, rule) => rule.log_prior(&matrix.values),
                Transitions::Logit(logit) => logit.coefficients.log_prior(),
                Transitions::Given => 0.0,
            }
    }

    /// Always two: the start's and the transitions'.
    pub fn parameters(&self) -> [Parameter; 2] {
        let init = if self.is_stationary() { &[][..] } else { &self.init };
        let transitions = match &self.transitions {
            Transitions::Constant(matrix, _) => Parameter::new("trans", &matrix.values, true),
            Transitions::Logit(logit) => logit.coefficients.parameter(),
            Transitions::Given => Parameter::new("trans", &[], true),
        };
        [Parameter::new("init", init, true), transitions]
    }

    pub fn with_parameters(&self, values: &mut Values) -> Option<Self> {
        let (init, moves) = (values.next()?, values.next()?);
        let init = match &self.start {
            Start::Free(rule) => rule.normalize(&self.init, init),
            Start::Stationary => self.init.clone(),
        };
        let transitions = match &self.transitions {
            Transitions::Constant(matrix, rule) => constant(matrix, rule, moves),
            Transitions::Logit(logit) => {
                Transitions::Logit(Softmax { coefficients: logit.coefficients.with_values(moves) })
            }
            Transitions::Given => Transitions::Given,
        };
        Self::new(self.start.clone(), init, transitions).ok()
    }

    pub fn gradient(&self, starts: &[f64], sums: &Sums) -> [Vec<f64>; 2] {
        let init = if let Start::Free(rule) = &self.start {
            rule.gradient(&self.init, starts)
        } else {
            Vec::new()
        };
        let transitions = match &self.transitions {
            Transitions::Constant(matrix, rule) => {
                rule.gradient(&matrix.values, &self.effective_counts(matrix, starts, &sums.totals))
            }
            Transitions::Logit(logit) => logit.gradient(sums),
            Transitions::Given => Vec::new(),
        };
        [init, transitions]
    }
}

fn constant(like: &Matrix, rule: &Arc<Simplex>, weights: Vec<f64>) -> Transitions {
    let matrix = Matrix::new(like.pattern.clone(), rule.normalize(&like.values, weights));
    Transitions::Constant(Arc::new(matrix), rule.clone())
}
