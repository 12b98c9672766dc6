//! A model as a list of arrays, and models that lie between or beyond others.

use super::Model;
use crate::data::Support;
use crate::emissions::Part;
use crate::error::Result;
use crate::inference::Matrix;
use crate::regression::{Parameter, Slot, Softmax};
use crate::transitions::{Start, StateChain, Transitions, raise_to_floor};

impl Model {
    /// The start's, the transitions', and then each part's.
    pub fn parameters(&self) -> Vec<Parameter> {
        self.chain
            .parameters()
            .into_iter()
            .chain(self.parts.iter().flat_map(|part| part.parameters()))
            .collect()
    }

    /// None if the values make no valid model. Probabilities are normalised.
    pub fn with_parameters(&self, values: Vec<Vec<f64>>) -> Option<Self> {
        let mut values = values.into_iter();
        let chain = self.chain.with_parameters(&mut values)?;
        let parts = self.parts.iter().map(|part| part.with_parameters(&mut values));
        Some(Self::new(chain, parts.collect::<Option<_>>()?))
    }

    /// With every free probability or rate that reads no regressor at `least` or more.
    ///
    /// After an M-step, that is the best model within the floor, so EM still rises.
    pub fn floored(&self, least: f64) -> Result<Self> {
        let (mut init, mut transitions) = (self.chain.init.clone(), self.chain.transitions.clone());
        if let Start::Free(rule) = &self.chain.start {
            init = rule.floored(&init, least);
        }
        if let Transitions::Constant(matrix, rule) = &mut transitions {
            let values = rule.floored(&matrix.values, least);
            *matrix = Matrix::new(matrix.pattern.clone(), values).into();
        }
        let floor_part = |part: &Part| {
            let coefficients = part.coefficients();
            if !part.support().is_discrete() || coefficients.num_terms() > 1 {
                return part.clone();
            }
            let mut values: Vec<_> = part.parameters().into_iter().map(|p| p.values).collect();
            let is_free = |entry: usize| coefficients.ties.slots[entry] != Slot::Fixed;
            if coefficients.num_rows() > coefficients.design.outputs.len() {
                for biases in values[0].chunks_mut(coefficients.num_rows()) {
                    let mut row = biases.to_vec();
                    Softmax::normalize(&mut row);
                    if row.iter().zip(&*biases).any(|(&p, bias)| p < least && bias.is_finite()) {
                        raise_to_floor(&mut row, |class| biases[class].is_finite(), least);
                        biases.iter_mut().zip(row).for_each(|(bias, p)| *bias = p.ln());
                    }
                }
            } else {
                let [low, high] = match part.support() {
                    Support::Count => [least.ln(), f64::INFINITY],
                    _ => [-1.0, 1.0].map(|sign| sign * ((1.0 - least) / least).ln()),
                };
                for (_, bias) in values[0].iter_mut().enumerate().filter(|(at, _)| is_free(*at)) {
                    *bias = bias.clamp(low, high);
                }
            }
            part.with_parameters(&mut values.into_iter()).expect("only biases have moved")
        };
        let chain = StateChain::new(self.chain.start.clone(), init, transitions)?;
        Ok(Self::new(chain, self.parts.iter().map(floor_part).collect()))
    }

    pub fn halfway_to(&self, other: &Self) -> Option<Self> {
        let average = |(ours, theirs): (Parameter, Parameter)| {
            ours.values
                .iter()
                .zip(theirs.values)
                .map(|(a, b)| if *a == b { b } else { (a + b) / 2.0 })
                .collect()
        };
        self.with_parameters(
            self.parameters().into_iter().zip(other.parameters()).map(average).collect(),
        )
    }

    /// SQUAREM's leap along three successive EM iterates, and its length, at most `reach`.
    pub fn extrapolate(path: [&Self; 3], reach: f64) -> Option<(Self, f64)> {
        let [first, second, third] = path.map(Self::parameters);
        // Each entry's latest value, first difference and second difference.
        let entries = |index: usize| {
            let triples =
                first[index].values.iter().zip(&second[index].values).zip(&third[index].values);
            triples.map(|((a, b), &c)| {
                if (a + b + c).is_finite() { (c, b - a, (c - b) - (b - a)) } else { (c, 0.0, 0.0) }
            })
        };
        let (mut speed, mut bend) = (0.0, 0.0);
        for index in 0..first.len() {
            // Relative to each array's size, so that the data's units do not matter.
            let size = entries(index)
                .filter(|entry| entry.1 != 0.0)
                .map(|entry| entry.0.abs())
                .fold(1e-300, f64::max);
            speed += entries(index).map(|entry| (entry.1 / size).powi(2)).sum::<f64>();
            bend += entries(index).map(|entry| (entry.2 / size).powi(2)).sum::<f64>();
        }
        let leap = |length: f64| {
            let of_array = |index: usize| {
                let beyond = entries(index).map(|(latest, slope, curve)| {
                    let value =
                        latest + 2.0 * (length - 1.0) * slope + (length * length - 1.0) * curve;
                    if first[index].is_positive { value.max(0.01 * latest) } else { value }
                });
                beyond.collect()
            };
            Some((path[2].with_parameters((0..first.len()).map(of_array).collect())?, length))
        };
        let longest = Some((speed / bend).sqrt()).filter(|length| !length.is_nan())?.min(reach);
        std::iter::successors(Some(longest), |length| Some(length / 2.0))
            .take_while(|&length| length > 1.1)
            .find_map(leap)
    }
}
