//! A part of a model as plain data: its kind, its parameters, its prior and the parts inside it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use super::{Axis, Domain, Link, Parameter, Prior, ties};
use crate::data::Design;
use crate::error::{Error, Result};

#[derive(Clone, Default)]
pub struct Definition {
    pub kind: &'static str,
    /// Where users find it in its model, such as `emissions.1`.
    pub path: Arc<str>,
    pub parameters: Vec<Parameter>,
    pub prior: Prior,
    /// The columns of the data that it reads.
    pub design: Arc<Design>,
    pub children: Vec<Definition>,
}

impl Index<&str> for Definition {
    type Output = Parameter;

    fn index(&self, name: &str) -> &Parameter {
        self.get(name).expect("a declared parameter")
    }
}

impl IndexMut<&str> for Definition {
    fn index_mut(&mut self, name: &str) -> &mut Parameter {
        self.parameters.iter_mut().find(|own| own.name() == name).expect("a declared parameter")
    }
}

impl Definition {
    pub fn get(&self, name: &str) -> Option<&Parameter> {
        self.parameters.iter().find(|parameter| parameter.name() == name)
    }

    /// The size of an axis, if one of its own parameters has it.
    pub fn size(&self, axis: Axis) -> Option<usize> {
        let sizes = self.parameters.iter().flat_map(|own| own.axes.iter().zip(&own.shape));
        sizes.filter(|(own, _)| own.letter() == axis.letter()).map(|(_, &size)| size).next()
    }

    pub fn link(&self) -> Option<Link> {
        if let Domain::Bias(link) = self.parameters.first()?.domain() { Some(link) } else { None }
    }

    /// The weights of a regression, in the order of its terms.
    pub fn weights(&self) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().filter(|parameter| parameter.domain() == Domain::Weight)
    }

    pub fn num_regressors(&self) -> usize {
        self.weights().map(|weights| weights.row_len()).sum()
    }

    /// The link, if the biases are probabilities or rates that read no regressor.
    pub fn plain_discrete_link(&self) -> Option<Link> {
        self.link().filter(|link| link.is_discrete() && self.num_regressors() == 0)
    }

    /// Whether its M-step has no closed form, and only climbs.
    pub fn takes_newton_steps(&self) -> bool {
        let is_curved =
            self.link().is_some_and(|link| link != Link::Identity) && self.num_regressors() > 0;
        let has_shape =
            self.parameters.iter().any(|own| matches!(own.domain(), Domain::Positive(_)));
        is_curved || has_shape || self.children.iter().any(Self::takes_newton_steps)
    }

    /// This part and all those inside it, each before its own children.
    pub fn parts(&self) -> Vec<&Self> {
        let mut parts = vec![self];
        parts.extend(self.children.iter().flat_map(Self::parts));
        parts
    }

    /// The parameters of `parts`, end to end.
    pub fn all_parameters(&self) -> impl Iterator<Item = &Parameter> {
        self.parts().into_iter().flat_map(|part| &part.parameters)
    }

    pub fn all_parameters_mut(&mut self) -> Vec<&mut Parameter> {
        let inner = self.children.iter_mut().flat_map(Self::all_parameters_mut);
        self.parameters.iter_mut().chain(inner).collect()
    }

    /// With new values for each of `all_parameters`. None unless they are valid.
    pub fn with_values(
        &self,
        mut values: impl FnMut(usize, &Parameter) -> Vec<f64>,
    ) -> Option<Self> {
        let mut new = self.clone();
        for (index, parameter) in new.all_parameters_mut().into_iter().enumerate() {
            parameter.set(values(index, parameter))?;
        }
        Some(new)
    }

    /// The same layout, filled with zeros, to hold derivatives or errors.
    pub fn zeros(&self) -> Self {
        let mut zeros = self.clone();
        zeros.all_parameters_mut().into_iter().for_each(|parameter| parameter.values.fill(0.0));
        zeros
    }

    /// The number of free parameters.
    pub fn num_free(&self) -> usize {
        self.all_parameters().map(Parameter::num_free).sum()
    }

    /// How many of its own free parameters are weights on these regressors.
    pub fn num_free_on(&self, regressors: &[usize]) -> usize {
        let (mut count, mut first) = (0, 0);
        for weights in self.weights() {
            let is_meant = |entry: usize| regressors.contains(&(first + entry % weights.row_len()));
            let entries = weights.free_entries().into_iter().enumerate();
            count += entries.filter(|&(entry, is_free)| is_free && is_meant(entry)).count();
            first += weights.row_len();
        }
        count
    }

    /// The same part with its states renamed: new state `i` is old state `order[i]`.
    pub fn permuted(&self, order: &[usize]) -> Result<Self> {
        let mut sorted = order.to_vec();
        sorted.sort_unstable();
        if !sorted.into_iter().eq(0..self.size(Axis::State).unwrap_or(order.len())) {
            return Err(Error::Invalid(format!("order must hold each state once, got {order:?}")));
        }
        let mut parameters: Vec<_> = self.parameters.iter().map(|p| p.permuted(order)).collect();
        ties::tie(&mut parameters, self.ridge() > 0.0);
        let children = self.children.iter().map(|child| child.permuted(order));
        Ok(Self {
            parameters,
            prior: self.prior.permuted(order),
            children: children.collect::<Result<_>>()?,
            ..self.clone()
        })
    }

    /// The same distributions, with zeros for the first possible destination of each softmax over
    /// states, wherever no constraint or ridge says where its level lies.
    pub fn rebased(&self) -> Self {
        let mut new =
            Self { children: self.children.iter().map(Self::rebased).collect(), ..self.clone() };
        let is_over_states = |biases: &&Parameter| biases.axes.last() == Some(&Axis::Destination);
        let Some(biases) = self.get("biases").filter(is_over_states) else { return new };
        let size = biases.row_len();
        for parameter in &mut new.parameters {
            let is_shrunk = parameter.domain() == Domain::Weight && self.ridge() > 0.0;
            if is_shrunk || parameter.fixed.contains(&true) || parameter.values.is_empty() {
                continue;
            }
            let (mut values, terms) =
                (parameter.values.clone(), parameter.values.len() / biases.values.len());
            for (block, biases) in values.chunks_mut(size * terms).zip(biases.values.chunks(size)) {
                let first = biases.iter().position(|bias| bias.is_finite()).unwrap_or(0);
                let reference = block[first * terms..][..terms].to_vec();
                for (row, _) in block.chunks_mut(terms).zip(biases).filter(|(_, b)| b.is_finite()) {
                    row.iter_mut().zip(&reference).for_each(|(value, level)| *value -= level);
                }
            }
            let equals = ties::first_equals(parameter);
            if values.iter().zip(equals).all(|(&value, first)| value == values[first]) {
                parameter.values = values;
            }
        }
        new
    }

    /// Tells models apart by all that their statistics depend on.
    pub fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        for part in self.parts() {
            (part.kind, &part.design).hash(&mut hasher);
            for parameter in &part.parameters {
                (&parameter.shape, &parameter.fixed, &parameter.shared).hash(&mut hasher);
                parameter.pattern.as_ref().map(|own| (&own.bounds, &own.columns)).hash(&mut hasher);
                bytemuck::cast_slice::<f64, u64>(&parameter.values).hash(&mut hasher);
            }
        }
        hasher.finish()
    }
}
