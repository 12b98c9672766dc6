//! What a pass asks the recursions for.

use crate::data::Sink;

#[derive(Clone, Copy)]
pub enum Recursion<'a> {
    Likelihood,
    Filter,
    Smooth,
    Paths(Paths<'a>),
}

impl Recursion<'_> {
    pub(super) fn is_viterbi(&self) -> bool {
        matches!(self, Self::Paths(Paths { seed: None, .. }))
    }

    /// Whether it returns over the rows once the forward recursion has passed them.
    pub(super) fn goes_back(&self) -> bool {
        matches!(self, Self::Smooth | Self::Paths(_))
    }

    /// Whether it can begin at both ends of a sequence.
    pub(super) fn is_symmetric(&self) -> bool {
        matches!(self, Self::Likelihood | Self::Smooth) || self.is_viterbi()
    }

    pub(super) fn keep(&self) -> Keep {
        match self {
            Self::Likelihood => Keep::Nothing,
            Self::Filter | Self::Paths(_) => Keep::Filtered,
            Self::Smooth => Keep::All,
        }
    }

    /// The size of what travels backward over a cut: a posterior, or a state for each path.
    pub(super) fn backward_width(&self, num_states: usize) -> usize {
        match self {
            Self::Likelihood | Self::Filter => 0,
            Self::Smooth => num_states,
            Self::Paths(paths) => paths.count,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Paths<'a> {
    /// Viterbi has none.
    pub seed: Option<u64>,
    pub count: usize,
    /// Path after path, each of `num_rows` integers.
    pub out: Sink<'a>,
    pub num_rows: usize,
}

/// Where `Posterior::write_filter` puts each row's results. Probabilities are in model states.
#[derive(Clone, Copy, Default)]
pub struct FilterSinks<'a> {
    pub filtered: Option<Sink<'a>>,
    pub predicted: Option<Sink<'a>>,
    /// Each row's log density given the rows before it.
    pub log_densities: Option<Sink<'a>>,
}

/// Which rows of the trellis outlive their step.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd)]
pub enum Keep {
    Nothing,
    Filtered,
    All,
}
