//! Everything that can go wrong, with the offending value.

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Memory(String),
    /// `row` counts through all sequences.
    #[error("{argument} has {value} at row {row}, column {column}; expected {expected}")]
    Value { argument: &'static str, row: usize, column: usize, value: f64, expected: String },
    #[error("sequence {sequence} has probability zero from step {step} on")]
    Impossible { sequence: usize, step: usize },
    /// A model's own numbers went bad, so a search may go on with its other starts.
    #[error(transparent)]
    Diverged(Box<dyn std::error::Error + Send + Sync>),
    /// Raised by the caller's own code, and handed back unchanged.
    #[error(transparent)]
    Caller(Box<dyn std::error::Error + Send + Sync>),
    #[error("stopped because another task failed")]
    Cancelled,
}

impl Error {
    pub fn overflow() -> Self {
        Self::Diverged("obs or controls are too large or too small to square; rescale them".into())
    }
}
