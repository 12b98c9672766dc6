//! The backward recursion, on the ratio of each step's smoothed distribution to its predicted one.

use super::Trellis;
use super::kernels::segments::{Product, two_rows, with_compiled_size};
use super::matrix::{Direction, Matrix};
use super::semiring::*;
use crate::simd::*;

impl Trellis {
    /// The lanes in `given` have the posterior of their last step in `returning`.
    pub fn backward(&mut self, matrix: Option<&Matrix>, given: u8) {
        if self.form == Form::ExtendedRange {
            return vectorized!(|s| self.backward_as::<_, ExtendedRange<_>, 0>(s, matrix, given));
        }
        with_compiled_size!(matrix, |K| {
            vectorized!(|s| self.backward_as::<_, Scaled<_>, K>(s, matrix, given))
        });
    }

    #[inline(always)]
    fn backward_as<S: Simd, W: Probability<S>, const K: usize>(
        &mut self,
        s: S,
        matrix: Option<&Matrix>,
        given: u8,
    ) {
        let (size, len) = (if K > 0 { K } else { self.num_states }, self.frame.len);
        let transitions = cells(&self.transitions, self.num_transitions(matrix.is_none()));
        let mut product =
            Product::new::<S, K>(s, matrix, transitions, W::FORM, Direction::Backward);
        let filtered = cells::<W::Cell>(&self.filtered, (len + 1) * size);
        let gains = cells_mut::<W::Cell>(&mut self.gains, len * size);
        let last_predicted = cells::<W::Cell>(&self.last_predicted, size);
        let posterior = sized_to(&mut self.posterior, len * size);
        let (returning, live) = (sized_to(&mut self.returning, size), &self.frame.live[..=len]);
        for (returning, log) in returning.iter_mut().zip(&self.leaving) {
            returning.store_where(mask(s, !given), math::exp(log.load(s)));
        }
        two_rows!(future, ratios: [W::Cell; size], K);
        // Zero until a lane's last step, so that ragged ends add nothing to any statistic.
        for k in 0..size {
            W::zero(s).store(&mut future[k]);
        }

        for t in (0..len).rev() {
            let rows = [filtered[size..].as_ptr(), gains.as_ptr(), posterior.as_ptr().cast()];
            product
                .fetch_ahead(rows.map(|first| first.wrapping_add(t.saturating_sub(1) * size)), 3);
            let filtered = &filtered[(t + 1) * size..][..size];
            let (gains, posterior) =
                (&mut gains[t * size..][..size], &mut posterior[t * size..][..size]);
            let normalizer = Normalizer::if_extended(
                s,
                size,
                #[inline(always)]
                |k| W::load(s, &filtered[k]).times(W::load(s, &future[k])),
            );
            // Descending like the steps, so that the hardware sees one stream to fetch ahead.
            for k in (0..size).rev() {
                let future = W::load(s, &future[k]);
                let smoothed =
                    Normalizer::probability(normalizer, W::load(s, &filtered[k]).times(future));
                // Rounding may lift a certain state just past 1.
                posterior[k].store(smoothed.min(1.0));
                let ratio = W::load(s, &gains[k]).times(future);
                ratio.store(&mut gains[k]);
                ratio.store(&mut ratios[k]);
            }
            let ending = live[t] & !live[t + 1];
            if ending != 0 || t == 0 {
                let starting = mask(s, if t == 0 { self.frame.starting } else { 0 });
                for k in 0..size {
                    let last = W::ratio(returning[k].load(s), W::load(s, &last_predicted[k]));
                    let ratio = W::select(mask(s, ending), last, W::load(s, &gains[k]));
                    W::select(starting, W::zero(s), ratio).store(&mut gains[k]);
                    posterior[k].store_where(mask(s, ending), returning[k].load(s).min(1.0));
                }
                ratios.copy_from_slice(gains);
            }
            product.apply::<S, W, K>(s, t, live[t], ratios, future);
        }
        let normalizer = Normalizer::if_extended(
            s,
            size,
            #[inline(always)]
            |k| W::load(s, &filtered[k]).times(W::load(s, &future[k])),
        );
        for k in 0..size {
            let weight = W::load(s, &filtered[k]).times(W::load(s, &future[k]));
            returning[k].store(Normalizer::probability(normalizer, weight));
        }
    }
}
