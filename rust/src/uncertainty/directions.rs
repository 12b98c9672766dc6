//! The directions in which a model's parameters are free to move, from their declarations.

use ndarray::ArrayView2;

use crate::data::Data;
use crate::linalg::invert_lower;
use crate::model::Model;
use crate::parameters::{Definition, Domain, Link, Parameter, Slot};

/// A probability or a rate with fewer expected counts than this is on the boundary.
pub const FEW_COUNTS: f64 = 0.01;
/// The regressors' centres come from about this many rows.
const CENTRING_ROWS: usize = 256;
/// The first step to try, as a share of a parameter's scale.
const FIRST_STEP: f64 = 1e-5;
/// A parameter that is limited below may move by this share of its distance to the limit. One that
/// is this near to a bound of fitting is on it.
const SAFE_SHARE: f64 = 1e-3;

/// One number among `Definition::all_parameters`.
#[derive(Clone, Copy)]
pub struct Position {
    pub parameter: usize,
    pub entry: usize,
}

pub struct Direction {
    /// The entries that move, and how fast.
    pub entries: Vec<(Position, f64)>,
    pub first_step: f64,
    /// The longest step that keeps the model valid.
    pub longest_step: f64,
    /// Whether it is the log of a probability or a rate, whose information is an expected count.
    pub is_counted: bool,
}

impl Direction {
    /// With no advice on the length of a step.
    pub fn of_entries(entries: Vec<(Position, f64)>) -> Self {
        Self { entries, first_step: FIRST_STEP, longest_step: f64::INFINITY, is_counted: false }
    }

    /// The model that lies `step` along it, if there is one.
    pub fn applied(&self, model: &Model, step: f64) -> Option<Model> {
        let moved = model.definition.with_values(|index, own| {
            let mut values = own.values.clone();
            for (at, speed) in self.entries.iter().filter(|(at, _)| at.parameter == index) {
                values[at.entry] += step * speed;
            }
            values
        });
        model.with_definition(moved?).ok()
    }
}

#[derive(Default)]
pub struct Directions {
    pub free: Vec<Direction>,
    /// The entries that would be free if they were not on a boundary.
    pub on_boundary: Vec<Position>,
}

/// Each regressor's mean, and its mean distance from that, or 1 if it has none.
fn regressor_centres(part: &Definition, data: &Data) -> Vec<[f64; 2]> {
    let centre = |regressor: usize| {
        let rows = (0..data.num_rows()).step_by(data.num_rows().div_ceil(CENTRING_ROWS));
        let mut values: Vec<f64> =
            rows.map(|row| part.regressor(data, row, regressor)).filter(|x| !x.is_nan()).collect();
        values.sort_by(f64::total_cmp);
        // The outer values are left out, so that a far row moves neither number.
        let inner = &values[values.len() / 16..values.len() - values.len() / 16];
        let count = inner.len().max(1) as f64;
        let mean = inner.iter().sum::<f64>() / count;
        let spread = inner.iter().map(|x| (x - mean).abs()).sum::<f64>() / count;
        [mean, if spread > 1e-12 * mean.abs() { spread } else { 1.0 }]
    };
    (0..part.num_regressors()).map(centre).collect()
}

/// How far each entry of positive values, or of covariance matrices, can move and stay valid.
fn room(parameter: &Parameter) -> Vec<f64> {
    if parameter.domain() == Domain::Probability {
        return parameter.values.iter().map(|p| p.min(1.0 - p)).collect();
    }
    if !parameter.is_full_covariance() {
        return parameter.values.clone();
    }
    let size = parameter.row_len();
    let of_matrix = |factor: &[f64]| {
        let whitener = invert_lower(ArrayView2::from_shape([size; 2], factor).expect("square"));
        let deviations: Vec<f64> =
            whitener.columns().into_iter().map(|own| own.dot(&own).sqrt().recip()).collect();
        (0..size * size).map(move |entry| deviations[entry / size] * deviations[entry % size])
    };
    parameter.factors.chunks(size * size).flat_map(of_matrix).collect()
}

/// For each entry, those that it leads.
fn groups(parameter: &Parameter) -> Vec<Vec<usize>> {
    let mut groups = vec![Vec::new(); parameter.values.len()];
    for (entry, leader) in parameter.leaders.iter().enumerate() {
        leader.iter().for_each(|&leader| groups[leader].push(entry));
    }
    groups
}

fn moving(parameter: usize, entries: &[usize], speed: f64) -> Vec<(Position, f64)> {
    entries.iter().map(|&entry| (Position { parameter, entry }, speed)).collect()
}

/// Under a ridge a softmax's weights have no reference, and sum to zero over the classes. These
/// entries then give up these shares of a move of `entry`. Otherwise there are none.
fn level(biases: &Parameter, weights: &Parameter, entry: usize) -> Vec<(usize, f64)> {
    let (size, width) = (biases.row_len(), weights.row_len());
    let first_cell = entry / width / size * size;
    let cells = (first_cell..first_cell + size).filter(|&cell| biases.values[cell].is_finite());
    let classes: Vec<usize> = cells.map(|cell| cell * width + entry % width).collect();
    let is_alike = |&at: &usize| {
        weights.ties.slots[at] != Slot::Fixed && weights.shared[at] == weights.shared[entry]
    };
    let is_centred =
        classes.iter().all(is_alike) && classes.iter().any(|&at| weights.leaders[at].is_none());
    let share = (classes.len() as f64).recip();
    classes.into_iter().filter(|_| is_centred).map(|at| (at, share)).collect()
}

impl Directions {
    /// `counts` has the expected counts of probabilities, and `at_floor` a flag for each state.
    pub fn new(model: &Definition, counts: &Definition, at_floor: &[bool], data: &Data) -> Self {
        let (mut new, mut first) = (Self::default(), 0);
        for (part, counts) in model.parts().into_iter().zip(counts.parts()) {
            if part.link().is_some() {
                new.add_coefficients(part, first, &regressor_centres(part, data));
            }
            for (index, (own, counts)) in
                (first..).zip(part.parameters.iter().zip(&counts.parameters))
            {
                match own.domain() {
                    Domain::Simplex => new.add_probabilities(own, index, &counts.values),
                    Domain::Positive(_) | Domain::Covariance | Domain::Probability => {
                        new.add_positive(own, index, at_floor, data.num_rows())
                    }
                    Domain::Bias(_) | Domain::Weight => {}
                }
            }
            first += part.parameters.len();
        }
        new
    }

    /// Each entry trades with the largest of its row.
    fn add_probabilities(&mut self, own: &Parameter, parameter: usize, counts: &[f64]) {
        let pseudo_count = |entry| own.concentrations.get(entry).map_or(0.0, |c: &f64| c - 1.0);
        // The only entry of a row is 1 by its structure.
        for row in own.rows().filter(|row| row.len() > 1) {
            let free = row.filter(|&entry| !own.fixed[entry]);
            let (mut inside, mut outside): (Vec<_>, Vec<_>) =
                free.partition(|&entry| counts[entry] + pseudo_count(entry) >= FEW_COUNTS);
            inside.sort_by(|&a, &b| own.values[a].total_cmp(&own.values[b]));
            let largest = inside.pop();
            outside.extend(largest.filter(|_| inside.is_empty()));
            self.on_boundary.extend(outside.into_iter().map(|entry| Position { parameter, entry }));
            for entry in inside {
                let entries =
                    [moving(parameter, &[entry], 1.0), moving(parameter, largest.as_slice(), -1.0)]
                        .concat();
                let longest_step = SAFE_SHARE * own.values[entry];
                self.free.push(Direction {
                    entries,
                    first_step: FIRST_STEP,
                    longest_step,
                    is_counted: false,
                });
            }
        }
    }

    fn add_positive(
        &mut self,
        own: &Parameter,
        parameter: usize,
        at_floor: &[bool],
        num_rows: usize,
    ) {
        let (room, per_state) = (room(own), own.values.len() / own.shape[0]);
        for (leader, group) in groups(own).iter().enumerate().filter(|(_, group)| !group.is_empty())
        {
            let value = own.values[leader];
            let is_bounded = match own.domain() {
                Domain::Positive([lowest, highest]) => {
                    value * (1.0 - SAFE_SHARE) <= lowest || value * (1.0 + SAFE_SHARE) >= highest
                }
                Domain::Probability => room[leader] * (num_rows as f64) < FEW_COUNTS,
                _ => at_floor[leader / per_state],
            };
            if is_bounded {
                self.on_boundary.extend(group.iter().map(|&entry| Position { parameter, entry }));
                continue;
            }
            let [first_step, longest_step] =
                [FIRST_STEP, SAFE_SHARE].map(|share| share * room[leader]);
            self.free.push(Direction {
                entries: moving(parameter, group, 1.0),
                first_step,
                longest_step,
                is_counted: false,
            });
        }
    }

    fn add_coefficients(&mut self, part: &Definition, first: usize, centres: &[[f64; 2]]) {
        let (biases, mut first_regressor) = (&part.parameters[0], 0);
        let bias_groups = groups(biases);
        for (parameter, own) in
            (first..).zip(&part.parameters).filter(|(_, own)| own.is_coefficient())
        {
            let (width, is_weight) = (own.values.len() / biases.values.len(), parameter > first);
            for (leader, group) in
                groups(own).iter().enumerate().filter(|(_, group)| !group.is_empty())
            {
                let [mean, spread] =
                    if is_weight { centres[first_regressor + leader % width] } else { [0.0, 1.0] };
                let mut entries = moving(parameter, group, 1.0);
                if is_weight && part.link() == Some(Link::Softmax) {
                    let share = |(entry, share): (_, f64)| (Position { parameter, entry }, -share);
                    entries.extend(group.iter().flat_map(|&at| level(biases, own, at)).map(share));
                }
                // Turning about the regressor's mean keeps a weight apart from its bias.
                let mut linked: Vec<usize> =
                    group.iter().filter_map(|entry| biases.leaders[entry / width]).collect();
                linked.sort_unstable();
                linked.dedup();
                for &bias in linked.iter().filter(|_| is_weight) {
                    entries.extend(moving(first, &bias_groups[bias], -mean));
                }
                // Later steps are refined, but cannot recover from one that jumps between states.
                let first_step = (FIRST_STEP * part.predictor_scale(leader / width) / spread)
                    .max(1e-12 * own.values[leader].abs());
                let is_counted = part.plain_discrete_link().is_some();
                self.free.push(Direction {
                    entries,
                    first_step,
                    longest_step: f64::INFINITY,
                    is_counted,
                });
            }
            first_regressor += if is_weight { width } else { 0 };
        }
    }
}
