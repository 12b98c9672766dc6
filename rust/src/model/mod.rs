//! A chain and its emissions put together, with one file for each thing that can be computed from them.

mod boundary;
mod bridged;
mod decode;
mod filter;
mod forecast;
mod health;
mod horizon;
mod levels;
mod online;
mod predictive;
mod quantiles;
mod responses;
mod resting_point;
mod sample;
mod scored;
mod shortfall;
mod smooth;
mod statistics;
mod step;
mod surprise;
#[cfg(test)]
mod tests;
mod visits;

use std::ops::Range;
use std::sync::Arc;

pub use boundary::Reads;
pub use filter::FilterOutputs;
pub use health::StateHealth;
pub use horizon::Goal;
pub use online::OnlineFilter;
pub use predictive::normal_score;
pub use quantiles::Bisection;
pub use resting_point::resting_point;
pub use scored::scored_rows;
pub use smooth::{Collect, SmoothOutputs};
pub use statistics::Statistics;
pub use surprise::Surprise;

use crate::data::{Design, Frame, Support};
use crate::emissions::{self, Emissions};
use crate::error::{Error, Result};
use crate::inference::{Chain, DensityRows, Form, Matrix, StateMap};
use crate::parameters::{Argument, Axis, Declaration, Definition, Kind, Prior};
use crate::simd::*;
use crate::transitions::{self, MarkovChain};

/// Each thread's workspace takes about 10 kB for a state.
const MAX_STATES: usize = 100_000;

#[derive(Clone)]
pub struct Model {
    /// Its children are `init`, `trans` and `emissions`.
    pub definition: Definition,
    pub chain: MarkovChain,
    pub emissions: Arc<dyn Emissions>,
    supports: Arc<[Support]>,
}

/// The name and the parameters of a kind of part, from whichever registry has it.
pub fn declarations(kind: &str) -> Result<(&'static str, &'static [Declaration])> {
    fn find<B>(registry: &[Kind<B>], name: &str) -> Result<(&'static str, &'static [Declaration])> {
        Kind::find(registry, name).map(|kind| (kind.name, kind.parameters))
    }
    find(emissions::KINDS, kind)
        .or_else(|_| find(transitions::KINDS, kind))
        .or_else(|_| find(transitions::INITIAL_KINDS, kind))
        .or_else(|_| find(transitions::DURATION_KINDS, kind))
}

/// A part of any kind, with no place in a model yet.
pub fn define(kind: &str, arguments: Vec<Argument>, prior: Prior) -> Result<Definition> {
    let (kind, declarations) = declarations(kind)?;
    Definition::read(kind, declarations, arguments, prior)
}

impl Model {
    /// From plain probabilities, with `trans` by rows, and emissions that are placed already.
    pub fn with_constant_chain(
        init: Vec<f64>,
        trans: Vec<f64>,
        emissions: Definition,
    ) -> Result<Self> {
        let size = init.len();
        let part = |kind, name, shape: &[usize], values| {
            define(kind, vec![Argument::new(name, shape, values)], Prior::Flat)?.placed(
                name,
                0..0,
                Vec::new(),
                Vec::new(),
            )
        };
        Self::new(
            size,
            [
                part("initial", "init", &[size], init)?,
                part("matrix", "trans", &[size; 2], trans)?,
                emissions,
            ],
        )
    }

    /// From the initial distribution, the transitions and the emissions, each placed already.
    pub fn new(num_states: usize, parts: [Definition; 3]) -> Result<Self> {
        if !(1..=MAX_STATES).contains(&num_states) {
            return Err(Error::Invalid(format!(
                "a model must have from 1 to {MAX_STATES} states, got {num_states}"
            )));
        }
        let num_outputs = parts.iter().map(|part| part.design.outputs.end).max().unwrap_or(0);
        let definition =
            Definition::default().placed("", 0..num_outputs, Vec::new(), parts.into())?;
        for part in definition.parts().into_iter().filter(|part| !part.parameters.is_empty()) {
            if part.path.is_empty() || part.size(Axis::State).is_some_and(|size| size != num_states)
            {
                return Err(Error::Invalid(format!(
                    "each part needs its place, and {num_states} states"
                )));
            }
        }
        let parts = &definition.children;
        let emissions = emissions::build(&parts[2])?;
        let chain = MarkovChain::new(&parts[0], &parts[1], num_states, emissions.runs())?;
        let supports =
            emissions.design().outputs.clone().map(|column| emissions.support(column)).collect();
        Ok(Self { definition, chain, emissions, supports })
    }

    /// With parameters of the same layout.
    pub fn with_definition(&self, definition: Definition) -> Result<Self> {
        let parts = &definition.children;
        let chain =
            MarkovChain::new(&parts[0], &parts[1], self.num_model_states(), self.chain.runs)?;
        self.with_chain(definition, chain)
    }

    fn with_chain(&self, definition: Definition, chain: MarkovChain) -> Result<Self> {
        let emissions = emissions::build(&definition.children[2])?;
        Ok(Self { definition, chain, emissions, supports: self.supports.clone() })
    }

    /// The same model, whose filter and forecast give the weights that predictions mix by.
    pub fn by_emitting_state(&self) -> Self {
        Self { chain: self.chain.by_emitting_state(), ..self.clone() }
    }

    /// All that its parts read.
    pub fn design(&self) -> &Design {
        &self.definition.design
    }

    /// What each of the innermost emissions reads.
    fn emission_designs(&self) -> impl Iterator<Item = &Design> {
        let parts = self.definition.children[2].parts().into_iter();
        parts.filter(|part| part.children.is_empty()).map(|part| &*part.design)
    }

    /// The number of columns of `obs` that it reads.
    pub fn num_outputs(&self) -> usize {
        self.design().outputs.end
    }

    pub fn log_prior(&self) -> f64 {
        self.definition.log_prior() + self.emissions.own_log_prior()
    }

    /// With every free probability or rate that reads no regressor at `least` or more.
    pub fn floored(&self, least: f64) -> Result<Self> {
        let mut definition = self.definition.clone();
        definition.raise_to_floor(least);
        let mut pairs = definition.all_parameters().zip(self.definition.all_parameters());
        if pairs.all(|(new, old)| new.values == old.values) {
            return Ok(self.clone());
        }
        drop(pairs);
        self.with_definition(definition)
    }

    pub fn halfway_to(&self, other: &Self) -> Option<Self> {
        self.with_definition(self.definition.halfway_to(&other.definition)?).ok()
    }

    /// SQUAREM's extrapolation along three successive EM iterates, and its length, at most `reach`.
    pub fn extrapolate(path: [&Self; 3], reach: f64) -> Option<(Self, f64)> {
        Definition::extrapolate(path.map(|model| &model.definition), reach, |beyond| {
            path[2].with_definition(beyond).ok()
        })
    }
}

impl Chain for Model {
    fn num_states(&self) -> usize {
        self.chain.num_states()
    }

    fn state_map(&self) -> Option<&StateMap> {
        self.chain.state_map()
    }

    fn num_lags(&self) -> usize {
        self.design().num_lags
    }

    fn supports(&self) -> &[Support] {
        &self.supports
    }

    fn density_cost(&self) -> usize {
        self.num_emitting_states() * (4 + self.emissions.cost())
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

    fn density_rows(&self, frame: &Frame, form: Form, out: DensityRows) -> bool {
        self.emissions.density_rows(frame, form, out)
    }

    fn relative_densities(
        &self,
        frame: &Frame,
        steps: Range<usize>,
        out: &mut [Lanes],
        shifts: &mut [Lanes],
    ) -> bool {
        self.emissions.relative_densities(frame, steps, out, shifts)
    }

    fn log_densities(
        &self,
        frame: &Frame,
        steps: Range<usize>,
        out: &mut [Lanes],
        scored: &mut [u8],
    ) {
        let out = &mut out[..self.num_emitting_states() * STRIDE];
        self.emissions.scored(frame, steps.clone(), scored);
        self.emissions.log_densities(frame, steps, scored, out);
        if scored.iter().fold(ALL_LANES, |all, lanes| all & lanes) != ALL_LANES {
            vectorized!(|s| for (t, &lanes) in
                scored.iter().enumerate().filter(|(_, lanes)| **lanes != ALL_LANES)
            {
                let unscored = mask(s, !lanes);
                for column in out.chunks_mut(STRIDE) {
                    column[t].store_where(unscored, splat(s, 0.0));
                }
            });
        }
    }
}
