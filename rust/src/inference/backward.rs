//! The backward recursion, on the ratio of each step's smoothed law to its predicted one.

use super::Trellis;
use super::matrix::{Direction, Matrix};
use super::mover::{Mover, compiled_size};
use super::weight::*;
use crate::simd::*;

impl Trellis {
    /// The lanes in `given` have the posterior of their last step in `returning`.
    pub(super) fn backward(&mut self, matrix: Option<&Matrix>, given: u8) {
        if self.form == Form::Wide {
            return vectorized!(s => self.backward_as::<_, Wide<_>, 0>(s, matrix, given));
        }
        sized!(compiled_size(matrix), [2, 3, 4] else 0, K => {
            vectorized!(s => self.backward_as::<_, Scaled<_>, K>(s, matrix, given))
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
        let moves = cells(&self.moves, self.num_moves(matrix.is_none()));
        let mut mover = Mover::new(matrix, moves, W::FORM, Direction::Backward);
        let filtered = cells::<W::Cell>(&self.filtered, (len + 1) * size);
        let gains = cells_mut::<W::Cell>(&mut self.gains, len * size);
        let last_predicted = cells::<W::Cell>(&self.last_predicted, size);
        let posterior = sized_to(&mut self.posterior, len * size);
        let (returning, live) = (&mut self.returning[..size], &self.frame.live[..=len]);
        // Zero until a lane's last step, so that ragged ends add nothing to any statistic.
        let mut future = scratch::<W::Cell>(size);
        let future = &mut future[..size];
        for k in 0..size {
            W::zero(s).store(&mut future[k]);
            returning[k].store_where(mask(s, !given), math::exp(self.leaving[k].load(s)));
        }

        for t in (0..len).rev() {
            let filtered = &filtered[(t + 1) * size..][..size];
            let (gains, posterior) =
                (&mut gains[t * size..][..size], &mut posterior[t * size..][..size]);
            // Descending like the steps, so that the hardware sees one stream to fetch ahead.
            for k in (0..size).rev() {
                let future = W::load(s, &future[k]);
                posterior[k].store(W::load(s, &filtered[k]).times(future).value());
                W::load(s, &gains[k]).times(future).store(&mut gains[k]);
            }
            let ending = live[t] & !live[t + 1];
            if ending != 0 {
                for k in 0..size {
                    let gain = W::ratio(returning[k].load(s), W::load(s, &last_predicted[k]));
                    W::select(mask(s, ending), gain, W::load(s, &gains[k])).store(&mut gains[k]);
                    posterior[k].store_where(mask(s, ending), returning[k].load(s));
                }
            }
            if t == 0 {
                for gain in gains.iter_mut() {
                    W::select(mask(s, self.frame.starting), W::zero(s), W::load(s, gain))
                        .store(gain);
                }
            }
            mover.apply::<S, W, K>(s, t, live[t], gains, future);
        }
        for k in 0..size {
            returning[k].store(W::load(s, &filtered[k]).times(W::load(s, &future[k])).value());
        }
    }
}
