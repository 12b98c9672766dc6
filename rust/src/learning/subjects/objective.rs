//! The subjects' log-likelihoods, plus a normal prior on how far each is from the population.
//!
//! A point holds each subject's varying coordinates in turn, and then the common ones. The
//! population's own are the pooled fit's, or the subjects' mean, so they need no place in it.

use super::super::em::unless_diverged;
use crate::data::Data;
use crate::error::Result;
use crate::linalg::add_to;
use crate::model::Model;
use crate::parallel;
use crate::parameters::Coordinates;
use crate::random::Numbered;

/// The curvature takes at most this many passes. With more coordinates, several share one.
const MOST_PROBES: usize = 32;
const PROBE_STEP: f64 = 1e-5;
/// Keeps a coordinate that the data says nothing of from moving on rounding errors.
const LEAST_CURVATURE: f64 = 1e-8;

#[derive(Clone)]
pub struct Objective<'a> {
    pub origin: &'a Model,
    pub coordinates: &'a Coordinates,
    pub subjects: &'a [Data<'a>],
    /// The prior's precision for each parameter of the model. Only the varying ones use theirs.
    pub precisions: Vec<f64>,
    /// For each parameter, whether the population's is the subjects' mean.
    pub is_averaged: Vec<bool>,
    /// Each subject's share of the model's own prior.
    pub prior_share: f64,
    /// The population's coordinates, if it is known already and must stay as it is.
    pub anchor: Option<&'a [f64]>,
}

/// A point, with what the data says there. The prior between subjects is no part of that.
#[derive(Clone)]
pub struct Visited {
    pub point: Vec<f64>,
    /// One for each subject.
    pub values: Vec<f64>,
    pub slopes: Vec<f64>,
}

impl Objective<'_> {
    pub fn num_varying(&self) -> usize {
        self.coordinates.num_chosen
    }

    /// Where the common coordinates begin in a point.
    fn first_common(&self) -> usize {
        self.subjects.len() * self.num_varying()
    }

    pub fn point_len(&self) -> usize {
        self.first_common() + self.coordinates.each.len() - self.num_varying()
    }

    /// Where each subject has one varying coordinate in a point.
    pub fn places(&self, coordinate: usize) -> impl Iterator<Item = usize> + Clone + use<> {
        (coordinate..self.first_common()).step_by(self.num_varying())
    }

    fn precision(&self, coordinate: usize) -> f64 {
        self.precisions[self.coordinates.each[coordinate].parameter]
    }

    /// Whether the population moves with the subjects. Without a prior nothing ties it to them.
    pub fn follows_subjects(&self, coordinate: usize) -> bool {
        let is_averaged = self.is_averaged[self.coordinates.each[coordinate].parameter];
        is_averaged && self.anchor.is_none() && self.precision(coordinate) > 0.0
    }

    pub fn of_subject(&self, point: &[f64], subject: usize) -> Vec<f64> {
        let varying = &point[subject * self.num_varying()..][..self.num_varying()];
        [varying, &point[self.first_common()..]].concat()
    }

    pub fn of_population(&self, point: &[f64]) -> Vec<f64> {
        let mean = |coordinate: usize| {
            let total: f64 = self.places(coordinate).map(|at| point[at]).sum();
            if self.follows_subjects(coordinate) { total / self.subjects.len() as f64 } else { 0.0 }
        };
        let common = point[self.first_common()..].iter().copied();
        let own = || (0..self.num_varying()).map(mean).chain(common).collect();
        self.anchor.map_or_else(own, <[f64]>::to_vec)
    }

    /// One subject's value and slopes, from the one E-step. None where there is no sound model.
    fn ask(&self, subject: usize, coordinates: Vec<f64>) -> Result<Option<(f64, Vec<f64>)>> {
        let Some(located) = self.coordinates.locate(coordinates) else { return Ok(None) };
        let Ok(model) = self.origin.with_definition(located.definition.clone()) else {
            return Ok(None);
        };
        let evaluate = || {
            let statistics = model.expect(&self.subjects[subject])?;
            let mut gradient = model.gradient(&statistics)?;
            model.definition.add_prior_gradient(self.prior_share, &mut gradient);
            let value = statistics.log_likelihood + self.prior_share * model.log_prior();
            Ok((value, self.coordinates.gradient(&located, gradient)))
        };
        let found = unless_diverged(evaluate())?;
        Ok(found.filter(|(value, slopes)| (value + slopes.iter().sum::<f64>()).is_finite()))
    }

    /// One pass over all subjects.
    pub fn visit(&self, point: Vec<f64>) -> Result<Option<Visited>> {
        let side_by_side = self.subjects.len() >= parallel::num_threads();
        let answers = parallel::map(self.subjects.len(), side_by_side, |subject| {
            parallel::checkpoint()?;
            self.ask(subject, self.of_subject(&point, subject))
        })?;
        let (mut values, mut slopes) = (Vec::new(), Vec::with_capacity(point.len()));
        let mut common = vec![0.0; point.len() - self.first_common()];
        for answer in answers {
            let Some((own_value, own_slopes)) = answer else { return Ok(None) };
            values.push(own_value);
            slopes.extend(&own_slopes[..self.num_varying()]);
            if self.anchor.is_none() {
                add_to(&mut common, &own_slopes[self.num_varying()..]);
            }
        }
        slopes.extend(common);
        Ok(Some(Visited { point, values, slopes }))
    }

    /// The value and the slopes, with the prior between subjects.
    pub fn penalized(&self, at: &Visited) -> (f64, Vec<f64>) {
        let (mut value, mut slopes) = (at.values.iter().sum::<f64>(), at.slopes.clone());
        let population = self.of_population(&at.point);
        for coordinate in 0..self.num_varying() {
            for place in self.places(coordinate) {
                let gap = at.point[place] - population[coordinate];
                value -= 0.5 * self.precision(coordinate) * gap * gap;
                slopes[place] -= self.precision(coordinate) * gap;
            }
        }
        (value, slopes)
    }

    /// The diagonal of the observed information, from differences of the slopes.
    ///
    /// It is raised to the size of the slope, so that no Newton step exceeds one unit.
    pub fn curvatures(&self, at: &Visited) -> Result<Vec<f64>> {
        let (len, signs) = (self.coordinates.each.len(), Numbered::new(0, 0));
        let num_moving = if self.anchor.is_some() { self.num_varying() } else { len };
        let num_probes = num_moving.min(MOST_PROBES);
        let coordinate_at = |place: usize| match place.checked_sub(self.first_common()) {
            Some(common) => self.num_varying() + common,
            None => place % self.num_varying(),
        };
        let mut curvatures: Vec<f64> =
            at.slopes.iter().map(|slope| slope.abs().max(LEAST_CURVATURE)).collect();
        for probe in 0..num_probes {
            let step = |place: usize| match coordinate_at(place) {
                own if own % num_probes != probe || own >= num_moving => 0.0,
                own => PROBE_STEP.copysign(signs.uniform(own) - 0.5),
            };
            let moved = at.point.iter().enumerate().map(|(place, x)| x + step(place));
            let Some(there) = self.visit(moved.collect())? else { continue };
            for place in (0..curvatures.len()).filter(|&place| step(place) != 0.0) {
                let bend = (at.slopes[place] - there.slopes[place]) / step(place);
                curvatures[place] = curvatures[place].max(bend.abs());
            }
        }
        Ok(curvatures)
    }

    /// The Newton step for these slopes, if the likelihood had only these curvatures.
    pub fn newton_step(&self, curvatures: &[f64], slopes: &[f64]) -> Vec<f64> {
        let mut step: Vec<f64> = slopes.iter().zip(curvatures).map(|(g, h)| g / h).collect();
        for coordinate in 0..self.num_varying() {
            let (places, precision) = (self.places(coordinate), self.precision(coordinate));
            let variance = |place: usize| (curvatures[place] + precision).recip();
            let weighed =
                |values: &[f64]| places.clone().map(|at| values[at] * variance(at)).sum::<f64>();
            let of_population = match self.follows_subjects(coordinate) {
                false => 0.0,
                true => weighed(slopes) / weighed(curvatures),
            };
            for place in places.clone() {
                step[place] = (slopes[place] + precision * of_population) * variance(place);
            }
        }
        step
    }
}
