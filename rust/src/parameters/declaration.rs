//! What a kind of part says about itself: its name, and each parameter's axes and domain.

/// One line of a registry. `B` builds the computing part from a `Definition`.
pub struct Kind<B> {
    pub name: &'static str,
    /// In a regression, the biases come first.
    pub parameters: &'static [Declaration],
    pub build: B,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Axis {
    /// The state that emits, or that a transition leaves. `shared` ties entries along it.
    State,
    /// The state that a transition or the start leads to.
    Destination,
    /// A scalar output may leave it out of all arrays together.
    Output,
    /// The symbols of a categorical output.
    Class,
    Control,
    /// The lagged outputs, oldest first.
    Lag,
    /// The parts of a mixture.
    Component,
    /// The lengths of a visit, from 1.
    Duration,
}

impl Axis {
    pub const ALL: [Self; 8] = [
        Self::State,
        Self::Destination,
        Self::Output,
        Self::Class,
        Self::Control,
        Self::Lag,
        Self::Component,
        Self::Duration,
    ];

    pub fn name(self) -> &'static str {
        ["state", "destination", "output", "class", "control", "lag", "component", "duration"]
            [self as usize]
    }

    /// How a shape shows a size that is still open. Axes with one letter have one size.
    pub(super) fn letter(self) -> &'static str {
        ["K", "K", "D", "C", "M", "D*L", "N", "longest"][self as usize]
    }

    pub fn is_over_states(self) -> bool {
        matches!(self, Self::State | Self::Destination)
    }
}

/// What a regression's linear predictor stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    Identity,
    /// The log of a positive mean.
    Log,
    /// The log of a count's mean. At `-inf` the count is always zero.
    Rate,
    /// The log odds of a one. At either infinity the outcome is certain.
    Logit,
    /// Log probabilities along the last axis, up to a constant. `-inf` is a structural zero.
    Softmax,
    /// A direction in radians.
    Angle,
    /// The log odds of a mean between 0 and 1.
    Proportion,
}

impl Link {
    pub fn name(self) -> &'static str {
        ["identity", "log", "rate", "logit", "softmax", "angle", "proportion"][self as usize]
    }

    /// Whether a bias alone is a probability or a rate.
    pub fn is_discrete(self) -> bool {
        matches!(self, Self::Rate | Self::Logit | Self::Softmax)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Domain {
    Bias(Link),
    /// The weights on the regressors along the last axis. A part may go without.
    Weight,
    /// Any positive value is valid, and fitting keeps to this range.
    Positive([f64; 2]),
    /// Positive definite matrices, or their diagonals if the last axis is left out.
    Covariance,
    /// Probabilities that sum to 1 along the last axis. Only those above zero are stored.
    Simplex,
    /// Probabilities that each stand alone.
    Probability,
}

impl Domain {
    pub fn name(self) -> &'static str {
        match self {
            Self::Bias(_) => "bias",
            Self::Weight => "weight",
            Self::Positive(_) => "positive",
            Self::Covariance => "covariance",
            Self::Simplex => "simplex",
            Self::Probability => "probability",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Declaration {
    pub name: &'static str,
    /// What a summary calls one entry.
    pub label: &'static str,
    pub axes: &'static [Axis],
    pub domain: Domain,
    /// An axis that the user may leave out, which ties the entries along it.
    pub optional_axis: Option<Axis>,
    /// What `fit` holds it at if it is fixed. For a covariance, that is the diagonal.
    pub plain: f64,
}

impl Declaration {
    pub const fn new(
        name: &'static str,
        label: &'static str,
        axes: &'static [Axis],
        domain: Domain,
    ) -> Self {
        let plain = if matches!(domain, Domain::Bias(_) | Domain::Weight) { 0.0 } else { 1.0 };
        Self { name, label, axes, domain, optional_axis: None, plain }
    }

    pub const fn biases(axes: &'static [Axis], link: Link) -> Self {
        Self::new("biases", "const", axes, Domain::Bias(link))
    }

    pub const fn control_weights(axes: &'static [Axis]) -> Self {
        Self::new("control_weights", "weight", axes, Domain::Weight)
    }

    pub const fn lag_weights(axes: &'static [Axis]) -> Self {
        Self::new("lag_weights", "weight", axes, Domain::Weight)
    }

    /// A positive number for each state and output, or for each state alone.
    pub const fn per_output(name: &'static str, label: &'static str, range: [f64; 2]) -> Self {
        Self::new(name, label, &[Axis::State, Axis::Output], Domain::Positive(range))
            .with_optional(Axis::Output)
    }

    pub const fn with_optional(self, axis: Axis) -> Self {
        Self { optional_axis: Some(axis), ..self }
    }

    pub const fn with_plain(self, plain: f64) -> Self {
        Self { plain, ..self }
    }
}

impl<B> Kind<B> {
    pub fn find<'a>(registry: &'a [Self], name: &str) -> crate::error::Result<&'a Self> {
        let unknown =
            || crate::error::Error::Invalid(format!("a part of kind {name} cannot go here"));
        registry.iter().find(|kind| kind.name == name).ok_or_else(unknown)
    }
}
