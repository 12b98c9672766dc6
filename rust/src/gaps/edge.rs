//! The filter's Gaussians at the end of some rows, from which it can resume or forecast.

use super::belief::Belief;
use super::diffuse::Diffuse;
use super::filter::Filter;
use crate::data::{Edge, MissingLags};
use crate::error::{Error, Result};
use crate::simd::LANES;

impl Belief<'_> {
    /// `len` values of lags lie in rows of `width`.
    fn missing_lags(&self, len: usize, width: usize) -> MissingLags {
        let (window, prior) = (&self.window, &self.prior);
        let (design, size) = (&window.dynamics.design, window.cells.len());
        let states = 0..window.dynamics.num_states;
        let mean =
            |k| (0..size).map(|i| window.terms[window.cells[i]] + prior.mean(k, i)).collect();
        let covariance =
            |k| (0..size * size).map(|at| prior.get(k, at / size, at % size)).collect();
        MissingLags {
            positions: window.cells.iter().map(|&i| design.lag_position(i, len, width)).collect(),
            means: states.clone().map(mean).collect(),
            covariances: states.map(covariance).collect(),
            diffuse: self.diffuse.directions.clone(),
            diffuse_age: self.diffuse.age,
            opening: window.opening,
        }
    }

    /// `state` is a likely one, whose means make good references.
    fn resume(&mut self, own: &MissingLags, lags: &[f64], width: usize, state: usize) {
        let (window, size) = (&mut self.window, own.positions.len());
        let dynamics = window.dynamics;
        window.cells.clear();
        for cell in 0..dynamics.num_lagged() {
            let position = dynamics.design.lag_position(cell, lags.len(), width);
            window.terms[cell] = lags[position];
            if own.positions.contains(&position) {
                window.terms[cell] = own.means[state][window.cells.len()];
                window.cells.push(cell);
            }
        }
        (window.num_lagged, window.opening) = (size, own.opening);
        self.prior.resize(dynamics.num_blocks, size);
        for lane in 0..dynamics.num_blocks * LANES {
            let k = lane.min(dynamics.num_states - 1);
            self.prior.set(lane, |i, j| match (i < size, j < size) {
                (true, _) => own.covariances[k][i * size + j],
                (_, true) => own.means[k][j] - own.means[state][j],
                _ => 0.0,
            });
        }
        self.diffuse = Diffuse { directions: own.diffuse.clone(), age: own.diffuse_age };
    }
}

impl Filter<'_> {
    pub fn edge(&self) -> Edge {
        let of_part = |own: &Belief| own.missing_lags(self.lags.len(), self.outputs.len());
        Edge { lags: self.lags.clone(), parts: self.beliefs.iter().map(of_part).collect() }
    }

    pub(super) fn resume(&mut self, edge: &Edge) -> Result<()> {
        let (len, width) = (self.lags.len(), self.outputs.len());
        let suits = |(belief, own): (&Belief, &MissingLags)| {
            let design = &belief.window.dynamics.design;
            let positions = (0..design.num_lagged()).map(|i| design.lag_position(i, len, width));
            positions.filter(|at| own.positions.contains(at)).count() == own.positions.len()
        };
        if edge.parts.len() != self.beliefs.len()
            || !self.beliefs.iter().zip(&edge.parts).all(suits)
        {
            return Err(Error::Invalid(Edge::OF_ANOTHER_MODEL.into()));
        }
        self.lags.copy_from_slice(&edge.lags);
        let state = self.states.likeliest();
        for (belief, own) in self.beliefs.iter_mut().zip(&edge.parts) {
            belief.resume(own, &edge.lags, width, state);
        }
        Ok(())
    }
}
