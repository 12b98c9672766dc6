//! The covariance of a fitted model's parameters, for any kinds of part.

mod delta;
mod directions;
mod information;
mod sandwich;

use directions::{Directions, FEW_COUNTS, Position};
use information::{inverse_root, observed_information};
use ndarray::{Array1, Array2, ArrayView2};
use sandwich::{sandwich_root, score_products};

use crate::data::{Data, scales};
use crate::error::{Error, Result};
use crate::model::Model;
use crate::parameters::Definition;

const MAX_PARAMETERS: usize = 5000;
/// Scaled to a unit diagonal, the information is good to about this.
const FLAT: f64 = 1e-7;
/// An entry is not identified if this share of its movement lies along flat directions.
const UNIDENTIFIED_SHARE: f64 = 1e-3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    /// From the observed information.
    Observed,
    /// From the sandwich over each row's score, given the rows before it.
    Robust,
    /// From the sandwich over each sequence's score.
    Cluster,
}

pub struct Uncertainty {
    pub log_likelihood: f64,
    /// Each entry's standard error: 0 if it is fixed, and NaN for one of the two reasons below.
    pub errors: Definition,
    pub has_boundary: bool,
    pub has_unidentified: bool,
    /// Each free parameter's row of `covariance`, counted from 1. Other entries have 0.
    pub rows: Definition,
    /// For each free parameter, its loadings on independent standard errors.
    loadings: Array2<f64>,
    model: Model,
    directions: Directions,
    /// With a row for each direction: a root of their covariance, and the axes that have none.
    root: Array2<f64>,
    flat: Array2<f64>,
}

/// A row of `by_direction` for each direction becomes one for an entry that they move.
fn of_entry(moved_by: &[(usize, f64)], by_direction: ArrayView2<f64>) -> Array1<f64> {
    let mut row = Array1::zeros(by_direction.ncols());
    moved_by
        .iter()
        .for_each(|&(direction, speed)| row.scaled_add(speed, &by_direction.row(direction)));
    row
}

impl Uncertainty {
    pub fn new(model: &Model, data: &Data, kind: ErrorKind) -> Result<Self> {
        let num_free = model.definition.num_free();
        if num_free > MAX_PARAMETERS {
            return Err(Error::Invalid(format!(
                "standard errors are limited to {MAX_PARAMETERS} free parameters, and the model has {num_free}"
            )));
        }
        let statistics = model.expect(data)?;
        let at_floor: Vec<bool> =
            model.health(&statistics, &scales(data)).iter().map(|own| own.at_floor).collect();
        let mut directions = Directions::new(
            &model.definition,
            &model.slopes_and_counts(&statistics)?,
            &at_floor,
            data,
        );
        let mut information = observed_information(model, data, &directions.free)?;
        for (index, direction) in directions.free.iter().enumerate() {
            if direction.is_counted && information[[index, index]].abs() < FEW_COUNTS {
                information[[index, index]] = f64::NAN;
                directions.on_boundary.extend(direction.entries.iter().map(|(at, _)| *at));
            }
        }
        let [mut root, flat] = inverse_root(information.view(), FLAT);
        if kind != ErrorKind::Observed {
            let products = score_products(model, data, kind, &directions.free, information.view())?;
            root = sandwich_root(&root, &products);
        }
        let mut new = Self {
            log_likelihood: statistics.log_likelihood,
            errors: model.definition.zeros(),
            has_boundary: !directions.on_boundary.is_empty(),
            has_unidentified: false,
            rows: model.definition.zeros(),
            loadings: Array2::zeros((0, 0)),
            model: model.clone(),
            directions,
            root,
            flat,
        };
        new.spread(&information, num_free);
        Ok(new)
    }

    /// Carries the covariance from the directions over to the entries.
    fn spread(&mut self, information: &Array2<f64>, num_free: usize) {
        let (directions, root, flat) = (&self.directions, &self.root, &self.flat);
        let mut errors = self.errors.all_parameters_mut();
        let mut moved_by: Vec<Vec<Vec<(usize, f64)>>> =
            errors.iter().map(|own| vec![Vec::new(); own.values.len()]).collect();
        for (index, direction) in directions.free.iter().enumerate() {
            for &(Position { parameter, entry }, speed) in &direction.entries {
                moved_by[parameter][entry].push((index, speed));
            }
        }
        directions
            .on_boundary
            .iter()
            .for_each(|at| errors[at.parameter].values[at.entry] = f64::NAN);
        let norm = |row: &Array1<f64>| row.dot(row).sqrt();
        let curvature = |index: usize| {
            Some(information[[index, index]].abs()).filter(|&own| own > 0.0).unwrap_or(1.0)
        };

        self.loadings = Array2::zeros((num_free, root.ncols()));
        let mut count = 0;
        for ((errors, rows), moved_by) in
            errors.into_iter().zip(self.rows.all_parameters_mut()).zip(moved_by)
        {
            for (entry, is_free) in rows.free_entries().into_iter().enumerate() {
                let (moved_by, error) = (&moved_by[entry], &mut errors.values[entry]);
                let reach = moved_by
                    .iter()
                    .map(|&(index, speed)| speed * speed / curvature(index))
                    .sum::<f64>()
                    .sqrt();
                let mut loadings = of_entry(moved_by, root.view());
                if error.is_nan()
                    || norm(&of_entry(moved_by, flat.view())) > UNIDENTIFIED_SHARE * reach
                {
                    self.has_unidentified |= !error.is_nan();
                    *error = f64::NAN;
                    loadings.fill(f64::NAN);
                } else {
                    *error = norm(&loadings);
                }
                if is_free {
                    self.loadings.row_mut(count).assign(&loadings);
                    count += 1;
                    rows.values[entry] = count as f64;
                }
            }
        }
    }

    pub fn covariance(&self) -> Array2<f64> {
        match self.loadings.ncols() {
            0 => Array2::from_elem([self.loadings.nrows(); 2], f64::NAN),
            _ => self.loadings.dot(&self.loadings.t()),
        }
    }
}
