//! Lets tests choose a kernel, and see which shortcuts have run.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::shortcuts::{self, Kernel};

#[pyfunction]
pub fn shortcuts_taken() -> Vec<String> {
    shortcuts::taken().iter().map(|shortcut| format!("{shortcut:?}")).collect()
}

#[pyfunction]
pub fn set_kernel(name: &str) -> PyResult<()> {
    shortcuts::set_kernel(match name {
        "cheaper" => Kernel::Cheaper,
        "segments" => Kernel::Segments,
        "states" => Kernel::States,
        _ => return Err(PyValueError::new_err(format!("there is no kernel named {name:?}"))),
    });
    Ok(())
}
