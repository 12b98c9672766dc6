//! A floor under probabilities and rates, so that an event that the data never showed stays possible.

use super::{Definition, Domain, Link, Parameter, Slot};
use crate::linalg::log_sum_exp;

/// Lifts the free probabilities of one row to `least`, at the cost of the others in proportion.
/// Returns whether any was below it.
fn raise_row(row: &mut [f64], is_free: impl Fn(usize) -> bool, least: f64) -> bool {
    if !(0..row.len()).any(|entry| row[entry] < least && is_free(entry)) {
        return false;
    }
    let free: Vec<usize> = (0..row.len()).filter(|&entry| is_free(entry)).collect();
    let mass: f64 = free.iter().map(|&entry| row[entry]).sum();
    let least = least.min(mass / free.len() as f64);
    while free.iter().any(|&entry| row[entry] < least) {
        let above = || free.iter().map(|&entry| row[entry]).filter(|&p| p > least);
        let scale = (mass - least * (free.len() - above().count()) as f64) / above().sum::<f64>();
        for &entry in &free {
            row[entry] = if row[entry] > least { row[entry] * scale } else { least };
        }
    }
    true
}

fn raise_softmax(biases: &mut Parameter, least: f64) {
    let (layout, size) = (biases.layout.clone(), biases.row_len());
    let is_unconstrained = layout.ties.num_shared == 0 && !layout.fixed.contains(&true);
    let mut raised = biases.values.clone();
    for (index, row) in raised.chunks_mut(size).enumerate() {
        let log_total = log_sum_exp(row);
        let mut probabilities: Vec<f64> = row.iter().map(|bias| (bias - log_total).exp()).collect();
        if raise_row(&mut probabilities, |class| row[class].is_finite(), least) {
            // The level stays where it was, so the biases that hold still need hardly move.
            for (class, (bias, p)) in row.iter_mut().zip(probabilities).enumerate() {
                let may_rise = !layout.fixed[index * size + class] && p.ln() + log_total > *bias;
                if is_unconstrained || may_rise {
                    *bias = p.ln() + log_total;
                }
            }
        }
    }
    // Shared biases take the highest that any of their rows needs.
    let equals = super::ties::first_equals(&layout);
    equals
        .iter()
        .enumerate()
        .for_each(|(entry, &first)| raised[first] = raised[first].max(raised[entry]));
    biases.values = equals.iter().map(|&first| raised[first]).collect();
}

impl Definition {
    /// Lifts every free probability or rate that reads no regressor to `least`.
    ///
    /// After an M-step, that is the best that the floor allows, so EM still rises.
    pub fn raise_to_floor(&mut self, least: f64) {
        self.children.iter_mut().for_each(|child| child.raise_to_floor(least));
        for parameter in self.parameters.iter_mut().filter(|own| own.domain() == Domain::Simplex) {
            let Parameter { layout, values, .. } = parameter;
            for row in layout.rows() {
                raise_row(&mut values[row.clone()], |at| !layout.fixed[row.start + at], least);
            }
        }
        for own in self.parameters.iter_mut().filter(|own| own.domain() == Domain::Probability) {
            own.clamp_free([least, 1.0 - least]);
        }
        let bounds = match self.plain_discrete_link() {
            None => return,
            Some(Link::Softmax) => return raise_softmax(&mut self.parameters[0], least),
            Some(Link::Rate) => [least.ln(), f64::INFINITY],
            Some(_) => [-1.0, 1.0].map(|sign| sign * ((1.0 - least) / least).ln()),
        };
        self.parameters[0].clamp_free(bounds);
    }
}

impl Parameter {
    fn clamp_free(&mut self, [lowest, highest]: [f64; 2]) {
        let entries = self.values.iter_mut().zip(&self.layout.ties.slots);
        for (value, _) in entries.filter(|(_, slot)| **slot != Slot::Fixed) {
            *value = value.clamp(lowest, highest);
        }
    }
}
