//! What missing lags do to each row's prediction from the rows before it.

use super::Gaps;
use super::belief::Belief;
use super::diffuse::net;
use super::filter::Filter;
use crate::data::Stretch;
use crate::error::Result;

impl Belief<'_> {
    /// An output's mean in a state, and the factor by which the missing lags widen its noise. Both
    /// are NaN if it is diffuse, or the row has no distribution.
    fn prediction(&self, state: usize, output: usize) -> [f64; 2] {
        let (window, size) = (&self.window, self.window.num_lagged);
        let weights = window.dynamics.weights(state, output);
        let weight = |i: usize| weights[window.cells[i]];
        let is_read =
            |direction: &Vec<f64>| net((0..size).map(|i| weight(i) * direction[i])) != 0.0;
        if !window.is_modelled
            || self.diffuse.directions.get(state).is_some_and(|own| own.iter().any(is_read))
        {
            return [f64::NAN; 2];
        }
        let (mut mean, mut variance) = (window.mean(state, output), 0.0);
        for i in 0..size {
            mean += weight(i) * self.prior.mean(state, i);
            variance +=
                weight(i) * (0..size).map(|j| weight(j) * self.prior.get(state, i, j)).sum::<f64>();
        }
        [mean, (1.0 + variance.max(0.0) / window.dynamics.noise[state][[output; 2]]).sqrt()]
    }
}

/// One output of a row that lacks some of its lags.
pub struct Widened<'a> {
    pub row: usize,
    pub column: usize,
    /// For each state: the mean, and the factor on the standard deviation or scale.
    pub states: &'a [[f64; 2]],
}

impl Gaps<'_> {
    pub fn for_each_prediction(&self, visit: impl Fn(Widened) + Sync) -> Result<()> {
        let of_stretch = |stretch: &Stretch, filter: &mut Filter, states: &mut Vec<[f64; 2]>| {
            for (position, row) in (stretch.first..).zip(stretch.rows.clone()) {
                filter.predict()?;
                for belief in filter.beliefs.iter().filter(|own| own.window.num_lagged > 0) {
                    for (output, column) in
                        belief.window.dynamics.design.outputs.clone().enumerate()
                    {
                        states.clear();
                        states.extend((0..self.num_states()).map(|k| belief.prediction(k, output)));
                        visit(Widened { row, column, states });
                    }
                }
                filter.reweigh(position);
                filter.settle();
            }
            Ok(())
        };
        self.replay(Vec::new, of_stretch, |_| {}).map(drop)
    }
}
