//! A constant transition matrix.

use std::sync::Arc;

use super::{Kind, Probabilities, Transitions};
use crate::error::Result;
use crate::inference::Matrix;
use crate::parameters::{Axis, Declaration, Definition, Domain};
use crate::regression::Sums;

pub const MATRIX: Kind = Kind {
    name: "matrix",
    parameters: &[Declaration::new(
        "trans",
        "probability",
        &[Axis::State, Axis::Destination],
        Domain::Simplex,
    )],
    build: |definition, _| {
        let trans = &definition["trans"];
        let pattern = trans.pattern.clone().expect("probabilities have a pattern");
        Ok(Arc::new(Matrix::new(pattern, trans.values.clone())))
    },
};

impl Transitions for Matrix {
    fn probabilities(&self) -> Probabilities<'_> {
        Probabilities::Constant(self)
    }

    fn maximize(&self, sums: &Sums, next: &mut Definition) -> Result<()> {
        next["trans"].fit_counts(sums.counts.clone());
        Ok(())
    }

    fn gradient(&self, sums: &Sums, out: &mut Definition) -> Result<()> {
        out["trans"].values.clone_from(&sums.counts);
        Ok(())
    }
}
