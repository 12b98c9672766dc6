//! A model as a list of arrays, and models that lie between or beyond others.

use super::Model;
use crate::regression::Parameter;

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
