//! Gives a part its place in a model: its path, its columns of the data, and the parts inside it.

use std::ops::Range;
use std::sync::Arc;

use super::{Axis, Definition};
use crate::data::Design;
use crate::error::{Error, Result};

impl Definition {
    /// `outputs` are the columns of `obs` that it explains or takes lags of, and `controls` those
    /// of its control weights. It also counts as reading all that its children read.
    pub fn placed(
        &self,
        path: &str,
        outputs: Range<usize>,
        mut controls: Vec<usize>,
        children: Vec<Self>,
    ) -> Result<Self> {
        let own_outputs = self.size(Axis::Output).or(self.size(Axis::Class).map(|_| 1));
        let num_lagged = self.size(Axis::Lag).unwrap_or(0);
        let inner = || children.iter().map(|child| &child.design);
        if own_outputs.is_some_and(|count| count != outputs.len())
            || controls.len() != self.size(Axis::Control).unwrap_or(0)
            || inner().any(|own| {
                !own.outputs.is_empty()
                    && (own.outputs.start < outputs.start || own.outputs.end > outputs.end)
            })
        {
            return Err(Error::Invalid(format!(
                "{path} does not fit the columns that it is given"
            )));
        }
        if !num_lagged.is_multiple_of(outputs.len()) {
            return Err(Error::Invalid(format!(
                "{path}.lag_weights must have a multiple of D = {} columns, got {num_lagged}",
                outputs.len()
            )));
        }
        let num_lags =
            inner().map(|own| own.num_lags).fold(num_lagged / outputs.len().max(1), usize::max);
        for &column in inner().flat_map(|own| &own.controls) {
            if !controls.contains(&column) {
                controls.push(column);
            }
        }
        let design = Arc::new(Design { outputs, num_lags, controls, lags_controls: false });
        Ok(Self { path: path.into(), design, children, ..self.clone() })
    }
}
