//! An initial distribution that is a vector of probabilities.

use std::sync::Arc;

use super::{Initial, InitialKind, Transitions};
use crate::data::{Frame, Inputs};
use crate::error::Result;
use crate::parameters::{Axis, Declaration, Definition, Domain};
use crate::regression::Sums;
use crate::simd::{LANES, Lanes};

pub const INITIAL: InitialKind = InitialKind {
    name: "initial",
    parameters: &[Declaration::new("init", "probability", &[Axis::Destination], Domain::Simplex)],
    build,
};

struct Vector {
    /// The state of each entry of the parameter.
    states: Vec<usize>,
    /// For every state.
    probabilities: Vec<f64>,
    logs: Vec<f64>,
}

fn build(definition: &Definition, transitions: &Arc<dyn Transitions>) -> Result<Arc<dyn Initial>> {
    let init = &definition["init"];
    let states: Vec<usize> = init.places().collect();
    let mut probabilities = vec![0.0; transitions.num_states()];
    states.iter().zip(&init.values).for_each(|(&state, &value)| probabilities[state] = value);
    Ok(Arc::new(Vector {
        logs: probabilities.iter().map(|p| p.ln()).collect(),
        states,
        probabilities,
    }))
}

impl Vector {
    fn counts(&self, starts: &[f64]) -> Vec<f64> {
        self.states.iter().map(|&state| starts[state]).collect()
    }
}

impl Initial for Vector {
    fn log_probabilities(&self, _frame: &Frame, out: &mut [Lanes]) -> Result<()> {
        out.iter_mut().zip(&self.logs).for_each(|(out, &log)| *out = Lanes([log; LANES]));
        Ok(())
    }

    fn probabilities(&self, _inputs: &Inputs) -> Result<Vec<f64>> {
        Ok(self.probabilities.clone())
    }

    fn maximize(&self, starts: &[f64], _sums: &Sums, next: &mut Definition) -> Result<()> {
        next["init"].fit_counts(self.counts(starts));
        Ok(())
    }

    fn gradient(&self, starts: &[f64], _sums: &Sums, out: &mut Definition) -> Result<()> {
        out["init"].values = self.counts(starts);
        Ok(())
    }
}
