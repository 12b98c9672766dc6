//! Probabilities that each stand alone. One of exactly 0 or 1 is structural, and stays.

use super::{LEAST_PROBABILITY, NO_WEIGHT, Parameter, Slot};

/// Keeps a probability from becoming structural.
pub(super) fn inside(probability: f64) -> f64 {
    probability.clamp(LEAST_PROBABILITY, 1_f64.next_down())
}

impl Parameter {
    /// The M-step, from each entry's expected number of events and of trials.
    pub fn fit_shares(&mut self, events: &[f64], trials: &[f64]) -> Option<()> {
        let [mut events, mut trials] = [events, trials].map(<[f64]>::to_vec);
        self.ties.pool(&mut events);
        self.ties.pool(&mut trials);
        let shares = self.values.iter().enumerate().map(|(entry, &old)| {
            let stays = self.ties.slots[entry] == Slot::Fixed || trials[entry] < NO_WEIGHT;
            if stays { old } else { events[entry] / trials[entry] }
        });
        self.set(shares.collect())
    }

    pub fn gradient_of_shares(&self, events: &[f64], trials: &[f64]) -> Vec<f64> {
        let slope = |((&p, events), trials): ((&f64, &f64), &f64)| {
            if p > 0.0 && p < 1.0 { (events - p * trials) / (p * (1.0 - p)) } else { 0.0 }
        };
        self.values.iter().zip(events).zip(trials).map(slope).collect()
    }
}
