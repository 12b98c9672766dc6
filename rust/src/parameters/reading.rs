//! Checks a user's arrays against their declarations, with errors that name the entry.

use std::sync::Arc;

use ndarray::{ArrayViewD, Dimension, IxDyn};

use super::{
    Axis, Declaration, Definition, Domain, Layout, Link, Parameter, Prior, covariance, ties,
};
use crate::error::{Error, Result};
use crate::inference::Pattern;
use crate::memory;

/// Each probability typed to four digits is off by up to half of this.
const TYPING_SLACK: f64 = 1e-4;
/// Shared entries that differ by less than this share count as equal.
const SHARING_SLACK: f64 = 1e-12;
/// About what one entry takes, with its masks and ties.
const ENTRY_BYTES: f64 = 64.0;

/// An array in C order. A sparse one lists where its values lie, in rising order.
#[derive(Clone, Default)]
pub struct Given {
    pub shape: Vec<usize>,
    pub values: Vec<f64>,
    pub places: Option<Vec<usize>>,
}

/// One parameter as the user passed it. Masks and concentrations broadcast to its shape.
#[derive(Default)]
pub struct Argument<'a> {
    /// The declared name, and the one that errors use.
    pub name: &'a str,
    pub shown_name: &'a str,
    pub given: Given,
    pub fixed: Option<ArrayViewD<'a, bool>>,
    pub shared: Option<ArrayViewD<'a, bool>>,
    pub concentrations: Option<ArrayViewD<'a, f64>>,
    /// The lower factors of covariances, used only if they agree with them.
    pub factors: Vec<f64>,
}

impl<'a> Argument<'a> {
    pub fn new(name: &'a str, shape: &[usize], values: Vec<f64>) -> Self {
        let given = Given { shape: shape.to_vec(), values, places: None };
        Self { name, shown_name: name, given, ..Self::default() }
    }
}

fn unravel(shape: &[usize], mut place: usize) -> IxDyn {
    let mut index = IxDyn::zeros(shape.len());
    for (axis, &size) in shape.iter().enumerate().rev() {
        (index[axis], place) = (place % size, place / size);
    }
    index
}

fn refusal(name: &str, shape: &[usize], place: usize, expected: &str, got: f64) -> Error {
    let index = if shape.is_empty() {
        String::new()
    } else {
        format!("{:?}", unravel(shape, place).slice())
    };
    Error::Invalid(format!("{name}{index} must be {expected}, got {got:?}"))
}

fn as_tuple(sizes: impl Iterator<Item = String>) -> String {
    let sizes: Vec<String> = sizes.collect();
    format!("({}{})", sizes.join(", "), if sizes.len() == 1 { "," } else { "" })
}

impl Given {
    fn place(&self, entry: usize) -> usize {
        self.places.as_ref().map_or(entry, |places| places[entry])
    }

    fn require(&self, name: &str, expected: &str, is_good: impl Fn(f64) -> bool) -> Result<()> {
        let bad = self.values.iter().position(|&value| !is_good(value));
        bad.map_or(Ok(()), |at| {
            Err(refusal(name, &self.shape, self.place(at), expected, self.values[at]))
        })
    }

    fn require_consistent(&self, name: &str) -> Result<()> {
        let len = self.shape.iter().try_fold(1_usize, |len, &size| len.checked_mul(size));
        let is_consistent = match &self.places {
            None => len == Some(self.values.len()),
            Some(places) => {
                places.len() == self.values.len()
                    && places.is_sorted_by(|a, b| a < b)
                    && len.is_some_and(|len| places.last().is_some_and(|&last| last < len))
                    && self.shape.iter().all(|&size| size <= places.len())
            }
        };
        let message =
            || format!("{name} must have an entry in each row, and none outside its shape");
        is_consistent.then_some(()).ok_or_else(|| Error::Invalid(message()))
    }

    /// Makes rows sum to 1 if they do so up to typing.
    fn normalize(&mut self, name: &str) -> Result<()> {
        self.require(name, "a probability", |value| (0.0..f64::INFINITY).contains(&value))?;
        let Some((&width, leading)) = self.shape.split_last().filter(|(width, _)| **width > 0)
        else {
            return Err(Error::Invalid(format!("{name} must hold at least one probability")));
        };
        let mut first = 0;
        for row in 0..leading.iter().product() {
            let in_row =
                (first..self.values.len()).take_while(|&at| self.place(at) < (row + 1) * width);
            let count = in_row.count();
            let sum: f64 = self.values[first..][..count].iter().sum();
            if (sum - 1.0).abs() > TYPING_SLACK * (count as f64 / 2.0).clamp(1.01, 100.0) {
                let hint = format!("1 (its columns sum to 1, but its rows must: pass {name}.T)");
                let expected = if self.is_transposed() { &hint } else { "1" };
                return Err(refusal(&format!("the sum of {name}"), leading, row, expected, sum));
            }
            if (sum - 1.0).abs() > 1e-15 * (count + 4) as f64 {
                self.values[first..][..count].iter_mut().for_each(|value| *value /= sum);
            }
            first += count;
        }
        Ok(())
    }

    fn is_transposed(&self) -> bool {
        let [_, width] = self.shape[..] else { return false };
        let mut sums = vec![0.0; width];
        self.values
            .iter()
            .enumerate()
            .for_each(|(at, value)| sums[self.place(at) % width] += value);
        sums.iter().all(|sum| (sum - 1.0).abs() < 10.0 * TYPING_SLACK)
    }

    fn require_in(&mut self, name: &str, domain: Domain) -> Result<()> {
        match domain {
            Domain::Simplex => self.normalize(name),
            _ if self.places.is_some() => Err(Error::Invalid(format!("{name} must be dense"))),
            Domain::Bias(Link::Logit) => self.require(name, "a number", |x| !x.is_nan()),
            Domain::Bias(Link::Rate) => {
                self.require(name, "finite, or -inf", |x| x < f64::INFINITY)
            }
            Domain::Bias(Link::Softmax) => {
                self.require(name, "finite, or -inf for a structural zero", |x| x < f64::INFINITY)?;
                let (&width, leading) = self.shape.split_last().expect("a softmax has classes");
                let is_empty = |row: &[f64]| !row.iter().any(|bias| bias.is_finite());
                let empty = self.values.chunks(width).position(is_empty);
                let expected = "finite for at least one class";
                empty.map_or(Ok(()), |row| {
                    Err(refusal(name, leading, row, expected, -f64::INFINITY))
                })
            }
            Domain::Covariance if self.shape.len() == 3 && self.shape[2] > 1 => {
                self.require(name, "finite", f64::is_finite)
            }
            Domain::Covariance => {
                self.require(name, "positive definite", |x| x > 0.0 && x.is_finite())
            }
            Domain::Probability => {
                self.require(name, "a probability", |x| (0.0..=1.0).contains(&x))
            }
            Domain::Positive(_) => self.require(name, "positive", |x| x > 0.0 && x.is_finite()),
            Domain::Bias(_) | Domain::Weight => self.require(name, "finite", f64::is_finite),
        }
    }
}

/// Distributions along the last axis, made to sum to 1 if they do so up to typing.
pub fn probabilities(name: &str, mut given: Given) -> Result<Vec<f64>> {
    given.require_consistent(name)?;
    given.normalize(name)?;
    Ok(given.values)
}

/// The sizes that earlier arrays have settled.
#[derive(Default)]
struct Sizes {
    known: Vec<(&'static str, usize)>,
    is_scalar: bool,
}

impl Sizes {
    fn of(&self, axis: Axis) -> Option<usize> {
        self.known.iter().find(|(letter, _)| *letter == axis.letter()).map(|&(_, size)| size)
    }

    /// For each way to pass a parameter, which of its axes the array has.
    fn forms(&self, declaration: &Declaration) -> Vec<Vec<bool>> {
        let axes = declaration.axes;
        let keeping = |keep: &dyn Fn(usize) -> bool| -> Vec<bool> {
            let is_kept = |at: usize| keep(at) && !(self.is_scalar && axes[at] == Axis::Output);
            (0..axes.len()).map(is_kept).collect()
        };
        let mut forms = vec![keeping(&|_| true)];
        forms.push(keeping(&|at| Some(axes[at]) != declaration.optional_axis));
        match declaration.domain {
            Domain::Covariance => forms.extend([2, 1].map(|count| keeping(&|at| at < count))),
            // A scalar output with one regressor may leave that axis out too.
            Domain::Weight if self.is_scalar => forms.push(keeping(&|at| at + 1 < axes.len())),
            _ if self.known.is_empty() => forms.push(keeping(&|at| axes[at] != Axis::Output)),
            _ => {}
        }
        forms.dedup();
        forms
    }

    /// Finds the form of an array, and settles the sizes that it shows.
    fn read(
        &mut self,
        declaration: &Declaration,
        name: &str,
        shape: &[usize],
    ) -> Result<Vec<bool>> {
        let forms = self.forms(declaration);
        let axes_of = |form: &[bool]| -> Vec<Axis> {
            declaration.axes.iter().zip(form).filter(|(_, kept)| **kept).map(|(a, _)| *a).collect()
        };
        for form in &forms {
            let (axes, settled) = (axes_of(form), self.known.len());
            let mut fits = |(&axis, &size): (&Axis, &usize)| {
                self.known.push((axis.letter(), size));
                self.of(axis) == Some(size) && (size > 0 || axis == Axis::Lag)
            };
            if axes.len() == shape.len() && axes.iter().zip(shape).all(&mut fits) {
                let lacks_outputs =
                    declaration.axes.contains(&Axis::Output) && !axes.contains(&Axis::Output);
                self.is_scalar |= settled == 0 && lacks_outputs;
                // Axes that nothing shows have length 1.
                self.known.extend(declaration.axes.iter().map(|axis| (axis.letter(), 1)));
                return Ok(form.clone());
            }
            self.known.truncate(settled);
        }
        let size = |axis: Axis| self.of(axis).map_or(axis.letter().into(), |size| size.to_string());
        let shapes: Vec<_> =
            forms.iter().map(|form| as_tuple(axes_of(form).into_iter().map(size))).collect();
        let got = as_tuple(shape.iter().map(usize::to_string));
        Err(Error::Invalid(format!("{name} must have shape {}, got {got}", shapes.join(" or "))))
    }
}

/// The value of a mask or a prior at each entry.
fn at_entries<T: Copy>(layout: &Layout, array: &ArrayViewD<T>, name: &str) -> Result<Vec<T>> {
    let shape = layout.shown_shape();
    let wide = array.broadcast(&shape[..]).ok_or_else(|| {
        let [expected, got] =
            [&shape[..], array.shape()].map(|s| as_tuple(s.iter().map(usize::to_string)));
        Error::Invalid(format!("{name} must have shape {expected}, got {got}"))
    })?;
    Ok(layout.places().map(|place| wide[unravel(&shape, place)]).collect())
}

/// The pattern of the probabilities above zero, and their values.
fn non_zeros(given: &Given) -> (Pattern, Vec<f64>) {
    let (&width, leading) = given.shape.split_last().expect("probabilities have an axis");
    let (mut pattern, mut values) = (Pattern { bounds: vec![0], columns: Vec::new() }, Vec::new());
    pattern.bounds.resize(leading.iter().product::<usize>() + 1, 0);
    for (entry, &value) in given.values.iter().enumerate().filter(|(_, value)| **value > 0.0) {
        values.push(value);
        pattern.columns.push(given.place(entry) % width);
        pattern.bounds[given.place(entry) / width + 1] = values.len();
    }
    (pattern, values)
}

fn read_concentrations(layout: &mut Layout, prior: &ArrayViewD<f64>, name: &str) -> Result<()> {
    layout.concentrations = at_entries(layout, prior, name)?;
    let is_bad = |(_, own): &(usize, &f64)| !(1.0..f64::INFINITY).contains(*own);
    if let Some((place, &got)) = layout.places().zip(&layout.concentrations).find(is_bad) {
        let expected = "at least 1, since a lower concentration has no mode";
        return Err(refusal(name, prior.shape(), place % prior.len(), expected, got));
    }
    layout.log_normalizer = layout.dirichlet_normalizer();
    Ok(())
}

/// Makes shared entries exactly equal, and refuses those that differ by more than rounding.
fn equalize(layout: &Layout, values: &mut [f64], name: &str) -> Result<()> {
    let shape = layout.shown_shape();
    if layout.axes[0] != Axis::State || !layout.shown[0] || layout.pattern.is_some() {
        return Err(Error::Invalid(format!(
            "shared names '{name}', but it has no values for each state that could be made equal"
        )));
    }
    for ((entry, first), place) in
        ties::first_equals(layout).into_iter().enumerate().zip(layout.places())
    {
        let (value, equal) = (values[entry], values[first]);
        if !(value == equal
            || (value - equal).abs() <= SHARING_SLACK * value.abs().min(equal.abs()))
        {
            return Err(refusal(
                name,
                &shape,
                place,
                "the same in every state that shares it",
                value,
            ));
        }
        values[entry] = equal;
    }
    Ok(())
}

fn read_parameter(
    declaration: &'static Declaration,
    argument: Argument,
    sizes: &mut Sizes,
) -> Result<Parameter> {
    let Argument { shown_name: name, mut given, .. } = argument;
    given.require_consistent(name)?;
    memory::require(ENTRY_BYTES * given.values.len() as f64, name)?;
    let (mut axes, mut shown) =
        (declaration.axes.to_vec(), sizes.read(declaration, name, &given.shape)?);
    given.require_in(name, declaration.domain)?;
    if declaration.domain == Domain::Covariance && !shown[2] {
        axes.truncate(2);
        shown.truncate(2);
    }
    let shape = axes.iter().map(|&axis| sizes.of(axis).expect("settled")).collect();
    let (pattern, fixed, shared, concentrations, log_normalizer, leaders, ties) =
        Default::default();
    let mut layout = Layout {
        declaration,
        axes,
        shape,
        shown,
        pattern,
        fixed,
        shared,
        concentrations,
        log_normalizer,
        leaders,
        ties,
    };
    let mut values: Vec<f64> = if declaration.domain == Domain::Simplex {
        let (pattern, values) = non_zeros(&given);
        layout.pattern = Some(Arc::new(pattern));
        values
    } else {
        layout.places().map(|place| given.values[place]).collect()
    };

    let read_mask = |mask: &Option<ArrayViewD<bool>>, which: &str| -> Result<Vec<bool>> {
        let label = format!("{which}['{name}']");
        let Some(mask) = mask else { return Ok(vec![false; values.len()]) };
        let flags = at_entries(&layout, mask, &label)?;
        let is_split = |matrix: &[bool]| matrix.contains(&!matrix[0]);
        if layout.is_full_covariance() && flags.chunks(layout.row_len().pow(2)).any(is_split) {
            return Err(Error::Invalid(format!(
                "{label} must take or leave each state's whole matrix"
            )));
        }
        Ok(flags)
    };
    (layout.fixed, layout.shared) =
        (read_mask(&argument.fixed, "fixed")?, read_mask(&argument.shared, "shared")?);
    if let Some(prior) = argument.concentrations.as_ref().filter(|_| layout.pattern.is_some()) {
        read_concentrations(&mut layout, prior, &format!("{name}_prior"))?;
    }
    let mut factors = Vec::new();
    if layout.is_full_covariance() {
        factors = covariance::read(name, &mut values, layout.row_len(), &argument.factors)?;
    }
    if argument.shared.is_some() {
        equalize(&layout, &mut values, name)?;
        if layout.is_full_covariance() {
            factors = covariance::read(name, &mut values, layout.row_len(), &factors)?;
        }
    }
    Ok(Parameter { layout: Arc::new(layout), values, factors })
}

impl Definition {
    /// A part that has no place in a model yet, and so reads no data.
    pub fn read(
        kind: &'static str,
        declarations: &'static [Declaration],
        mut arguments: Vec<Argument>,
        prior: Prior,
    ) -> Result<Self> {
        let (mut sizes, mut new) = (Sizes::default(), Self { kind, prior, ..Self::default() });
        for declaration in declarations {
            match arguments.iter().position(|argument| argument.name == declaration.name) {
                Some(at) => new.parameters.push(read_parameter(
                    declaration,
                    arguments.remove(at),
                    &mut sizes,
                )?),
                None if declaration.domain == Domain::Weight => {}
                None => return Err(Error::Invalid(format!("{} is missing", declaration.name))),
            }
        }
        if let Some(other) = arguments.first() {
            return Err(Error::Invalid(format!("{kind} has no parameter {}", other.name)));
        }
        if let (Some(lagged), Some(outputs)) = (new.size(Axis::Lag), new.size(Axis::Output))
            && lagged % outputs != 0
        {
            return Err(Error::Invalid(format!(
                "lag_weights must have a multiple of D = {outputs} columns, got {lagged}"
            )));
        }
        let has_ridge = new.ridge() > 0.0;
        ties::tie(&mut new.parameters, has_ridge);
        Ok(new)
    }
}
