//! Passes that first integrate out any missing lags, and what only that integration can give.

use super::{Collect, Goal, Model, SmoothOutputs};
use crate::data::{Data, Design, Edge, Sink, Source};
use crate::error::{Error, Result};
use crate::gaps::{self, Gaps, Scope, Switching, mixture_moments};
use crate::inference::{self, Chain, Pass, Totals};
use crate::memory;

impl Model {
    fn switching(&self) -> Switching<'_> {
        Switching { whole: self, chain: &self.chain, emissions: &*self.emissions }
    }

    /// Whether the emissions that read `design` have their missing lags integrated out.
    pub(super) fn integrates(&self, design: &Design) -> bool {
        self.emissions.autoregressions().iter().any(|part| part.design().outputs == design.outputs)
    }

    /// None if no lag is missing that can be integrated out.
    pub(super) fn gaps<'a>(
        &'a self,
        data: &'a Data,
        keeps_edges: bool,
    ) -> Result<Option<Gaps<'a>>> {
        Gaps::integrate(self.switching(), data, Scope::Lagged, keeps_edges)
    }

    /// The number of rows that lack a lag or an output which is integrated out.
    pub fn num_near_gaps(&self, data: &Data) -> Result<usize> {
        Gaps::count_rows(self.switching(), data)
    }

    /// Runs a pass over all the data, and writes each sequence's score to `scores`.
    pub fn run<P: Pass>(
        &self,
        data: &Data,
        pass: &P,
        scores: Option<Sink>,
    ) -> Result<(Totals, P::Sum)> {
        match self.gaps(data, false)? {
            Some(gaps) => inference::run(self, &gaps.patched(), pass, scores),
            None => inference::run(self, data, pass, scores),
        }
    }

    /// Runs `work` on data whose missing lags are integrated out. It also returns each sequence
    /// that ends near a gap, and what is known of its last rows.
    pub fn with_edges<T>(
        &self,
        data: &Data,
        work: impl FnOnce(&Data) -> Result<T>,
    ) -> Result<(T, Vec<(usize, Edge)>)> {
        self.in_full(data, Goal::Resuming, |model, data| match model.gaps(data, true)? {
            Some(gaps) => Ok((work(&gaps.patched())?, gaps.edges)),
            None => Ok((work(data)?, Vec::new())),
        })
    }

    /// Writes `obs` to `out`, with the missing cells of Gaussian and Student's t parts drawn jointly,
    /// given a state for each row. Other missing cells stay NaN.
    pub fn draw_missing(
        &self,
        data: &Data,
        states: &[i64],
        seed: u64,
        out: &mut [f64],
    ) -> Result<()> {
        let possible = 0..self.num_model_states() as i64;
        if states.len() != data.num_rows() || !states.iter().all(|state| possible.contains(state)) {
            return Err(Error::Invalid("each row needs one of the model's states".into()));
        }
        gaps::draw_missing(self.switching(), data, states, seed, out)
    }

    /// Each cell's posterior mean and standard deviation. Returns whether the data has gaps.
    pub fn impute(&self, data: &Data, out: [Sink; 2]) -> Result<bool> {
        if self.emission_designs().any(|own| own.num_lags > 0 && !self.integrates(own)) {
            return Err(Error::Invalid(
                "impute cannot integrate out the lags of a mixture or of the mean-adjusted form; \
                 use GaussianEmissions or StudentTEmissions with lag_weights"
                    .into(),
            ));
        }
        self.in_full(data, Goal::Probabilities, |model, data| model.impute_as_is(data, out))
    }

    fn impute_as_is(&self, data: &Data, [means, deviations]: [Sink; 2]) -> Result<bool> {
        let (obs, size) = (data.table(Source::Obs), self.num_emitting_states());
        memory::require(8.0 * data.num_rows() as f64 * size as f64, "the states' probabilities")?;
        let gaps = Gaps::integrate(self.switching(), data, Scope::Every, false)?;
        let mut weights = vec![0.0; data.num_rows() * size];
        let outputs =
            SmoothOutputs { emitting: Some(Sink::new(&mut weights, size)), ..Default::default() };
        let (statistics, smoothed) =
            self.smooth_through(gaps.as_ref(), data, Collect::Starts, outputs, true)?;

        let table =
            ndarray::ArrayView2::from_shape((data.num_rows(), size), &weights).expect("rows");
        let weighted =
            Data { skips_gaps: true, ..data.clone() }.with(Source::Weights, table.into());
        self.for_each_mixture(&weighted, |row, _, mixture| {
            for column in mixture.columns.clone() {
                let [mean, variance] = match obs.get(row, column) {
                    value if !value.is_nan() => [value, 0.0],
                    _ if self.emissions.is_angle(column) => mixture.angle_moments(column),
                    _ => {
                        let (emissions, inputs) = (mixture.emissions, &mixture.inputs);
                        let present = mixture.weights.iter().enumerate().filter(|(_, w)| **w > 0.0);
                        mixture_moments(present.map(|(state, &weight)| {
                            let variance = emissions.covariance(state, inputs, [column; 2]);
                            (weight, [emissions.mean(state, inputs, column), variance])
                        }))
                    }
                };
                means.set(row, column, mean);
                deviations.set(row, column, variance.sqrt());
            }
        })?;
        gaps.map_or(Ok(()), |gaps| gaps.impute(&smoothed, [means, deviations]))?;
        Ok(statistics.has_gaps)
    }
}
