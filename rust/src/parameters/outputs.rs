//! One output of a part whose outputs are independent, as a part of its own.

use std::sync::Arc;

use super::{Definition, Layout, Parameter, ties};
use crate::data::Design;

impl Layout {
    /// The entries of one output, which is the second axis.
    fn entries_of(&self, output: usize) -> Vec<usize> {
        let run: usize = self.shape[2..].iter().product();
        (0..self.fixed.len()).filter(|entry| entry / run % self.shape[1] == output).collect()
    }
}

impl Definition {
    /// No parameter may be tied across outputs.
    pub fn of_output(&self, output: usize) -> Self {
        let narrowed = |own: &Parameter| {
            let mut new = own.picked(&own.entries_of(output), None);
            Arc::make_mut(&mut new.layout).shape[1] = 1;
            new
        };
        let mut parameters: Vec<_> = self.parameters.iter().map(narrowed).collect();
        ties::tie(&mut parameters, self.ridge() > 0.0);
        let column = self.design.outputs.start + output;
        let design = Design { outputs: column..column + 1, ..Design::clone(&self.design) };
        Self { parameters, design: Arc::new(design), ..self.clone() }
    }

    /// Takes back the values of what `of_output` gave.
    pub fn set_output(&mut self, output: usize, part: &Self) {
        for (whole, own) in self.parameters.iter_mut().zip(&part.parameters) {
            for (entry, &value) in whole.entries_of(output).into_iter().zip(&own.values) {
                whole.values[entry] = value;
            }
        }
    }
}
