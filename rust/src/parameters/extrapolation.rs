//! Parameters that lie between or beyond those of others of the same layout.

use super::{Definition, Domain, Parameter};

/// A shorter extrapolation is hardly more than the plain step.
const SHORTEST: f64 = 1.1;
/// One extrapolation leaves a positive value at least this share of itself.
const KEPT_SHARE: f64 = 0.01;

/// Each entry's latest value, and its first and second differences.
fn differences<'a>(
    [first, second, third]: [&'a Parameter; 3],
) -> impl Iterator<Item = [f64; 3]> + 'a {
    first.values.iter().zip(&second.values).zip(&third.values).map(|((&a, &b), &c)| {
        let (early, late) = (third.difference(a, b), third.difference(b, c));
        [c, early, late - early]
    })
}

impl Definition {
    pub fn halfway_to(&self, other: &Self) -> Option<Self> {
        let targets: Vec<&Parameter> = other.all_parameters().collect();
        self.with_values(|index, own| {
            let pairs = own.values.iter().zip(&targets[index].values);
            pairs.map(|(&from, &to)| from + own.difference(from, to) / 2.0).collect()
        })
    }

    /// SQUAREM's extrapolation along three successive EM iterates, as `build` accepts it, and its
    /// length, at most `reach`.
    pub fn extrapolate<T>(
        path: [&Self; 3],
        reach: f64,
        build: impl Fn(Self) -> Option<T>,
    ) -> Option<(T, f64)> {
        let parameters = path.map(|definition| definition.all_parameters().collect::<Vec<_>>());
        let entries = |index: usize| differences([0, 1, 2].map(|step| parameters[step][index]));
        let (mut speed, mut bend) = (0.0, 0.0);
        for index in 0..parameters[0].len() {
            // Relative to each array's size, so that the data's units do not matter.
            let moving = entries(index).filter(|[_, slope, _]| *slope != 0.0);
            let size = moving.map(|[latest, ..]| latest.abs()).fold(1e-300, f64::max);
            for [_, slope, curve] in entries(index) {
                speed += (slope / size).powi(2);
                bend += (curve / size).powi(2);
            }
        }
        let beyond = |length: f64| {
            let definition = path[2].with_values(|index, own| {
                let is_positive = match own.domain() {
                    Domain::Bias(_) | Domain::Weight => false,
                    _ => !own.is_full_covariance(),
                };
                let moved = entries(index).map(|[latest, slope, curve]| {
                    let value =
                        latest + 2.0 * (length - 1.0) * slope + (length * length - 1.0) * curve;
                    if is_positive { value.max(KEPT_SHARE * latest) } else { value }
                });
                moved.collect()
            });
            Some((build(definition?)?, length))
        };
        let longest = Some((speed / bend).sqrt()).filter(|length| !length.is_nan())?.min(reach);
        std::iter::successors(Some(longest), |length| Some(length / 2.0))
            .take_while(|&length| length > SHORTEST)
            .find_map(beyond)
    }
}
