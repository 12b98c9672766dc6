//! Missing lags, integrated out. `docs/gaps.md` describes the method and its error.
//!
//! A filter that keeps a Gaussian over the missing lags for each state leaves log densities for the
//! rows near a gap, which the usual recursions then read. Given their smoothed probabilities, a
//! backward message turns the filter's Gaussians into posteriors, for statistics and imputation.

mod ahead;
mod backward;
mod belief;
mod diffuse;
mod draw;
mod edge;
mod filter;
mod forward;
mod impute;
mod others;
mod predict;
mod quadratic;
mod smoother;
mod states;
mod statistics;
mod stretches;
mod window;

pub use draw::{EdgeSampler, draw_missing};
pub use impute::mixture_moments;
pub use predict::Widened;

use crate::data::{Data, Edge, Patches, Source};
use crate::emissions::{Autoregression, Dynamics, Emissions};
use crate::error::Result;
use crate::inference::Chain;
use crate::transitions::MarkovChain;

/// A model, by its sides.
#[derive(Clone, Copy)]
pub struct Switching<'a> {
    pub whole: &'a dyn Chain,
    pub chain: &'a MarkovChain,
    pub emissions: &'a dyn Emissions,
}

/// Which Gaussian parts have their missing cells integrated out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// Those whose outputs something reads as lags.
    Lagged,
    Every,
}

/// The gaps of some data under one model.
pub struct Gaps<'a> {
    model: Switching<'a>,
    data: &'a Data<'a>,
    parts: Vec<(Autoregression<'a>, &'a Dynamics)>,
    patches: Patches,
    /// For each stretch, the filtered distribution of the chain states at the row before it.
    before: Vec<f64>,
    /// Each sequence whose last lags have gaps, and what is known of them.
    pub edges: Vec<(usize, Edge)>,
}

impl Switching<'_> {
    fn is_recurrent(&self) -> bool {
        self.chain.transitions.varying().is_some_and(|varying| varying.design().num_lags > 0)
    }
}

impl<'a> Gaps<'a> {
    /// Finds the gaps and filters through them. None if there is nothing to integrate out.
    pub fn integrate(
        model: Switching<'a>,
        data: &'a Data<'a>,
        scope: Scope,
        keeps_edges: bool,
    ) -> Result<Option<Self>> {
        let Some(mut new) = Self::find(model, data, scope)? else { return Ok(None) };
        new.filter(keeps_edges)?;
        Ok(Some(new))
    }

    fn find(model: Switching<'a>, data: &'a Data<'a>, scope: Scope) -> Result<Option<Self>> {
        let num_lags = model.whole.num_lags();
        if scope == Scope::Lagged && num_lags + data.required_lags == 0
            || data.patches.is_some()
            || data.skips_gaps
            || data.table(Source::Densities).width() > 0
            || model.whole.num_emitting_states() != model.whole.num_model_states()
        {
            return Ok(None);
        }
        let mut parts = model.emissions.autoregressions();
        if parts.is_empty() || !stretches::has_gaps(data)? {
            return Ok(None);
        }
        if scope == Scope::Lagged && !model.is_recurrent() {
            parts.retain(|part| part.design().num_lags > 0);
        }
        let columns: Vec<_> = parts.iter().map(|part| part.design().outputs.clone()).collect();
        let patches = Patches {
            stretches: stretches::find(data, &columns, num_lags)?,
            openings: stretches::openings(data),
            columns,
            ..Patches::default()
        };
        if patches.stretches.is_empty() && patches.openings.is_empty() {
            return Ok(None);
        }
        let parts =
            parts.into_iter().map(|own| Ok((own, own.dynamics()?))).collect::<Result<_>>()?;
        Ok(Some(Self { model, data, parts, patches, before: Vec::new(), edges: Vec::new() }))
    }

    /// The number of rows that lack a lag or an output which would be integrated out.
    pub fn count_rows(model: Switching<'a>, data: &'a Data<'a>) -> Result<usize> {
        Ok(Self::find(model, data, Scope::Lagged)?.map_or(0, |own| own.num_rows()))
    }

    /// The data as the recursions should see it.
    pub fn patched(&self) -> Data<'_> {
        Data { patches: Some(&self.patches), ..self.data.clone() }
    }

    /// The number of rows in all stretches.
    pub fn num_rows(&self) -> usize {
        self.patches.num_rows()
    }

    fn num_states(&self) -> usize {
        self.model.whole.num_model_states()
    }

    fn width(&self) -> usize {
        self.data.table(Source::Obs).width()
    }
}
