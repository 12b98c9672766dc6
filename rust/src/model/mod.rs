//! A chain and its emissions put together, and everything that can be computed from one.

mod decode;
mod filter;
mod forecast;
mod health;
mod information;
mod levels;
mod online;
mod parameters;
mod predictive;
mod sample;
mod smooth;
mod statistics;
mod step;
mod surprise;

use std::ops::Range;

pub use filter::FilterOutputs;
pub use health::StateHealth;
pub use information::{Nudge, inverse_root};
pub use online::OnlineFilter;
pub use predictive::normal_score;
pub use smooth::{Collect, SmoothOutputs};
pub use statistics::Statistics;
pub use surprise::Surprise;

use crate::data::{CostlyGap, Data, Frame, Support, costly_gap};
use crate::emissions::Part;
use crate::error::Result;
use crate::inference::{Chain, Matrix};
use crate::regression::{Coefficients, Design};
use crate::simd::*;
use crate::transitions::StateChain;

#[derive(Clone)]
pub struct Model {
    pub chain: StateChain,
    /// Independent given the state, in the order of their columns. With none, the data holds the
    /// log densities.
    pub parts: Vec<Part>,
    supports: Vec<Support>,
    num_lags: usize,
}

impl Model {
    pub fn new(chain: StateChain, parts: Vec<Part>) -> Self {
        let supports = parts
            .iter()
            .flat_map(|part| part.coefficients().design.outputs.clone().map(|_| part.support()));
        let mut model = Self { supports: supports.collect(), chain, parts, num_lags: 0 };
        model.num_lags = model.designs().map(|design| design.num_lags).max().unwrap_or(0);
        model
    }

    /// Those of the parts, and then those of the transitions.
    fn regressions(&self) -> impl Iterator<Item = &Coefficients> {
        let logit = self.chain.logit().map(|logit| &logit.coefficients);
        self.parts.iter().map(|part| part.coefficients()).chain(logit)
    }

    fn designs(&self) -> impl Iterator<Item = &Design> {
        self.regressions().map(|coefficients| &*coefficients.design)
    }

    /// The number of columns of `obs` that it reads.
    pub fn num_outputs(&self) -> usize {
        self.designs().map(|design| design.outputs.end).max().unwrap_or(0)
    }

    pub fn costly_gap(&self, data: &Data) -> Option<CostlyGap> {
        let mut designs =
            self.designs().take(self.parts.len()).filter(|design| design.num_regressors() > 0);
        designs.find_map(|design| {
            costly_gap(data, design.outputs.clone(), design.num_lags, &design.controls)
        })
    }
}

impl Chain for Model {
    fn num_states(&self) -> usize {
        self.chain.init.len()
    }

    fn num_lags(&self) -> usize {
        self.num_lags
    }

    fn supports(&self) -> &[Support] {
        &self.supports
    }

    fn density_cost(&self) -> usize {
        self.num_states() * (4 + self.parts.iter().map(|part| part.cost()).sum::<usize>())
    }

    fn matrix(&self) -> Option<&Matrix> {
        self.chain.matrix()
    }

    fn log_start(&self, frame: &Frame, out: &mut [Lanes]) -> Result<()> {
        self.chain.log_start(frame, out)
    }

    fn log_transitions(
        &self,
        frame: &Frame,
        origin: usize,
        steps: Range<usize>,
        out: &mut [Lanes],
    ) -> Result<()> {
        self.chain.log_transitions(frame, origin, steps, out)
    }

    fn relative_densities(
        &self,
        frame: &Frame,
        steps: Range<usize>,
        out: &mut [Lanes],
        shifts: &mut [Lanes],
    ) -> bool {
        matches!(&self.parts[..], [part] if part.relative_densities(frame, steps, out, shifts))
    }

    fn log_densities(
        &self,
        frame: &Frame,
        steps: Range<usize>,
        out: &mut [Lanes],
        evidence: &mut [u8],
    ) {
        let usable = &mut [0; CHUNK][..steps.len()];
        let mut more = None;
        if self.parts.is_empty() {
            out.fill(Lanes::ZERO);
        }
        for (index, part) in self.parts.iter().enumerate() {
            part.coefficients().design.usable(frame, steps.clone(), usable);
            evidence.iter_mut().zip(&*usable).for_each(|(any, lanes)| *any |= lanes);
            if index > 0 {
                let more = &mut **more.get_or_insert_with(|| scratch::<Lanes>(out.len()));
                part.log_densities(frame, steps.clone(), usable, more);
                vectorized!(|s| {
                    for (out, more) in out.chunks_mut(STRIDE).zip(more.chunks(STRIDE)) {
                        for ((out, more), &lanes) in out.iter_mut().zip(more).zip(&*usable) {
                            out.add(only(mask(s, lanes), more.load(s)));
                        }
                    }
                });
                continue;
            }
            part.log_densities(frame, steps.clone(), usable, out);
            if usable.iter().fold(ALL_LANES, |all, lanes| all & lanes) != ALL_LANES {
                vectorized!(|s| {
                    for (t, &lanes) in
                        usable.iter().enumerate().filter(|(_, lanes)| **lanes != ALL_LANES)
                    {
                        let unusable = mask(s, !lanes);
                        for state in 0..self.num_states() {
                            out[state * STRIDE + t].store_where(unusable, splat(s, 0.0));
                        }
                    }
                });
            }
        }
    }
}
