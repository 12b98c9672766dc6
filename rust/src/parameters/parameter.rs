//! One named array of a part: its values, and the layout that they keep through a fit.

use std::f64::consts::{PI, TAU};
use std::ops::Deref;
use std::sync::Arc;

use ndarray::ArrayD;

use super::{Axis, Declaration, Domain, Link, Ties, covariance, probability};
use crate::error::Result;
use crate::inference::Pattern;
use crate::memory;

/// Entries lie in C order over all of `axes`, whichever of them the user's array had.
#[derive(Clone)]
pub struct Layout {
    pub declaration: &'static Declaration,
    pub axes: Vec<Axis>,
    pub shape: Vec<usize>,
    /// Which axes the user's array has.
    pub shown: Vec<bool>,
    /// For probabilities: the entries that are stored.
    pub pattern: Option<Arc<Pattern>>,
    /// The user's masks, with a flag for each entry.
    pub fixed: Vec<bool>,
    pub shared: Vec<bool>,
    /// For probabilities: a Dirichlet prior's concentrations, or nothing.
    pub concentrations: Vec<f64>,
    /// The log of that prior's normalising constant.
    pub log_normalizer: f64,
    /// For each entry, the first that it is tied to, unless it is fixed or a softmax's reference.
    /// Probabilities have none.
    pub leaders: Vec<Option<usize>>,
    /// The same, as an M-step takes it.
    pub ties: Arc<Ties>,
}

#[derive(Clone)]
pub struct Parameter {
    pub layout: Arc<Layout>,
    pub values: Vec<f64>,
    /// For full covariances: their lower factors, which keep a floor that rounding hides in `values`.
    pub factors: Vec<f64>,
}

/// How entries along an axis that the user left out become one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fold {
    /// They are equal, as values and standard errors are.
    Same,
    /// They add, as derivatives do.
    Sum,
}

impl Deref for Parameter {
    type Target = Layout;

    fn deref(&self) -> &Layout {
        &self.layout
    }
}

/// The same direction, from above -pi up to pi.
pub fn wrapped(angle: f64) -> f64 {
    if angle.abs() <= PI { angle } else { PI - (PI - angle).rem_euclid(TAU) }
}

impl Layout {
    pub fn name(&self) -> &'static str {
        self.declaration.name
    }

    pub fn domain(&self) -> Domain {
        self.declaration.domain
    }

    /// The size of the last axis.
    pub fn row_len(&self) -> usize {
        self.shape.last().copied().unwrap_or(1)
    }

    /// Whether it holds covariance matrices of two outputs or more.
    pub fn is_full_covariance(&self) -> bool {
        self.domain() == Domain::Covariance && self.axes.len() == 3 && self.row_len() > 1
    }

    pub fn shown_shape(&self) -> Vec<usize> {
        self.shape.iter().zip(&self.shown).filter(|(_, shown)| **shown).map(|(n, _)| *n).collect()
    }

    /// Where each entry lies in the user's array, in C order.
    pub fn places(&self) -> Box<dyn Iterator<Item = usize> + '_> {
        if let Some(pattern) = &self.pattern {
            return Box::new(
                pattern.positions().map(|(row, column)| row * self.row_len() + column),
            );
        }
        Box::new((0..self.shape.iter().product()).map(|entry: usize| {
            let (mut rest, mut place, mut stride) = (entry, 0, 1);
            for (&size, &shown) in self.shape.iter().zip(&self.shown).rev() {
                if shown {
                    place += rest % size * stride;
                    stride *= size;
                }
                rest /= size;
            }
            place
        }))
    }

    /// A value for each entry, as an array like the user's. `absent` stands where none is stored.
    pub fn show<T>(&self, entries: &[T], fold: Fold, absent: T) -> Result<ArrayD<T>>
    where
        T: Copy + std::ops::Add<Output = T>,
    {
        let shape = self.shown_shape();
        let len: f64 = shape.iter().map(|&size| size as f64).product();
        memory::require(len * size_of::<T>() as f64, self.name())?;
        let mut flat = vec![absent; len as usize];
        for (place, &entry) in self.places().zip(entries) {
            flat[place] = if fold == Fold::Sum { flat[place] + entry } else { entry };
        }
        Ok(ArrayD::from_shape_vec(shape, flat).expect("one value for each place"))
    }

    /// The entry that each one comes from when new state `i` is old state `order[i]`, and the
    /// pattern that results.
    fn sources(&self, order: &[usize]) -> (Vec<usize>, Option<Arc<Pattern>>) {
        let Some(pattern) = &self.pattern else {
            let source = |entry: usize| {
                let (mut rest, mut source, mut stride) = (entry, 0, 1);
                for (&size, axis) in self.shape.iter().zip(&self.axes).rev() {
                    source += stride
                        * if axis.is_over_states() { order[rest % size] } else { rest % size };
                    (rest, stride) = (rest / size, stride * size);
                }
                source
            };
            return ((0..self.fixed.len()).map(source).collect(), None);
        };
        let mut renamed: Vec<usize> = (0..self.row_len()).collect();
        if self.axes.last() == Some(&Axis::Destination) {
            order.iter().enumerate().for_each(|(new, &old)| renamed[old] = new);
        }
        let (mut sources, mut bounds) = (Vec::new(), vec![0]);
        for row in 0..pattern.num_rows() {
            sources.extend(pattern.row(if self.axes[0] == Axis::State { order[row] } else { row }));
            sources[bounds[row]..].sort_by_key(|&entry| renamed[pattern.columns[entry]]);
            bounds.push(sources.len());
        }
        let columns = sources.iter().map(|&entry| renamed[pattern.columns[entry]]).collect();
        (sources, Some(Arc::new(Pattern { bounds, columns })))
    }
}

impl Parameter {
    /// Takes new values, brought into the domain and its bounds. None if that cannot be done.
    pub fn set(&mut self, mut values: Vec<f64>) -> Option<()> {
        match self.domain() {
            Domain::Simplex => values = self.normalized(values),
            Domain::Bias(Link::Angle) => {
                values.iter_mut().for_each(|angle| *angle = wrapped(*angle))
            }
            Domain::Positive([lowest, highest]) => {
                // A guess may lie outside the bounds, and is not pulled in against the data.
                for (value, &old) in values.iter_mut().zip(&self.values) {
                    *value = value.clamp(lowest.min(old), highest.max(old));
                }
            }
            Domain::Probability => {
                let moved = values.iter_mut().zip(&self.values).filter(|(new, old)| **new != **old);
                moved.for_each(|(value, _)| *value = probability::inside(*value));
            }
            Domain::Covariance if self.is_full_covariance() => {
                self.factors = covariance::refactor(self, &values)?;
            }
            Domain::Covariance => values.iter().all(|&value| value > 0.0).then_some(())?,
            Domain::Bias(_) | Domain::Weight => {}
        }
        let is_sound = |(new, old): (&f64, &f64)| new.is_finite() || new == old;
        values.iter().zip(&self.values).all(is_sound).then(|| self.values = values)
    }

    /// How far an entry has to move from `from` to `to`.
    pub fn difference(&self, from: f64, to: f64) -> f64 {
        match self.domain() {
            _ if from == to => 0.0,
            Domain::Bias(Link::Angle) => wrapped(to - from),
            _ => to - from,
        }
    }

    /// With new state `i` as old state `order[i]`. The ties are left for the caller to renew.
    pub(super) fn permuted(&self, order: &[usize]) -> Self {
        let (sources, pattern) = self.sources(order);
        self.picked(&sources, pattern)
    }

    /// With only these entries, in this order. The ties are left for the caller to renew.
    pub(super) fn picked(&self, sources: &[usize], pattern: Option<Arc<Pattern>>) -> Self {
        fn pick<T: Copy>(entries: &[T], sources: &[usize]) -> Vec<T> {
            sources.iter().filter_map(|&source| entries.get(source).copied()).collect()
        }
        let layout = Layout {
            pattern,
            fixed: pick(&self.fixed, sources),
            shared: pick(&self.shared, sources),
            concentrations: pick(&self.concentrations, sources),
            ..Layout::clone(self)
        };
        Self {
            layout: Arc::new(layout),
            values: pick(&self.values, sources),
            factors: pick(&self.factors, sources),
        }
    }

    /// The number of entries that fitting estimates.
    pub fn num_free(&self) -> usize {
        self.free_entries().into_iter().filter(|&is_free| is_free).count()
    }

    /// For each entry, whether it is one of the free parameters. The last probability of a row that
    /// is not fixed is none, and neither is a shared copy.
    pub fn free_entries(&self) -> Vec<bool> {
        let Some(pattern) = &self.pattern else {
            return self.leaders.iter().enumerate().map(|(at, &own)| own == Some(at)).collect();
        };
        let mut is_free: Vec<bool> = self.fixed.iter().map(|fixed| !fixed).collect();
        for row in 0..pattern.num_rows() {
            if let Some(last) = pattern.row(row).rfind(|&entry| is_free[entry]) {
                is_free[last] = false;
            }
        }
        is_free
    }
}
