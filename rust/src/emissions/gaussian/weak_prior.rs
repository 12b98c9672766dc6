//! A proper prior in the data's units that is worth about one row to every state.
//!
//! The covariance of all rows would not do for its scale: where states lie far apart, one such row
//! outweighs thousands. So it is read from the states that the model's posterior makes.

use ndarray::{Array1, Array2, Axis, s};

use super::Gaussian;
use crate::data::OutputScales;
use crate::error::{Error, Result};
use crate::linalg::{cholesky, invert_lower};
use crate::parameters::{Definition, Slot, Wishart};
use crate::regression::Sums;

/// The most rows that the prior on the coefficients is worth.
const STRONGEST: f64 = 0.1;
/// A state's fit is trusted once it has this many rows for each regressor and output.
const ROWS_PER_COLUMN: f64 = 2.0;

impl Gaussian {
    pub(super) fn weak_prior(
        &self,
        sums: &Sums,
        scales: &OutputScales,
        own: &Definition,
    ) -> Result<Wishart> {
        let (num_states, size, num_terms) = self.coefficients.shape;
        let mut pooled = self.no_moments();
        sums.moments.iter().for_each(|moments| pooled.merge(moments));
        if pooled.weight < 1.0 {
            return Err(Error::Invalid(format!(
                "{} has no scored row to give units to a weak prior; give it a prior",
                own.path
            )));
        }
        let terms = pooled.root().rows.slice(s![.., ..num_terms]).to_owned() / pooled.weight.sqrt();

        let mut fitted = own.clone();
        self.update(sums, scales, &mut fitted)?;
        let fitted = Self::new(&fitted)?;
        let coupled = if self.covariances.is_coupled() { size } else { 1 };
        let enough = ROWS_PER_COLUMN * (num_terms + coupled) as f64;
        let mut trusted: Vec<_> = (0..num_states).filter(|&k| sums.counts[k] >= enough).collect();
        let total: f64 = trusted.iter().map(|&state| sums.counts[state]).sum();
        let (mut centre, mut precision) =
            (Array2::zeros((size, num_terms)), Array2::zeros([size; 2]));
        for &state in &trusted {
            let (share, whitener) =
                (sums.counts[state] / total, fitted.covariances.whitener(state));
            centre.scaled_add(share, &fitted.coefficients.matrix(state));
            precision.scaled_add(share, &whitener.t().dot(&whitener));
        }
        if trusted.is_empty() {
            trusted
                .extend((0..num_states).max_by(|&a, &b| sums.counts[a].total_cmp(&sums.counts[b])));
            centre.assign(&fitted.coefficients.matrix(trusted[0]));
            let columns = self.coefficients.design.outputs.clone();
            precision =
                Array2::from_diag(&Array1::from_iter(columns.map(|c| scales.unit(c).powi(-2))));
        }
        let factor = cholesky(precision.view()).ok_or_else(Error::overflow)?;
        let root = invert_lower(factor.view());
        let covariance = root.t().dot(&root);

        // Even the state that lies furthest from the centre gains only a row's worth of scatter.
        let distance = |&state: &usize| {
            let gaps = terms.dot(&(&fitted.coefficients.matrix(state) - &centre).t()).dot(&factor);
            gaps.iter().map(|gap| gap * gap).sum::<f64>()
        };
        let strength = trusted.iter().map(distance).fold(STRONGEST.recip(), f64::max).recip();

        let (mut scatters, mut counts) = (Vec::new(), Vec::new());
        let mut sharers = vec![1.0; own["covariances"].values.len()];
        own["covariances"].ties.pool(&mut sharers);
        let slots = &self.coefficients.ties.slots;
        for (slots, sharers) in
            slots.chunks(size * num_terms).zip(sharers.chunks(sharers.len() / num_states))
        {
            let own_terms = slots.iter().filter(|&&slot| slot == Slot::Own).count() / size;
            // These degrees of freedom are the fewest that give the covariance a mean.
            counts
                .push((2 * coupled + 3) as f64 / sharers[0] + own_terms.min(terms.nrows()) as f64);
            scatters.push(&covariance / sharers[0]);
        }
        let scatters: Vec<_> = scatters.iter().map(|own| own.view()).collect();
        Ok(Wishart {
            locations: centre.broadcast(self.coefficients.shape).expect("one state's").to_owned(),
            column_whiteners: vec![terms * strength.sqrt(); num_states],
            scatters: ndarray::stack(Axis(0), &scatters).expect("equal shapes"),
            counts,
            log_normalizer: 0.0,
        })
    }
}
