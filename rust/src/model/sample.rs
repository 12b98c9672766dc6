//! Draws of states and outputs from the model.

use rand::RngExt;

use super::Model;
use super::step::Stepper;
use crate::data::{Data, Sink};
use crate::error::Result;
use crate::gaps::EdgeSampler;
use crate::random::{self, pick};
use crate::{parallel, simd};

/// A task draws about this many rows, and a long sequence checks for interrupts as often.
const BATCH_ROWS: usize = 4096;

impl Model {
    /// Draws each of the data's sequences as many times as `states` has room for.
    pub fn sample(
        &self,
        data: &Data,
        seed: u64,
        states: &mut [i64],
        obs: &mut [f64],
    ) -> Result<()> {
        if let Some(wider) = self.widened_for(data)? {
            return wider.sample(data, seed, states, obs);
        }
        let (num_rows, num_sequences, width) =
            (data.num_rows(), data.ends.len(), self.num_outputs());
        let num_draws = states.len() / num_rows * num_sequences;
        let tasks: Vec<_> =
            simd::chunks(num_draws, (BATCH_ROWS * num_sequences).div_ceil(num_rows)).collect();
        let (states, obs) = (Sink::new(states, 1), Sink::new(obs, width));
        let edge = data.edge.as_deref().map(EdgeSampler::new);
        parallel::map(tasks.len(), true, |task| {
            let (mut stepper, mut outputs) = (Stepper::new(self, data), vec![0.0; width]);
            let mut start: Option<(usize, Vec<usize>, Vec<f64>)> = None;
            for draw in tasks[task].clone() {
                let (sequence, first_row) = (draw % num_sequences, draw / num_sequences * num_rows);
                let mut generator = random::stream(seed, draw);
                stepper.begin(sequence);
                if start.as_ref().is_none_or(|(own, ..)| *own != sequence) {
                    let possible =
                        stepper.start(sequence)?.into_iter().enumerate().filter(|(_, p)| *p > 0.0);
                    let (states, probabilities) = possible.unzip();
                    start = Some((sequence, states, probabilities));
                }
                let (_, firsts, probabilities) = start.as_ref().expect("just found");
                let mut state =
                    firsts.get(pick(probabilities, generator.random())).copied().unwrap_or(0);
                for (step, row) in data.rows_of(sequence).enumerate() {
                    if (first_row + row) % BATCH_ROWS == 0 {
                        parallel::checkpoint()?;
                    }
                    stepper.seek(row);
                    let origin = self.chain.model_state(state);
                    if step > 0 || data.resumed {
                        let (next, probabilities) = stepper.transitions(state);
                        state = next[pick(probabilities, generator.random())];
                    }
                    if let Some(edge) = edge.as_ref().filter(|_| step == 0) {
                        edge.draw(origin, &mut generator, &mut stepper.lags);
                    }
                    let (shown, emitting) =
                        (self.chain.model_state(state), self.chain.emitting_state(state));
                    self.emissions.sample(
                        emitting,
                        &stepper.inputs(),
                        &mut generator,
                        &mut outputs,
                    );
                    stepper.push(&outputs);
                    states.set(first_row + row, 0, shown as i64);
                    obs.set_row(first_row + row, &outputs);
                }
            }
            Ok(())
        })
        .map(drop)
    }
}
