//! Moves the components of a mixture apart. EM would never separate equal ones.

use ndarray::Array2;
use rand::RngExt;
use rand_distr::StandardNormal;

use super::{Axis, Definition, Domain, Parameter};
use crate::random::Generator;

/// The typical change of the log of a parameter, and of a bias that has no variance to go by.
const SPREAD: f64 = 0.3;

/// A row for each component and a column for each number. Each column has mean 0 and variance 1.
fn offsets(num_components: usize, len: usize, generator: &mut Generator) -> Array2<f64> {
    let mut offsets =
        Array2::from_shape_simple_fn((num_components, len), || generator.sample(StandardNormal));
    for mut column in offsets.columns_mut() {
        let (mean, deviation): (f64, f64) = (column.sum() / num_components as f64, column.std(0.0));
        column.mapv_inplace(|offset| (offset - mean) / deviation);
    }
    offsets
}

/// The values of one parameter, each moved by the offset of its leader so that ties hold.
fn moved(part: &Definition, own: &Parameter, offsets: &[f64]) -> Vec<f64> {
    let whole = if own.is_full_covariance() { own.row_len().pow(2) } else { 1 };
    let of_entry = |(entry, &value): (usize, &f64)| match own.leaders.get(entry) {
        Some(&Some(leader)) if matches!(own.domain(), Domain::Bias(_)) => {
            let has_variance = part.get("covariances").is_some();
            value
                + offsets[leader] * if has_variance { part.predictor_scale(leader) } else { SPREAD }
        }
        Some(&Some(leader)) => value * (SPREAD * offsets[leader / whole * whole]).exp(),
        _ => value,
    };
    own.values.iter().enumerate().map(of_entry).collect()
}

impl Definition {
    /// Scatters the components of every mixture inside it that has equal ones. Returns whether any has.
    pub fn separate_components(&mut self, generator: &mut Generator) -> bool {
        let mut has_moved = false;
        for child in &mut self.children {
            has_moved |= child.separate_components(generator);
        }
        let values = |part: &Self| -> Vec<f64> {
            part.all_parameters().flat_map(|own| own.values.iter().copied()).collect()
        };
        let has_twins = |pair: &[Self]| values(&pair[0]) == values(&pair[1]);
        if self.size(Axis::Component).is_none() || !self.children.windows(2).any(has_twins) {
            return has_moved;
        }
        let longest = self.children.iter().map(|part| values(part).len()).max().unwrap_or(0);
        let offsets = offsets(self.children.len(), longest, generator);
        for (component, offsets) in self.children.iter_mut().zip(offsets.rows()) {
            let (mut rest, mut all_moved) = (offsets.to_slice().expect("a row"), Vec::new());
            for part in component.parts() {
                for own in &part.parameters {
                    all_moved.push(moved(part, own, rest));
                    rest = &rest[own.values.len()..];
                }
            }
            if let Some(new) = component.with_values(|at, _| std::mem::take(&mut all_moved[at])) {
                *component = new;
            }
        }
        true
    }
}
