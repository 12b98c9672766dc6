//! Parameters as flat named arrays, the form in which they are blended, nudged and handed out.

use std::sync::Arc;

use super::{NO_EVIDENCE, Slot, Ties};

pub struct Parameter {
    pub name: &'static str,
    pub values: Vec<f64>,
    pub is_positive: bool,
}

impl Parameter {
    pub fn new<'a>(
        name: &'static str,
        values: impl IntoIterator<Item = &'a f64>,
        is_positive: bool,
    ) -> Self {
        Self { name, values: values.into_iter().copied().collect(), is_positive }
    }
}

/// New values for parameters, in the order in which they were listed.
pub type Values = std::vec::IntoIter<Vec<f64>>;

/// Positive parameters with no closed form, such as degrees of freedom.
#[derive(Clone, Default)]
pub struct PositiveParameters {
    pub values: Vec<f64>,
    pub ties: Arc<Ties>,
}

impl PositiveParameters {
    pub fn with_values(&self, values: Vec<f64>) -> Self {
        Self { values, ties: self.ties.clone() }
    }

    /// A damped Newton step in the logs. Each entry has a slope and a curvature in `derivatives`.
    pub fn improve(&self, derivatives: &[f64], [lowest, highest]: [f64; 2]) -> Self {
        let [slopes, curvatures] = [0, 1].map(|first| {
            let mut values: Vec<f64> = derivatives.iter().skip(first).step_by(2).copied().collect();
            self.ties.pool(&mut values);
            values
        });
        let improved = self.values.iter().enumerate().map(|(i, &value)| {
            let resistance = curvatures[i].max(0.0) + slopes[i].abs();
            if self.ties.slots[i] == Slot::Fixed || resistance < NO_EVIDENCE {
                return value;
            }
            (value * (slopes[i] / resistance).exp()).clamp(lowest.min(value), highest.max(value))
        });
        self.with_values(improved.collect())
    }

    pub fn gradient(&self, derivatives: &[f64]) -> Vec<f64> {
        self.values.iter().zip(derivatives.chunks(2)).map(|(value, pair)| pair[0] / value).collect()
    }
}
