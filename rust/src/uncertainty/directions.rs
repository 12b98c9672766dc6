//! The directions in which a model's parameters are free to move, from their declarations.

use ndarray::ArrayView2;

use crate::data::{Data, Design, Source};
use crate::linalg::invert_lower;
use crate::parameters::{Definition, Domain, Parameter};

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

#[derive(Default)]
pub struct Directions {
    pub free: Vec<Direction>,
    /// The entries that would be free if they were not on a boundary.
    pub on_boundary: Vec<Position>,
}

/// Each regressor's mean, and its mean distance from that, or 1 if it has none.
fn regressor_centres(design: &Design, data: &Data) -> Vec<[f64; 2]> {
    let value = |regressor: usize, row: usize| match regressor.checked_sub(design.num_lagged()) {
        Some(control) => data.table(Source::Controls).get(row, design.controls[control]),
        None => {
            let (sequence, width) =
                (data.ends.partition_point(|&end| end <= row), design.outputs.len());
            let (step, back) =
                (row - data.rows_of(sequence).start, design.num_lags - regressor / width);
            data.lag(sequence, step, back, design.outputs.start + regressor % width)
        }
    };
    let centre = |regressor: usize| {
        let rows = (0..data.num_rows()).step_by(data.num_rows().div_ceil(CENTRING_ROWS));
        let mut values: Vec<f64> =
            rows.map(|row| value(regressor, row)).filter(|x| !x.is_nan()).collect();
        values.sort_by(f64::total_cmp);
        // The outer values are left out, so that a far row moves neither number.
        let inner = &values[values.len() / 16..values.len() - values.len() / 16];
        let count = inner.len().max(1) as f64;
        let mean = inner.iter().sum::<f64>() / count;
        let spread = inner.iter().map(|x| (x - mean).abs()).sum::<f64>() / count;
        [mean, if spread > 1e-12 * mean.abs() { spread } else { 1.0 }]
    };
    (0..design.num_regressors()).map(centre).collect()
}

/// A change of one cell's linear predictor that one row of data would notice.
fn predictor_scale(part: &Definition, cell: usize) -> f64 {
    part.parameters.iter().find(|own| own.domain() == Domain::Covariance).map_or(1.0, |own| {
        let size = own.row_len();
        own.values[if own.is_full_covariance() { cell * size + cell % size } else { cell }].sqrt()
    })
}

/// How far each entry of positive values, or of covariance matrices, can move and stay valid.
fn room(parameter: &Parameter) -> Vec<f64> {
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

impl Directions {
    /// `counts` has the expected counts of probabilities, and `at_floor` a flag for each state.
    pub fn new(model: &Definition, counts: &Definition, at_floor: &[bool], data: &Data) -> Self {
        let (mut new, mut first) = (Self::default(), 0);
        for (part, counts) in model.parts().into_iter().zip(counts.parts()) {
            if part.link().is_some() {
                new.add_coefficients(part, first, &regressor_centres(&part.design, data));
            }
            for (index, (own, counts)) in
                (first..).zip(part.parameters.iter().zip(&counts.parameters))
            {
                match own.domain() {
                    Domain::Simplex => new.add_probabilities(own, index, &counts.values),
                    Domain::Positive(_) | Domain::Covariance => {
                        new.add_positive(own, index, at_floor)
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
        for row in own.rows() {
            let free = row.filter(|&entry| !own.fixed[entry]);
            let (mut inside, mut outside): (Vec<_>, Vec<_>) =
                free.partition(|&entry| counts[entry] >= FEW_COUNTS);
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

    fn add_positive(&mut self, own: &Parameter, parameter: usize, at_floor: &[bool]) {
        let (room, per_state) = (room(own), own.values.len() / own.shape[0]);
        for (leader, group) in groups(own).iter().enumerate().filter(|(_, group)| !group.is_empty())
        {
            let value = own.values[leader];
            let is_bounded = match own.domain() {
                Domain::Positive([lowest, highest]) => {
                    value * (1.0 - SAFE_SHARE) <= lowest || value * (1.0 + SAFE_SHARE) >= highest
                }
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
        let is_coefficient = |(_, own): &(usize, &Parameter)| {
            matches!(own.domain(), Domain::Bias(_) | Domain::Weight)
        };
        for (parameter, own) in (first..).zip(&part.parameters).filter(is_coefficient) {
            let (width, is_weight) = (own.values.len() / biases.values.len(), parameter > first);
            for (leader, group) in
                groups(own).iter().enumerate().filter(|(_, group)| !group.is_empty())
            {
                let [mean, spread] =
                    if is_weight { centres[first_regressor + leader % width] } else { [0.0, 1.0] };
                let mut entries = moving(parameter, group, 1.0);
                // Turning about the regressor's mean keeps a weight apart from its bias.
                let mut linked: Vec<usize> =
                    group.iter().filter_map(|entry| biases.leaders[entry / width]).collect();
                linked.sort_unstable();
                linked.dedup();
                for &bias in linked.iter().filter(|_| is_weight) {
                    entries.extend(moving(first, &bias_groups[bias], -mean));
                }
                // Later steps are refined, but cannot recover from one that jumps between states.
                let first_step = (FIRST_STEP * predictor_scale(part, leader / width) / spread)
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
