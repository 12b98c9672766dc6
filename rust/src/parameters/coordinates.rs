//! Unconstrained coordinates for a model's free parameters, with their origin at one model.
//!
//! Probabilities and positive values move in logs, and a full covariance by a triangular factor
//! on its own. Coefficients are whitened, so that one unit moves a linear predictor by one standard
//! deviation of the noise, in the root mean square over the data. No coordinate has units.

use ndarray::{Array2, ArrayView2};

use super::{Definition, Domain, Link, Parameter, ties};
use crate::data::OutputScales;

/// A coordinate is held by the floor if that moves its log by more than this.
const FLOORED: f64 = 1e-3;

/// One free number, with all the entries that it is tied to.
pub struct Coordinate {
    /// Its position among `Definition::all_parameters`.
    pub parameter: usize,
    pub entries: Vec<usize>,
    /// Each of n logs of probabilities has a coordinate, and so is (n - 1) / n of a dimension.
    pub dimension: f64,
    /// The least and the greatest offset from the origin.
    range: [f64; 2],
}

/// Coordinates that are the upper triangular `factor` times the offsets of some coefficients.
pub struct Whitening {
    pub members: Vec<usize>,
    pub factor: Array2<f64>,
}

pub struct Coordinates {
    origin: Definition,
    pub each: Vec<Coordinate>,
    /// Those of the chosen parameters come first. No other parameter depends on them.
    pub num_chosen: usize,
    pub whitenings: Vec<Whitening>,
    /// The floor of probabilities and rates.
    least: f64,
}

/// The parameters at some coordinates.
pub struct Located {
    pub definition: Definition,
    /// For each coordinate, the offset of its entries, and how far a bound or the floor moved it.
    offsets: Vec<f64>,
    corrections: Vec<f64>,
}

fn square(values: &[f64], size: usize) -> ArrayView2<'_, f64> {
    ArrayView2::from_shape([size; 2], values).expect("square")
}

/// The tied entries that are free. A softmax's reference is too, so that all classes count alike.
fn free_groups(part: &Definition, own: &Parameter) -> Vec<Vec<usize>> {
    if own.domain() == Domain::Simplex {
        return (0..own.values.len()).filter(|&at| !own.fixed[at]).map(|at| vec![at]).collect();
    }
    let mut groups = vec![Vec::new(); own.values.len()];
    for (entry, first) in ties::first_equals(own).into_iter().enumerate() {
        groups[first].push(entry);
    }
    let biases = &part.parameters[0].values;
    let matters = |&entry: &usize| {
        if own.domain() == Domain::Probability {
            return own.leaders[entry].is_some();
        }
        !own.is_coefficient() || biases[entry / (own.values.len() / biases.len())].is_finite()
    };
    groups.retain(|group| group.iter().any(matters) && !group.iter().any(|&at| own.fixed[at]));
    groups
}

fn dimension(own: &Parameter, entry: usize) -> f64 {
    let num_classes = match (&own.pattern, own.domain()) {
        (Some(pattern), _) => {
            pattern.row(pattern.bounds.partition_point(|&first| first <= entry) - 1).len()
        }
        (None, Domain::Bias(Link::Softmax)) => own.row_len(),
        _ => return 1.0,
    };
    1.0 - 1.0 / num_classes as f64
}

fn range(part: &Definition, own: &Parameter, entry: usize, scales: &OutputScales) -> [f64; 2] {
    let size = own.row_len();
    let floor = || scales.floor(part.design.outputs.start + entry % size);
    let [lowest, highest] = match own.domain() {
        Domain::Positive(bounds) => bounds.map(|bound| bound / own.values[entry]),
        Domain::Probability => [0.0, own.values[entry].recip()],
        Domain::Covariance if !own.is_full_covariance() => [floor() / own.values[entry], f64::MAX],
        Domain::Covariance if entry / size % size == entry % size => {
            [floor() / own.factors[entry].powi(2), f64::MAX]
        }
        _ => return [f64::MIN, f64::MAX],
    };
    [lowest.ln().min(0.0), highest.ln().max(0.0)]
}

/// What multiplies the origin's Cholesky factor. Its diagonal's logs are half the offsets.
fn stretch(offsets: &[f64], size: usize) -> Array2<f64> {
    Array2::from_shape_fn([size; 2], |(i, j)| match offsets[i * size + j] {
        offset if i == j => (offset / 2.0).exp(),
        offset if i > j => offset,
        _ => 0.0,
    })
}

/// None unless the result is valid.
fn move_by(own: &mut Parameter, offsets: &[f64]) -> Option<()> {
    if !own.is_full_covariance() {
        let moved = own.values.iter().zip(offsets).map(|(value, offset)| {
            if own.is_coefficient() { value + offset } else { value * offset.exp() }
        });
        return own.set(moved.collect());
    }
    let (size, len) = (own.row_len(), own.row_len().pow(2));
    for (state, offsets) in offsets.chunks(len).enumerate() {
        if offsets.iter().any(|&offset| offset != 0.0) {
            let factor = square(&own.factors[state * len..][..len], size);
            let factor = factor.dot(&stretch(offsets, size));
            for (at, (i, j)) in (state * len..).zip(ndarray::indices((size, size))) {
                own.factors[at] = factor[[i, j]];
                own.values[at] = factor.row(i).dot(&factor.row(j));
            }
        }
    }
    own.values.iter().all(|value| value.is_finite()).then_some(())
}

/// Turns the slopes by the values of `own` into slopes by their offsets from `origin`.
fn pull_back(origin: &Parameter, own: &Parameter, offsets: &[f64], slopes: &mut [f64]) {
    if own.is_full_covariance() {
        let (size, len) = (own.row_len(), own.row_len().pow(2));
        for (state, slopes) in slopes.chunks_mut(len).enumerate() {
            let [first, factor] =
                [origin, own].map(|p| square(&p.factors[state * len..][..len], size));
            let by_stretch = first.t().dot(&square(slopes, size).dot(&factor)) * 2.0;
            for ((i, j), &slope) in by_stretch.indexed_iter() {
                slopes[i * size + j] = match i.cmp(&j) {
                    std::cmp::Ordering::Less => 0.0,
                    std::cmp::Ordering::Equal => {
                        slope * (offsets[state * len + i * size + j] / 2.0).exp() / 2.0
                    }
                    std::cmp::Ordering::Greater => slope,
                };
            }
        }
    } else if !own.is_coefficient() {
        slopes.iter_mut().zip(&own.values).for_each(|(slope, value)| *slope *= value);
    }
    for row in (own.domain() == Domain::Simplex).then(|| own.rows()).into_iter().flatten() {
        let free = || row.clone().filter(|&entry| !own.fixed[entry]);
        let mass: f64 = free().map(|entry| own.values[entry]).sum();
        let total: f64 = free().map(|entry| slopes[entry]).sum();
        free().for_each(|entry| slopes[entry] -= total * own.values[entry] / mass);
    }
}

impl Coordinates {
    /// With no whitening yet. `chosen` has a flag for each of `Definition::all_parameters`.
    pub fn new(origin: &Definition, chosen: &[bool], scales: &OutputScales, least: f64) -> Self {
        let parts = origin.parts().into_iter();
        let parameters = parts.flat_map(|part| part.parameters.iter().map(move |own| (part, own)));
        let mut each = Vec::new();
        for (parameter, (part, own)) in parameters.enumerate() {
            each.extend(free_groups(part, own).into_iter().map(|entries| Coordinate {
                parameter,
                dimension: dimension(own, entries[0]),
                range: range(part, own, entries[0], scales),
                entries,
            }));
        }
        each.sort_by_key(|own| !chosen[own.parameter]);
        let num_chosen = each.partition_point(|own| chosen[own.parameter]);
        Self { origin: origin.clone(), each, num_chosen, whitenings: Vec::new(), least }
    }

    pub fn origin(&self) -> &Definition {
        &self.origin
    }

    /// The chosen parameters that have any coordinate.
    pub fn chosen_parameters(&self) -> Vec<usize> {
        let runs = self.each[..self.num_chosen].chunk_by(|a, b| a.parameter == b.parameter);
        runs.map(|run| run[0].parameter).collect()
    }

    /// An offset for each entry of each parameter.
    fn by_entry(&self, offsets: &[f64]) -> Vec<Vec<f64>> {
        let mut by_entry: Vec<Vec<f64>> =
            self.origin.all_parameters().map(|own| vec![0.0; own.values.len()]).collect();
        for (own, &offset) in self.each.iter().zip(offsets) {
            own.entries.iter().for_each(|&entry| by_entry[own.parameter][entry] = offset);
        }
        by_entry
    }

    /// None if the point lies too far out for its parameters to be numbers.
    pub fn locate(&self, mut point: Vec<f64>) -> Option<Located> {
        for Whitening { members, factor } in &self.whitenings {
            for (i, &member) in members.iter().enumerate().rev() {
                let later: f64 =
                    (i + 1..members.len()).map(|j| factor[[i, j]] * point[members[j]]).sum();
                point[member] = (point[member] - later) / factor[[i, i]];
            }
        }
        let bounded =
            |(own, &offset): (&Coordinate, &f64)| offset.clamp(own.range[0], own.range[1]);
        let offsets: Vec<f64> = self.each.iter().zip(&point).map(bounded).collect();
        let mut unfloored = self.origin.clone();
        for (own, offsets) in
            unfloored.all_parameters_mut().into_iter().zip(self.by_entry(&offsets))
        {
            if offsets.iter().any(|&offset| offset != 0.0) {
                move_by(own, &offsets)?;
            }
        }
        let mut definition = unfloored.clone();
        definition.raise_to_floor(self.least);

        let pairs: Vec<_> = unfloored.all_parameters().zip(definition.all_parameters()).collect();
        let correction = |(index, own): (usize, &Coordinate)| {
            let (before, after) = pairs[own.parameter];
            let (from, to) = (before.values[own.entries[0]], after.values[own.entries[0]]);
            match if before.is_coefficient() { to - from } else { to / from - 1.0 } {
                rise if rise.abs() > FLOORED => rise,
                _ => offsets[index] - point[index],
            }
        };
        let corrections = self.each.iter().enumerate().map(correction).collect();
        Some(Located { definition, offsets, corrections })
    }

    /// The slope along each coordinate, from those by the parameters. It is zero against a bound.
    pub fn gradient(&self, at: &Located, mut by_parameter: Definition) -> Vec<f64> {
        let mut slopes = by_parameter.all_parameters_mut();
        let pairs = self.origin.all_parameters().zip(at.definition.all_parameters());
        for (((origin, own), offsets), slopes) in
            pairs.zip(self.by_entry(&at.offsets)).zip(&mut slopes)
        {
            pull_back(origin, own, &offsets, &mut slopes.values);
        }
        let slope = |(own, correction): (&Coordinate, &f64)| {
            let slope: f64 = own.entries.iter().map(|&at| slopes[own.parameter].values[at]).sum();
            if slope * correction < 0.0 { 0.0 } else { slope }
        };
        let mut gradient: Vec<f64> = self.each.iter().zip(&at.corrections).map(slope).collect();
        for Whitening { members, factor } in &self.whitenings {
            for (j, &member) in members.iter().enumerate() {
                let earlier: f64 = (0..j).map(|i| factor[[i, j]] * gradient[members[i]]).sum();
                gradient[member] = (gradient[member] - earlier) / factor[[j, j]];
            }
        }
        gradient
    }

    /// The same distributions, with each softmax's reference as at the origin wherever ties allow.
    pub fn with_references(&self, mut definition: Definition) -> Definition {
        let mut parameters = definition.all_parameters_mut().into_iter();
        for part in self.origin.parts() {
            for (origin, own) in part.parameters.iter().zip(&mut parameters) {
                if part.link() == Some(Link::Softmax) && origin.is_coefficient() {
                    restore_references(&part.parameters[0], origin, own);
                }
            }
        }
        definition
    }
}

fn restore_references(biases: &Parameter, origin: &Parameter, own: &mut Parameter) {
    let (size, num_terms) = (biases.row_len(), own.values.len() / biases.values.len());
    let mut values = own.values.clone();
    for (softmax, term) in ndarray::indices((biases.values.len() / size, num_terms)) {
        let classes =
            (softmax * size..(softmax + 1) * size).filter(|&c| biases.values[c].is_finite());
        let entries = classes.map(|class| class * num_terms + term);
        if let Some(held) = entries.clone().find(|&at| own.ties.slots[at] == ties::Slot::Fixed) {
            let shift = own.values[held] - origin.values[held];
            entries.for_each(|at| values[at] -= shift);
            values[held] = origin.values[held];
        }
    }
    if values.iter().zip(ties::first_equals(own)).all(|(&value, first)| value == values[first]) {
        own.values = values;
    }
}
