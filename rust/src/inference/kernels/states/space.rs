//! What all blocks of a pass share: the chain, in the form that the sweeps read.

use super::columns::Slots;
use super::operator::Operator;
use super::rows::Layout;
use crate::inference::matrix::Direction;
use crate::inference::semiring::Form;
use crate::inference::tiling::Tiling;
use crate::inference::{Chain, Matrix, StateMap};
use crate::simd::*;

pub struct StateSpace<'a> {
    pub chain: &'a dyn Chain,
    pub matrix: &'a Matrix,
    pub map: Option<&'a StateMap>,
    pub layout: Layout,
    pub slots: Slots,
    /// A row with weight 1 in every state.
    pub ones: Vec<Lanes>,
    /// A row of densities that are all 1.
    pub no_densities: Vec<Lanes>,
    transitions: [Operator<'a>; 2],
    identity: Operator<'a>,
}

impl<'a> StateSpace<'a> {
    /// `identity` is the tiling of the identity matrix.
    pub fn new(chain: &'a dyn Chain, matrix: &'a Matrix, identity: &'a Tiling, form: Form) -> Self {
        let tilings = Direction::BOTH.map(|direction| matrix.tiling(direction));
        let layout = Layout::new(form, chain.num_states(), tilings);
        let slots = Slots::new(chain, layout.num_vectors);
        Self {
            chain,
            matrix,
            map: chain.state_map(),
            ones: layout.row_of(|_| 0.0),
            no_densities: vec![Lanes([form.relative(1.0); LANES]); slots.len()],
            transitions: tilings.map(|tiling| Operator::new(&layout, tiling, &matrix.values)),
            identity: Operator::new(&layout, identity, &vec![1.0; chain.num_states()]),
            layout,
            slots,
        }
    }

    /// No transition leads into a sequence's first row, or out of its last. That is an *edge*.
    pub fn operator(&self, direction: Direction, at_edge: bool) -> &Operator<'a> {
        if at_edge { &self.identity } else { &self.transitions[direction as usize] }
    }
}
