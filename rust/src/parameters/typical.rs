//! Values at the scale of the data, for a model that no fit has touched yet.

use ndarray::{ArrayView1, ArrayView2};

use super::{Definition, Domain, Link};

/// Keeps the log of a mean count finite where there were no events.
const LEAST_RATE: f64 = 1e-3;

/// The median and the mean square around it, or the mean where a link needs that.
fn centre_and_spread(column: ArrayView1<f64>, link: Link) -> Option<[f64; 2]> {
    let mut values: Vec<f64> = column.iter().copied().filter(|value| value.is_finite()).collect();
    let (count, middle) = (values.len() as f64, values.len().checked_sub(1)? / 2);
    let mean = values.iter().sum::<f64>() / count;
    let centre = match link {
        Link::Identity => *values.select_nth_unstable_by(middle, f64::total_cmp).1,
        Link::Log => mean.ln(),
        Link::Proportion => (mean / (1.0 - mean)).ln(),
        Link::Rate => (mean + LEAST_RATE).ln(),
        Link::Logit | Link::Softmax | Link::Angle => return None,
    };
    let spread = values.iter().map(|value| (value - centre).powi(2)).sum::<f64>() / count;
    centre
        .is_finite()
        .then_some([centre, if spread > 0.0 { spread.clamp(1e-290, 1e290) } else { 1.0 }])
}

impl Definition {
    /// With every state's biases and covariances suited to these rows of its own outputs, unless
    /// some of their entries are fixed.
    pub fn typical_of(&self, obs: ArrayView2<f64>) -> Self {
        let typical = |link| {
            obs.columns().into_iter().map(|column| centre_and_spread(column, link)).collect()
        };
        let Some(typical): Option<Vec<[f64; 2]>> = self.link().and_then(typical) else {
            return self.clone();
        };
        let mean_spread =
            typical.iter().map(|[_, spread]| spread).sum::<f64>() / typical.len() as f64;
        let suited = self.with_values(|_, own| {
            let (size, has_fixed) = (typical.len(), own.fixed.contains(&true));
            let value = |(entry, &old): (usize, &f64)| match own.domain() {
                _ if has_fixed || own.row_len() != size => old,
                Domain::Bias(_) => typical[entry % size][0],
                Domain::Covariance if !own.shown[1] => mean_spread,
                Domain::Covariance
                    if own.is_full_covariance() && entry / size % size != entry % size =>
                {
                    0.0
                }
                Domain::Covariance => typical[entry % size][1],
                _ => old,
            };
            own.values.iter().enumerate().map(value).collect()
        });
        suited.unwrap_or_else(|| self.clone())
    }
}
