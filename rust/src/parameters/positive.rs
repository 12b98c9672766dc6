//! The M-step of positive parameters that have no closed form, such as degrees of freedom.

use super::{Domain, NO_WEIGHT, Parameter, Slot};

impl Parameter {
    /// One damped Newton step. Each entry has the slope by its log, and minus the second derivative.
    pub fn step_in_logs(&mut self, derivatives: &[[f64; 2]]) -> Option<()> {
        let [slopes, curvatures] = [0, 1].map(|order| {
            let mut values: Vec<f64> = derivatives.iter().map(|pair| pair[order]).collect();
            self.ties.pool(&mut values);
            values
        });
        let improved = self.values.iter().enumerate().map(|(entry, &value)| {
            let resistance = curvatures[entry].max(0.0) + slopes[entry].abs();
            let stays = self.ties.slots[entry] == Slot::Fixed || resistance < NO_WEIGHT;
            if stays { value } else { value * (slopes[entry] / resistance).exp() }
        });
        self.set(improved.collect())
    }

    /// How many times a state's highest value fits into the highest allowed.
    pub fn upper_margin(&self, state: usize) -> Option<f64> {
        let Domain::Positive([_, highest]) = self.domain() else { return None };
        let own = self.values.chunks(self.values.len() / self.shape[0]).nth(state)?;
        own.iter().map(|value| highest / value).reduce(f64::min)
    }

    /// The slopes by the values, from those by their logs.
    pub fn gradient_of_logs(&self, derivatives: &[[f64; 2]]) -> Vec<f64> {
        self.values.iter().zip(derivatives).map(|(value, [slope, _])| slope / value).collect()
    }
}
