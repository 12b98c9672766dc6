//! The filter's probabilities of the states, and the weights with which it mixes their Gaussians.

use super::quadratic::{flat, flat_mut};
use crate::data::Inputs;
use crate::simd::*;
use crate::transitions::MarkovChain;

/// A possible state keeps at least this probability. It only weighs Gaussians: the recursions that
/// report probabilities have no such floor.
const LEAST: f64 = 1e-100;
/// A predicted probability below this has no safe reciprocal, and counts as 0.
pub const UNREACHABLE: f64 = 1e-250;

/// All but `inner` is in model states, by blocks. The lanes past the last state hold 0.
#[derive(Clone)]
pub struct States<'a> {
    chain: &'a MarkovChain,
    pub size: usize,
    pub filtered: Vec<Lanes>,
    pub predicted: Vec<Lanes>,
    /// A row of blocks for each origin, for the latest transition.
    pub transitions: Vec<Lanes>,
    /// Whether the row begins a sequence, so that `predicted` is given.
    pub is_first: bool,
    /// For a chain with more states than its model: their filtered and predicted probabilities.
    inner: Option<[Vec<f64>; 2]>,
}

impl<'a> States<'a> {
    pub fn new(chain: &'a MarkovChain, size: usize) -> Self {
        let blocks = vec![Lanes::ZERO; size.div_ceil(LANES)];
        let inner = chain.state_map().map(|_| vec![0.0; chain.num_states()]);
        let mut transitions = blocks.repeat(size);
        if let (Some(matrix), None) = (chain.matrix(), &inner) {
            for ((from, to), &value) in matrix.pattern.positions().zip(&matrix.values) {
                flat_mut(&mut transitions[from * blocks.len()..])[to] = value;
            }
        }
        let inner = inner.map(|zeros| [zeros.clone(), zeros]);
        Self {
            chain,
            size,
            filtered: blocks.clone(),
            predicted: blocks,
            transitions,
            is_first: false,
            inner,
        }
    }

    /// Takes the distribution of the chain states at the coming row if that `is_first`, and
    /// otherwise at the row before.
    pub fn set(&mut self, probabilities: &[f64], is_first: bool) {
        let own = flat_mut(&mut self.filtered);
        own.fill(0.0);
        for (state, probability) in probabilities.iter().enumerate() {
            own[self.chain.model_state(state)] += probability;
        }
        self.predicted.copy_from_slice(&self.filtered);
        self.inner.iter_mut().flatten().for_each(|own| own.copy_from_slice(probabilities));
        self.is_first = is_first;
    }

    /// The filtered probabilities of the chain states.
    pub fn of_chain(&self) -> &[f64] {
        self.inner.as_ref().map_or(&flat(&self.filtered)[..self.size], |[filtered, _]| filtered)
    }

    pub fn is_reachable(&self, state: usize) -> bool {
        flat(&self.predicted)[state] > UNREACHABLE
    }

    /// The probability of being in `origin` at the row before, and in `state` at this one.
    pub fn pair(&self, origin: usize, state: usize) -> f64 {
        flat(&self.filtered)[origin]
            * flat(&self.transitions[origin * self.filtered.len()..])[state]
    }

    #[inline(always)]
    pub fn likeliest(&self) -> usize {
        let predicted = &flat(&self.predicted)[..self.size];
        (0..self.size).fold(0, |best, k| if predicted[k] > predicted[best] { k } else { best })
    }

    #[inline(always)]
    pub fn predict<S: Simd>(&mut self, s: S, inputs: &Inputs) {
        if self.is_first {
            return;
        }
        if self.inner.is_some() || self.chain.matrix().is_none() {
            self.find_transitions(inputs);
        }
        let (num_blocks, filtered) = (self.filtered.len(), &flat(&self.filtered)[..self.size]);
        for (block, out) in self.predicted.iter_mut().enumerate() {
            let mut sum = splat(s, 0.0);
            for (origin, &probability) in filtered.iter().enumerate() {
                sum =
                    self.transitions[origin * num_blocks + block].load(s).mul_add(probability, sum);
            }
            out.store(sum);
        }
    }

    fn find_transitions(&mut self, inputs: &Inputs) {
        let (chain, stride) = (self.chain, self.filtered.len() * LANES);
        let rows = flat_mut(&mut self.transitions);
        let Some([filtered, predicted]) = &mut self.inner else {
            let varying = chain.transitions.varying().expect("a constant matrix is laid out once");
            let rows = rows.chunks_mut(stride).enumerate();
            return rows
                .for_each(|(origin, row)| varying.row(origin, inputs, &mut row[..self.size]));
        };
        let (map, matrix) = chain.state_map().zip(chain.matrix()).expect("ages have a matrix");
        rows.fill(0.0);
        predicted.fill(0.0);
        for (origin, &probability) in filtered.iter().enumerate().filter(|(_, p)| **p > 0.0) {
            let share = probability / flat(&self.filtered)[map.of(origin)];
            let row = &mut rows[map.of(origin) * stride..];
            let entries = matrix.pattern.row(origin);
            for (&state, value) in
                matrix.pattern.columns[entries.clone()].iter().zip(&matrix.values[entries])
            {
                predicted[state] += probability * value;
                row[map.of(state)] += share * value;
            }
        }
    }

    #[inline(always)]
    pub fn update<S: Simd>(&mut self, s: S, log_densities: &[Lanes]) {
        let (mut top, mut total) = (splat(s, f64::NEG_INFINITY), splat(s, 0.0));
        for (log, predicted) in log_densities.iter().zip(&self.predicted) {
            top = predicted.load(s).simd_gt(UNREACHABLE).select(raise(top, log.load(s)), top);
        }
        let top = top.reduce_max();
        for ((out, log), predicted) in
            self.filtered.iter_mut().zip(log_densities).zip(&self.predicted)
        {
            let (log, predicted) = (log.load(s), predicted.load(s));
            let is_possible = predicted.simd_gt(UNREACHABLE) & log.simd_gt(f64::NEG_INFINITY);
            let joint = only(is_possible, (predicted * math::exp(log - top)).max(LEAST * LEAST));
            total += joint;
            out.store(joint);
        }
        let total = total.reduce_sum();
        // The recursions report an impossible row.
        if total > 0.0 {
            for out in &mut self.filtered {
                out.store(only(out.load(s).simd_gt(0.0), (out.load(s) * total.recip()).max(LEAST)));
            }
        } else {
            self.filtered.copy_from_slice(&self.predicted);
        }
        self.is_first = false;
        if self.inner.is_some() {
            self.update_inner();
        }
    }

    fn update_inner(&mut self) {
        let (Some([filtered, predicted]), Some(map)) = (&mut self.inner, self.chain.state_map())
        else {
            return;
        };
        let pairs = flat(&self.filtered).iter().zip(flat(&self.predicted));
        let mut ratios = scratch::<f64>(self.size);
        for (ratio, (after, &before)) in ratios.iter_mut().zip(pairs) {
            *ratio = if before > UNREACHABLE { after / before } else { 0.0 };
        }
        for (state, (out, &before)) in filtered.iter_mut().zip(&*predicted).enumerate() {
            let after = before * ratios[map.of(state)];
            *out = if after > 0.0 { after.max(LEAST * LEAST) } else { 0.0 };
        }
    }
}
