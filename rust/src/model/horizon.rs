//! How much of the past a chain tracks: as much as the data makes matter.
//!
//! Unbounded durations start with the ages that are likely in advance. A smoothing pass shows
//! whether the data favours older ones, and the ages are doubled until it does not.

use std::borrow::Cow;

use ndarray::Array2;

use super::{Collect, Model, SmoothOutputs, Statistics, define};
use crate::data::{Data, Sink};
use crate::error::{Error, Result};
use crate::inference::Chain;
use crate::parameters::{Argument, Prior};
use crate::transitions::{Horizon, MarkovChain};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    Probabilities,
    BestPath,
    /// The last filtered distribution, which other rows will follow.
    Resuming,
}

impl Model {
    fn with_horizon(&self, horizon: Horizon) -> Result<Cow<'_, Self>> {
        Ok(self.running(self.chain.with_horizon(horizon)?))
    }

    /// With the ages of a horizon, or with the states of the data's history.
    fn variant(&self, data: &Data, horizon: Horizon) -> Result<Cow<'_, Self>> {
        if self.chain.runs.is_some() && data.history.is_some() {
            return Ok(self.running(self.chain.with_past()?));
        }
        self.with_horizon(horizon)
    }

    fn running(&self, chain: Option<MarkovChain>) -> Cow<'_, Self> {
        chain.map_or(Cow::Borrowed(self), |chain| Cow::Owned(Self { chain, ..self.clone() }))
    }

    fn first_horizon(&self, data: &Data, goal: Goal) -> Horizon {
        match data.starts {
            _ if self.chain.ages().is_none() => Horizon::USUAL,
            Some(starts) => Horizon {
                stretch: (starts.num_columns() / self.num_states()).max(1),
                ..Horizon::USUAL
            },
            None if goal == Goal::Resuming => Horizon::USUAL,
            None => Horizon {
                stretch: 1,
                longest: data.longest().1,
                has_unique_paths: goal == Goal::BestPath,
            },
        }
    }

    /// The model with the ages that the data's starts are for, if those are more than its own.
    pub(super) fn widened_for(&self, data: &Data) -> Result<Option<Self>> {
        if data.starts.is_none_or(|starts| starts.num_columns() <= self.num_states()) {
            return Ok(None);
        }
        Ok(Some(self.with_horizon(self.first_horizon(data, Goal::Resuming))?.into_owned()))
    }

    /// Shows `work` the data, with its starts on this model's ages.
    fn with_own_starts<T>(&self, data: &Data, work: impl FnOnce(&Data) -> T) -> T {
        let narrow = data.starts.filter(|starts| starts.num_columns() < self.num_states());
        let Some((starts, ages)) = narrow.zip(self.chain.ages()) else { return work(data) };
        let mut wide = Array2::zeros((data.ends.len(), self.num_states()));
        for (sequence, mut row) in wide.rows_mut().into_iter().enumerate() {
            let logs: Vec<f64> =
                (0..starts.num_columns()).map(|at| starts.get(sequence, at)).collect();
            row.assign(&ndarray::aview1(&ages.widened(&logs)));
        }
        let mut data = data.clone();
        data.starts = Some(wide.view().into());
        work(&data)
    }

    /// Smooths on ever more ages, until they are enough. Returns the model that has them too.
    pub(super) fn smooth_in_full(
        &self,
        data: &Data,
        goal: Goal,
        collect: Collect,
        outputs: SmoothOutputs,
    ) -> Result<(Cow<'_, Self>, Statistics)> {
        let mut horizon = self.first_horizon(data, goal);
        loop {
            let model = self.variant(data, horizon)?;
            let mut statistics =
                model.with_own_starts(data, |data| model.smooth_as_is(data, collect, outputs))?;
            if model.chain.collapse(&mut statistics.chain) {
                return Ok((model, statistics));
            }
            horizon.stretch *= 2;
        }
    }

    /// The pass that shows how many ages the data needs, if one is needed and the data is possible.
    pub(super) fn probe_ages(
        &self,
        data: &Data,
        goal: Goal,
        scores: Option<Sink>,
    ) -> Result<Option<(Cow<'_, Self>, Statistics)>> {
        if self.chain.transitions.as_semi_markov().is_none_or(|part| part.durations.is_bounded()) {
            return Ok(None);
        }
        let outputs = SmoothOutputs { scores, ..SmoothOutputs::default() };
        match self.smooth_in_full(data, goal, Collect::Counts, outputs) {
            Err(Error::Impossible { .. }) => Ok(None),
            other => other.map(Some),
        }
    }

    /// The model with enough ages for this data.
    pub fn suited_to(&self, data: &Data, goal: Goal) -> Result<Cow<'_, Self>> {
        if self.chain.transitions.as_semi_markov().is_none() {
            return self.variant(data, Horizon::USUAL);
        }
        if let Some((model, _)) = self.probe_ages(data, goal, None)? {
            return Ok(model);
        }
        self.with_horizon(self.first_horizon(data, goal))
    }

    /// Runs `work` with enough ages. For `Goal::Resuming` the caller has asked `suited_to` already,
    /// in order to know their number.
    pub(super) fn in_full<T>(
        &self,
        data: &Data,
        goal: Goal,
        work: impl FnOnce(&Self, &Data) -> Result<T>,
    ) -> Result<T> {
        let model =
            if goal == Goal::Resuming { Cow::Borrowed(self) } else { self.suited_to(data, goal)? };
        model.with_own_starts(data, |data| work(&model, data))
    }

    /// For a semi-Markov model: the one with geometric durations of the same means.
    pub fn markov_twin(&self) -> Result<Option<Self>> {
        let transitions = &self.chain.transitions;
        let Some((_, average)) = transitions.as_semi_markov().zip(transitions.matrix()) else {
            return Ok(None);
        };
        let (size, parts) = (average.num_states(), &self.definition.children);
        let trans = Argument::new("trans", &[size; 2], average.to_dense().into_iter().collect());
        let trans = define("matrix", vec![trans], Prior::Flat)?;
        let trans = trans.placed("trans", 0..0, Vec::new(), Vec::new())?;
        Self::new(size, [parts[0].clone(), trans, parts[2].clone()]).map(Some)
    }

    /// This model with the parameters of its fitted `markov_twin`.
    pub fn like_twin(&self, twin: &Self) -> Result<Self> {
        let mut definition = twin.definition.clone();
        definition.children[1] = self.definition.children[1].clone();
        if let Some((part, matrix)) = self.chain.transitions.as_semi_markov().zip(twin.matrix()) {
            part.imitate(matrix, &mut definition.children[1])?;
        }
        self.with_definition(definition)
    }
}
