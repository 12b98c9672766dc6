//! Errors on their way between Python and the core.

use pyo3::exceptions::{PyMemoryError, PyValueError};
use pyo3::prelude::*;

use crate::error::{Error, Result};

pyo3::import_exception!(rhmm._errors, HookResultError);
pyo3::import_exception!(rhmm._errors, ImpossibleDataError);

impl From<PyErr> for Error {
    fn from(error: PyErr) -> Self {
        let has_diverged = Python::attach(|py| {
            error.is_instance_of::<HookResultError>(py)
                || error.is_instance_of::<ImpossibleDataError>(py)
        });
        if has_diverged { Self::Diverged(error.into()) } else { Self::Caller(error.into()) }
    }
}

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Caller(inner) | Error::Diverged(inner) => inner
                .downcast::<Self>()
                .map_or_else(|other| PyValueError::new_err(other.to_string()), |ours| *ours),
            Error::Impossible { sequence, step } => ImpossibleDataError::new_err((sequence, step)),
            Error::Memory(message) => PyMemoryError::new_err(message),
            other => PyValueError::new_err(other.to_string()),
        }
    }
}

/// Lets the user's layout name the row or the sequence that an error is about.
pub fn explain(error: Error, layout: &Bound<'_, PyAny>) -> PyErr {
    let explained = match error {
        Error::Value { argument, row, column, value, expected } => {
            layout.call_method1("bad_value", (argument, row, column, value, expected))
        }
        Error::Impossible { sequence, step } => layout.call_method1("impossible", (sequence, step)),
        other => return other.into(),
    };
    explained.map_or_else(|failure| failure, PyErr::from_value)
}

pub fn check_signals() -> Result<()> {
    Ok(Python::try_attach(|py| py.check_signals()).unwrap_or(Ok(()))?)
}
