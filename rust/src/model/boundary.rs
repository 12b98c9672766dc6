//! Whether data has the tables that a model reads. Nothing that comes from outside is taken on trust.

use super::Model;
use crate::data::{Data, Source};
use crate::emissions::PRECOMPUTED;
use crate::error::{Error, Result};
use crate::inference::Chain;
use crate::transitions::GIVEN;

/// Which of the tables that depend on the work at hand it reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reads {
    /// The recursions.
    Everything,
    /// Sampling and forecasts, which make their own outputs.
    Chain,
    /// The probabilities of starts and transitions, which may read lags.
    Transitions,
    /// Work on each row alone, for which the chain plays no role.
    Rows,
    /// Likewise, under given state probabilities.
    WeightedRows,
}

impl Model {
    pub fn require_tables(&self, data: &Data, reads: Reads) -> Result<()> {
        let (size, parts) = (self.chain.transitions.num_states(), self.definition.parts());
        let has_kind = |name: &str| parts.iter().any(|part| part.kind == name);
        let reads_chain = !matches!(reads, Reads::Rows | Reads::WeightedRows);
        let reads_densities = matches!(reads, Reads::Everything | Reads::Rows);
        let is_there = |source: Source| data.table(source).width() > 0;
        let widths = [
            (Source::Obs, self.num_outputs(), reads != Reads::Chain && self.num_outputs() > 0),
            (
                Source::Precomputed,
                size,
                reads_densities && has_kind(PRECOMPUTED.name) && !is_there(Source::Densities),
            ),
            (Source::Densities, size, is_there(Source::Densities)),
            (Source::Transitions, size * size, reads_chain && has_kind(GIVEN.name)),
            (Source::Known, 1, is_there(Source::Known)),
            (Source::Weights, self.num_emitting_states(), reads == Reads::WeightedRows),
        ];
        let refusal = |name: &str, wanted: usize, got: usize| {
            Err(Error::Invalid(format!(
                "{name} must have {wanted} columns for this model, got {got}"
            )))
        };
        for (source, wanted, is_read) in widths {
            if is_read && data.table(source).width() != wanted {
                return refusal(source.name(), wanted, data.table(source).width());
            }
        }
        let num_controls = data.table(Source::Controls).width();
        if let Some(column) =
            self.design().controls.iter().max().filter(|&&column| column >= num_controls)
        {
            return refusal("controls", column + 1, num_controls);
        }
        if let Some(edge) = &data.edge {
            edge.require_sizes(self.num_outputs() * self.num_lags(), self.num_model_states())?;
        }
        let can_stretch =
            self.chain.transitions.as_semi_markov().is_some_and(|own| !own.durations.is_bounded());
        let is_stretched = |got: usize| {
            can_stretch
                && got.is_multiple_of(self.num_states())
                && (got / self.num_states()).is_power_of_two()
        };
        match data.starts.map(|starts| starts.num_columns()) {
            Some(got) if got != self.num_states() && !is_stretched(got) => {
                refusal("the starting distribution", self.num_states(), got)
            }
            _ => Ok(()),
        }
    }
}
