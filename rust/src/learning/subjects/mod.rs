//! A model for each subject, shrunk towards that of the population.

mod ascent;
mod climb;
mod objective;
mod spread;
mod validation;
mod whitening;

use climb::{Top, climb, highest_of_restarts};
use objective::Objective;
use serde::{Deserialize, Serialize};
use whitening::{Root, regressor_root, whitenings};

use super::search::least_probability;
use crate::data::{Data, OutputScales, scales};
use crate::error::{Error, Result};
use crate::model::Model;
use crate::parameters::{Coordinates, Definition, Domain, Link};

/// An estimated precision starts here: subjects differ by about 0.3 units.
const FIRST_PRECISION: f64 = 10.0;
/// Under a weaker prior than this, the subjects' freedom makes for several maxima.
const WEAK_PRECISION: f64 = 1.0;

#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// The precision of the prior between subjects, or None to estimate one for each parameter.
    pub shrinkage: Option<f64>,
    /// A smaller gain is convergence.
    pub tolerance: f64,
    pub max_iterations: usize,
    /// Hears of each iteration and its objective.
    pub report: &'a (dyn Fn(usize, f64) -> Result<()> + Sync),
}

/// With the pooled model, all that it takes to place a new subject.
#[derive(Clone, Serialize, Deserialize)]
pub struct Population {
    /// A flag and a precision for each of `Definition::all_parameters`.
    varying: Vec<bool>,
    pub precisions: Vec<f64>,
    roots: Vec<Root>,
    scales: OutputScales,
    least: f64,
    prior_share: f64,
    /// Its coordinates.
    centre: Vec<f64>,
}

pub struct SubjectsFit {
    pub population: Population,
    pub population_model: Model,
    /// The parameters in which the subjects have anything free to differ.
    pub free_to_vary: Vec<usize>,
    pub models: Vec<Model>,
    pub num_iterations: usize,
    pub converged: bool,
}

/// For each of a part's parameters, whether the population's is the subjects' mean.
///
/// Pooling takes differences between subjects for noise, and biases a linear regression, so those
/// must move. Probabilities and other links stay at the pooled fit: the mean of many uncertain modes
/// drifts outwards there, and on real choices predicted worse than no subjects at all.
fn are_averaged(part: &Definition) -> impl Iterator<Item = bool> {
    part.parameters.iter().map(|own| match own.domain() {
        Domain::Covariance | Domain::Positive(_) => true,
        Domain::Bias(_) | Domain::Weight => part.link() == Some(Link::Identity),
        Domain::Simplex | Domain::Probability => false,
    })
}

fn model_at(origin: &Model, coordinates: &Coordinates, point: Vec<f64>) -> Result<Model> {
    let located = coordinates.locate(point).ok_or_else(Error::overflow)?;
    origin.with_definition(coordinates.with_references(located.definition))
}

impl Population {
    fn coordinates(&self, pooled: &Model) -> Result<Coordinates> {
        if self.varying.len() != pooled.definition.all_parameters().count() {
            return Err(Error::Invalid("varying needs a flag for each parameter".into()));
        }
        let mut coordinates =
            Coordinates::new(&pooled.definition, &self.varying, &self.scales, self.least);
        coordinates.whitenings = whitenings(&coordinates, &self.roots)?;
        Ok(coordinates)
    }

    fn objective<'a>(
        &self,
        origin: &'a Model,
        coordinates: &'a Coordinates,
        subjects: &'a [Data<'a>],
    ) -> Objective<'a> {
        let (precisions, prior_share) = (self.precisions.clone(), self.prior_share);
        let is_averaged = origin.definition.parts().into_iter().flat_map(are_averaged).collect();
        Objective {
            origin,
            coordinates,
            subjects,
            precisions,
            is_averaged,
            prior_share,
            anchor: None,
        }
    }

    /// Every subject starts from `pooled`, which was fitted to the `whole` of their data.
    /// `halves` has the two halves of each subject that can be cut, to check an estimated prior on.
    pub fn fit(
        pooled: &Model,
        whole: &Data,
        subjects: &[Data],
        halves: &[Vec<Data>; 2],
        varying: Vec<bool>,
        request: &Request,
    ) -> Result<SubjectsFit> {
        let roots = pooled.definition.parts().into_iter().map(|part| regressor_root(part, whole));
        let mut population = Self {
            precisions: vec![request.shrinkage.unwrap_or(FIRST_PRECISION); varying.len()],
            varying,
            roots: roots.collect::<Result<_>>()?,
            scales: scales(whole),
            least: least_probability(whole.num_rows()),
            prior_share: (subjects.len() as f64).recip(),
            centre: Vec::new(),
        };
        let pooled = &pooled.floored(population.least)?;
        let coordinates = population.coordinates(pooled)?;
        let mut objective = population.objective(pooled, &coordinates, subjects);
        let start = vec![0.0; objective.point_len()];
        let is_estimated = request.shrinkage.is_none() && subjects.len() > 1;
        let mut top = climb(&mut objective, start.clone(), request, is_estimated)?;
        if is_estimated
            && halves[0].len() > 1
            && let Some(precisions) = validation::better_precisions(&objective, halves)?
        {
            objective.precisions = precisions;
            top = climb(&mut objective, start, request, false)?;
        }
        if request.shrinkage.is_some_and(|precision| precision < WEAK_PRECISION) {
            top = highest_of_restarts(&mut objective, top, request)?;
        }
        let Top { point, num_iterations, converged, .. } = top;

        let of_subject = |at| model_at(pooled, &coordinates, objective.of_subject(&point, at));
        let models = (0..subjects.len()).map(of_subject).collect::<Result<_>>()?;
        population.centre = objective.of_population(&point);
        population.precisions = objective.precisions;
        let population_model = model_at(pooled, &coordinates, population.centre.clone())?;
        let free_to_vary = coordinates.chosen_parameters();
        Ok(SubjectsFit {
            population,
            population_model,
            free_to_vary,
            models,
            num_iterations,
            converged,
        })
    }

    /// The model of one more subject. The population and its precisions stay as they are.
    pub fn adapt(&self, pooled: &Model, data: &Data, request: &Request) -> Result<SubjectsFit> {
        let pooled = &pooled.floored(self.least)?;
        let coordinates = self.coordinates(pooled)?;
        if coordinates.each.len() != self.centre.len() {
            return Err(Error::Invalid("the population belongs to another model".into()));
        }
        let population_model = model_at(pooled, &coordinates, self.centre.clone())?;
        // This finds bad values and impossible rows, which the climb would take for a poor step.
        population_model.log_likelihood(data, None)?.require_possible()?;
        let subjects = std::slice::from_ref(data);
        let mut objective = self.objective(pooled, &coordinates, subjects);
        objective.anchor = Some(&self.centre);
        let Top { point, num_iterations, converged, .. } =
            climb(&mut objective, self.centre.clone(), request, false)?;
        let models = vec![model_at(pooled, &coordinates, point)?];
        let (population, free_to_vary) = (self.clone(), coordinates.chosen_parameters());
        Ok(SubjectsFit {
            population,
            population_model,
            free_to_vary,
            models,
            num_iterations,
            converged,
        })
    }
}
