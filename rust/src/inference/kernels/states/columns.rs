//! Between a frame's columns, with a segment in each lane, and rows with a state in each lane.

use std::collections::HashMap;
use std::ops::Range;

use crate::inference::Chain;
use crate::inference::tiling::TILE;
use crate::simd::*;

/// Which emitting states each vector of chain states stands for.
///
/// Vectors that stand for the same ones share a *slot*, so the hundreds of ages of a semi-Markov
/// state cost one density. Rows of densities and of smoothed probabilities have a vector a slot.
pub struct Slots {
    pub of_tile: Vec<TileSlots>,
    /// Lanes past the last chain state have `num_emitting`.
    states: Vec<[usize; LANES]>,
    pub num_emitting: usize,
    /// Whether a row of slots lists the chain states in order.
    pub is_plain: bool,
}

pub struct TileSlots {
    pub slots: [u32; TILE],
    /// Whether they follow one another.
    pub is_run: bool,
}

impl Slots {
    pub fn new(chain: &dyn Chain, num_vectors: usize) -> Self {
        let (size, num_emitting) = (chain.num_states(), chain.num_emitting_states());
        let map = chain.state_map().filter(|map| map.shares_densities());
        let emitting = |state: usize| match map {
            _ if state >= size => num_emitting,
            Some(map) => map.of(state),
            None => state,
        };
        let (mut states, mut known) = (Vec::new(), HashMap::new());
        let slot = |vector: usize| {
            let own = std::array::from_fn(|lane| emitting(vector * LANES + lane));
            *known.entry(own).or_insert_with(|| {
                states.push(own);
                states.len() - 1
            })
        };
        let of_vector: Vec<usize> = (0..num_vectors).map(slot).collect();
        let of_tile = of_vector.chunks(TILE).map(|own| TileSlots {
            slots: std::array::from_fn(|i| own[i % own.len()] as u32),
            is_run: own.windows(2).all(|pair| pair[1] == pair[0] + 1),
        });
        Self { of_tile: of_tile.collect(), states, num_emitting, is_plain: map.is_none() }
    }

    pub fn len(&self) -> usize {
        self.states.len()
    }

    /// Copies `steps` of each column to rows. The frame has `len` steps, lane after lane, and
    /// `columns` has one to spare, for the lanes that hold no state.
    pub fn to_rows(&self, columns: &[Lanes], steps: Range<usize>, len: usize, rows: &mut [Lanes]) {
        let (width, count) = (self.len(), steps.len());
        vectorized!(|s| for (slot, states) in self.states.iter().enumerate() {
            let mut from = [&columns[..count]; LANES];
            for i in 0..LANES {
                from[i] = &columns[states[i] * STRIDE..][..count];
            }
            for t in 0..count {
                let mut by_state = [[0.0; LANES]; LANES];
                for i in 0..LANES {
                    by_state[i] = from[i][t].0;
                }
                let by_lane = transposed(s, by_state);
                for lane in 0..LANES {
                    rows[(lane * len + steps.start + t) * width + slot] = Lanes(by_lane[lane]);
                }
            }
        });
    }

    /// The reverse, for probabilities: the emitting states of each step of the frame.
    pub fn to_steps(&self, rows: &[Lanes], len: usize) -> Scratch<Lanes> {
        let (width, size) = (self.len(), self.num_emitting);
        let mut steps = if self.is_plain { scratch(len * size) } else { zeroed(len * size) };
        vectorized!(|s| for (t, step) in steps.chunks_exact_mut(size).enumerate() {
            for (slot, states) in self.states.iter().enumerate() {
                let mut by_lane = [[0.0; LANES]; LANES];
                for lane in 0..LANES {
                    by_lane[lane] = rows[(lane * len + t) * width + slot].0;
                }
                let by_state = transposed(s, by_lane);
                for i in 0..LANES {
                    let probability = Vector::load_array(s, by_state[i]);
                    match step.get_mut(states[i]) {
                        Some::<&mut Lanes>(cell) if self.is_plain => cell.store(probability),
                        Some(cell) => cell.store((cell.load(s) + probability).min(1.0)),
                        None => {}
                    }
                }
            }
        });
        steps
    }
}
