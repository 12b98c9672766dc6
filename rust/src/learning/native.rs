//! The problem of a built-in model, on data that is here or elsewhere.

use ndarray::ArrayView2;

use super::{Evaluation, Flaws, Problem, Run, Searchable, Settings};
use crate::data::{Block, Data, OutputScales, Source, Table};
use crate::error::Result;
use crate::inference::Chain;
use crate::model::{Model, Statistics};
use crate::random;

/// The M-steps that a start takes on its labels, where one does not reach their maximum.
const STARTING_STEPS: usize = 4;

/// A start for a semi-Markov model first takes this run with geometric durations. Those cost far
/// less, and let the short visits of noisy labels grow together.
const TWIN_RUN: Settings =
    Settings { tolerance: Some(0.1), max_iterations: 12, accelerate: true, resumable: false };

/// Whatever can run an E-step.
pub trait Engine: Sync {
    fn expect(&self, model: &Model) -> Result<Statistics>;
    fn log_likelihood(&self, model: &Model) -> Result<f64>;
}

impl Engine for Data<'_> {
    fn expect(&self, model: &Model) -> Result<Statistics> {
        model.expect(self)
    }

    fn log_likelihood(&self, model: &Model) -> Result<f64> {
        Ok(model.log_likelihood(self, None)?.require_possible()?.log_likelihood)
    }
}

pub struct Native<'a, E> {
    pub engine: &'a E,
    /// Starts have this model's structure and constraints.
    pub template: &'a Model,
    pub scales: OutputScales,
    /// The floor for probabilities and rates, if there is one.
    pub least: Option<f64>,
}

impl<E: Engine> Problem for Native<'_, E> {
    type Model = Model;
    type Statistics = Statistics;

    fn evaluate(&self, model: &Model, wanted: bool) -> Result<Evaluation<Statistics>> {
        let statistics = wanted.then(|| self.engine.expect(model)).transpose()?;
        let log_likelihood = statistics
            .as_ref()
            .map_or_else(|| self.engine.log_likelihood(model), |s| Ok(s.log_likelihood))?;
        Ok(Evaluation { log_likelihood, log_prior: model.log_prior(), statistics })
    }

    fn maximize(&self, model: &Model, statistics: &Statistics) -> Result<Model> {
        self.floored(model.maximize(statistics, &self.scales)?)
    }

    fn floored(&self, model: Model) -> Result<Model> {
        if let Some(least) = self.least { model.floored(least) } else { Ok(model) }
    }

    fn is_approximate(&self, statistics: &Statistics) -> bool {
        statistics.is_approximate
    }

    fn extrapolate(&self, path: [&Model; 3], reach: f64) -> Option<(Model, f64)> {
        Model::extrapolate(path, reach)
    }

    fn halfway(&self, from: &Model, to: &Model) -> Option<Model> {
        from.halfway_to(to)
    }
}

impl Searchable for Native<'_, Data<'_>> {
    const PARALLEL: bool = true;

    /// Hard labels would give a discrete output probabilities of zero, which EM cannot leave.
    /// Soft ones would let a far outlier into every continuous state.
    fn label_penalty(&self) -> f64 {
        let is_discrete = self.template.supports().iter().any(|support| support.is_discrete());
        if is_discrete { 1.5 + (self.template.num_model_states() as f64).ln() } else { 200.0 }
    }

    fn start_from(&self, log_densities: ArrayView2<f32>) -> Result<Model> {
        if let Some(twin) = self.template.markov_twin()? {
            let plain = Native { template: &twin, scales: self.scales.clone(), ..*self };
            let mut run = Run::new(&plain, plain.start_from(log_densities)?)?;
            run.advance(&plain, TWIN_RUN, &mut |_| Ok(()))?;
            return self.floored(self.template.like_twin(&run.model)?);
        }
        let table = Table::new([Block::F32(log_densities.into())]);
        let data = self.engine.clone().with(Source::Densities, table);
        let template = self.template;
        let improve = |mut model: Model, steps: usize| -> Result<Model> {
            for _ in 0..steps {
                let mut statistics = model.expect(&data)?;
                statistics.soften();
                model = self.maximize(&model, &statistics)?;
            }
            Ok(model)
        };
        let steps = if template.definition.takes_newton_steps() { STARTING_STEPS } else { 1 };
        let mut model = improve(template.clone(), steps)?;
        let mut definition = model.definition.clone();
        if definition.separate_components(&mut random::stream(definition.fingerprint(), 0)) {
            model = improve(model.with_definition(definition)?, STARTING_STEPS)?;
        }
        Ok(model)
    }

    fn draw_paths(&self, model: &Model, seed: u64, count: usize) -> Result<Vec<i64>> {
        let mut states = vec![0; count * self.engine.num_rows()];
        model.paths(self.engine, Some(seed), &mut states, None)?;
        Ok(states)
    }

    fn has_slopes(&self) -> bool {
        self.template.matrix().is_none()
    }

    fn flaws(&self, model: &Model, statistics: &Statistics) -> Result<Flaws> {
        let health = model.health(statistics, &self.scales);
        Ok(Flaws {
            collapsed: (0..health.len()).filter(|&state| health[state].collapsed).collect(),
            diverging: model.diverging_origins(self.engine)?,
        })
    }
}
