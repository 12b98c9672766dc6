//! The initial distribution and the transitions together, and the chain that the recursions run.
//!
//! That chain has the model's states, or one for each age of a visit, or one for each run of recent
//! states. Only this file and `sums` know both kinds of state.

use std::ops::Range;
use std::sync::Arc;

use super::expansion::Expansion;
use super::interface::require_controls;
use super::semi_markov::{Ages, Horizon};
use super::{INITIAL_KINDS, Initial, InitialKind, KINDS, Kind, Runs, Transitions};
use crate::data::{Data, Frame, Inputs, Source};
use crate::error::{Error, Result};
use crate::inference::{Matrix, StateMap};
use crate::parameters::Definition;
use crate::simd::*;

#[derive(Clone)]
pub struct MarkovChain {
    pub initial: Arc<dyn Initial>,
    pub transitions: Arc<dyn Transitions>,
    pub runs: Option<Runs>,
    ages: Option<Arc<Ages>>,
    pub(super) expansion: Option<Arc<Expansion>>,
    /// Whether results speak of the chain's own states.
    is_unmapped: bool,
    /// Whether the runs that begin a sequence reach back into a stationary past.
    pub(super) has_past: bool,
}

impl MarkovChain {
    /// `runs` are those of the emissions.
    pub fn new(
        init: &Definition,
        trans: &Definition,
        num_model_states: usize,
        runs: Option<Runs>,
    ) -> Result<Self> {
        let transitions = (Kind::find(KINDS, trans.kind)?.build)(trans, num_model_states)?;
        let initial = (InitialKind::find(INITIAL_KINDS, init.kind)?.build)(init, &transitions)?;
        if runs.is_some() && transitions.as_semi_markov().is_some() {
            return Err(Error::Invalid(
                "durations cannot go with the mean-adjusted form; use lag_form=\"intercept\", or \
                 GaussianEmissions with lag_weights"
                    .into(),
            ));
        }
        let expansion =
            runs.map(|runs| runs.expand(&*transitions, None)).transpose()?.map(Arc::new);
        let new = Self {
            initial,
            transitions,
            runs,
            ages: None,
            expansion,
            is_unmapped: false,
            has_past: false,
        };
        Ok(new.with_horizon(Horizon::USUAL)?.unwrap_or(new))
    }

    /// The chain with the ages of this horizon, unless that is this one.
    pub fn with_horizon(&self, horizon: Horizon) -> Result<Option<Self>> {
        let is_served = |part| self.ages().is_some_and(|ages| ages.serve(part, horizon));
        let Some(part) = self.transitions.as_semi_markov().filter(|&part| !is_served(part)) else {
            return Ok(None);
        };
        let ages = Ages::new(part, self.initial.as_stationary().is_some(), horizon)?;
        let expansion = Some(Arc::new(ages.expand(part)?));
        Ok(Some(Self { ages: Some(Arc::new(ages)), expansion, ..self.clone() }))
    }

    /// The chain for sequences with a history, if the states of those rows are uncertain.
    pub fn with_past(&self) -> Result<Option<Self>> {
        let stationary = self.initial.as_stationary().filter(|_| self.matrix().is_some());
        let Some((runs, stationary)) = self.runs.zip(stationary) else { return Ok(None) };
        let expansion = runs.expand(&*self.transitions, Some(&stationary.probabilities))?;
        Ok(Some(Self { expansion: Some(Arc::new(expansion)), has_past: true, ..self.clone() }))
    }

    pub fn ages(&self) -> Option<&Ages> {
        self.ages.as_deref()
    }

    /// The same chain, with results for each of the states that emit.
    pub fn by_emitting_state(&self) -> Self {
        Self { is_unmapped: self.runs.is_some(), ..self.clone() }
    }

    pub fn num_states(&self) -> usize {
        self.expansion.as_ref().map_or(self.transitions.num_states(), |own| own.shares.len())
    }

    pub fn matrix(&self) -> Option<&Matrix> {
        self.expansion.as_ref().map_or(self.transitions.matrix(), |own| own.matrix.as_ref())
    }

    pub fn state_map(&self) -> Option<&StateMap> {
        self.expansion.as_ref().filter(|_| !self.is_unmapped).map(|own| &own.map)
    }

    /// The state of the results that a chain state stands for.
    #[inline]
    pub fn model_state(&self, state: usize) -> usize {
        self.state_map().map_or(state, |map| map.of(state))
    }

    /// The state that the emissions know a chain state as.
    #[inline]
    pub fn emitting_state(&self, state: usize) -> usize {
        if self.runs.is_some() { state } else { self.model_state(state) }
    }

    /// For each model state, the chain state in which a visit with no past begins.
    pub fn entry_states(&self) -> Vec<usize> {
        let mut entries =
            vec![0; self.state_map().map_or(self.num_states(), StateMap::num_model_states)];
        (0..self.num_states()).rev().for_each(|state| entries[self.model_state(state)] = state);
        entries
    }

    /// The distribution of the chain states, given a sequence's first row.
    pub fn start(&self, inputs: &Inputs) -> Result<Vec<f64>> {
        let start = self.initial.probabilities(inputs)?;
        let Some(own) = &self.expansion else { return Ok(start) };
        Ok(own.shares.iter().enumerate().map(|(at, share)| share * start[own.map.of(at)]).collect())
    }

    /// Likewise in logs, for all lanes.
    pub fn log_start(&self, frame: &Frame, out: &mut [Lanes]) -> Result<()> {
        let Some(own) = &self.expansion else { return self.initial.log_probabilities(frame, out) };
        let mut logs = scratch::<Lanes>(own.map.num_model_states());
        self.initial.log_probabilities(frame, &mut logs)?;
        for (state, (out, share)) in out.iter_mut().zip(&own.shares).enumerate() {
            let log_share = share.ln();
            out.0 = logs[own.map.of(state)].0.map(|log| log + log_share);
        }
        Ok(())
    }

    /// For transitions that vary, between chain states.
    pub fn log_transitions(
        &self,
        frame: &Frame,
        origin: usize,
        steps: Range<usize>,
        out: &mut [Lanes],
    ) -> Result<()> {
        let Some(runs) = self.runs else {
            return self.log_model_transitions(frame, origin, steps, out);
        };
        let (mut logs, len) = (scratch::<Lanes>(runs.num_states * STRIDE), steps.len());
        self.log_model_transitions(frame, origin % runs.num_states, steps, &mut logs)?;
        out.chunks_mut(STRIDE)
            .for_each(|column| column[..len].fill(Lanes([f64::NEG_INFINITY; LANES])));
        for (state, logs) in logs.chunks(STRIDE).enumerate() {
            out[runs.successor(origin, state) * STRIDE..][..len].copy_from_slice(&logs[..len]);
        }
        Ok(())
    }

    /// Likewise, between the model's states.
    pub fn log_model_transitions(
        &self,
        frame: &Frame,
        origin: usize,
        steps: Range<usize>,
        out: &mut [Lanes],
    ) -> Result<()> {
        let varying = self
            .transitions
            .varying()
            .ok_or_else(|| Error::Invalid("the transitions are constant".into()))?;
        if origin == 0 {
            let entered = |t: usize| if t == 0 { !frame.starting } else { ALL_LANES };
            require_controls(
                varying.design(),
                frame,
                steps.clone(),
                entered,
                "the transitions read",
            )?;
        }
        varying.log_probabilities(frame, origin, steps, out);
        Ok(())
    }

    /// A control that the first row lacks, if that makes the start wait for the second row.
    pub fn awaited_control(&self, data: &Data) -> Option<usize> {
        let varying = self.initial.as_stationary().and(self.transitions.varying())?;
        varying
            .design()
            .controls
            .iter()
            .copied()
            .find(|&column| data.table(Source::Controls).get(0, column).is_nan())
    }
}
