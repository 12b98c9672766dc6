//! The one recursion of this kernel: a row times the matrix, times the densities.
//!
//! Forward, the rows are the filtered weights. Backward, with the matrix transposed, they are the
//! densities of the rows from each one on. Over `MaxPlus` either is Viterbi's.

use std::ops::Range;

use super::columns::TileSlots;
use super::operator::Operator;
use super::space::StateSpace;
use crate::inference::matrix::Direction;
use crate::inference::semiring::*;
use crate::inference::splitting::{FLOOR, FLOOR_NOISE};
use crate::inference::tiling::with_tile;
use crate::simd::*;

/// The steps between two rescalings. No mantissa can overflow in so few.
pub const WINDOW: usize = 32;

/// The rows of one direction, in the order of the sweep.
///
/// Each window begins with a rescaled copy of the row before it, so all its rows share one scale.
pub struct Sweep<'a> {
    space: &'a StateSpace<'a>,
    direction: Direction,
    rows: Scratch<Lanes>,
    has_room: bool,
    /// Whether each step has a row of its own. Otherwise two rows take turns.
    keep: bool,
    /// What each step adds to every `Scaled` weight.
    pub floor: f64,
}

/// Lets a backward sweep form the smoothed probabilities as it goes.
pub struct Smoothing<'a> {
    /// The forward rows of the same window.
    pub forward: &'a [Lanes],
    /// What makes the products of the two sum to 1.
    pub scale: Entry,
    /// A row of slots for each step, in the order of time.
    pub out: &'a mut [Lanes],
}

impl<'a> Sweep<'a> {
    /// With room for this many steps, which may be none.
    pub fn new(space: &'a StateSpace<'a>, direction: Direction, len: usize) -> Self {
        let rows = space.layout.rows((len + len.div_ceil(WINDOW)).max(2));
        Self { space, direction, rows, has_room: len > 0, keep: len > 0, floor: FLOOR }
    }

    /// Rows that nobody will read stay in the nearest cache if they are not kept.
    pub fn keep_rows(&mut self, keep: bool) {
        self.keep = keep && self.has_room;
    }

    #[inline(always)]
    fn start_of(&self, window: usize) -> usize {
        if self.keep { window * (WINDOW + 1) * self.space.layout.stride } else { 0 }
    }

    /// The rows from a window's first on.
    #[inline(always)]
    pub fn window(&self, window: usize) -> &[Lanes] {
        &self.rows[self.start_of(window)..]
    }

    /// The row after so many of a window's steps.
    #[inline(always)]
    pub fn row(&self, window: usize, steps: usize) -> &[Lanes] {
        let (stride, index) = (self.space.layout.stride, if self.keep { steps } else { steps % 2 });
        &self.window(window)[index * stride..][..stride]
    }

    /// Begins a window from `message`, and returns the log of what rescaling took.
    pub fn enter(&mut self, window: usize, message: &[Lanes]) -> f64 {
        let start = self.start_of(window);
        self.space.layout.rescale(message, &mut self.rows[start..])
    }

    /// Takes a step for each row of `densities`, which are in the order of time.
    pub fn advance(
        &mut self,
        window: usize,
        at_edge: bool,
        densities: &[Lanes],
        smoothing: Option<Smoothing>,
    ) {
        let (space, start) = (self.space, self.start_of(window));
        let len = densities.len() / space.slots.len();
        let mut steps = Steps {
            space,
            direction: self.direction,
            rows: &mut self.rows[start..],
            keep: self.keep,
            floor: self.floor,
            densities,
            len,
            smoothing,
        };
        let first = usize::from(at_edge);
        if at_edge {
            steps.take(space.operator(self.direction, true), 0..1);
        }
        steps.take(space.operator(self.direction, false), first..len);
    }

    /// A row times the matrix alone. It overwrites the first window.
    pub fn predict(&mut self, row: &[Lanes], at_edge: bool) -> &[Lanes] {
        self.rows[..row.len()].copy_from_slice(row);
        self.advance(0, at_edge, &self.space.no_densities, None);
        self.row(0, 1)
    }
}

struct Steps<'a, 'b> {
    space: &'a StateSpace<'a>,
    direction: Direction,
    rows: &'a mut [Lanes],
    keep: bool,
    floor: f64,
    densities: &'a [Lanes],
    len: usize,
    smoothing: Option<Smoothing<'b>>,
}

impl Steps<'_, '_> {
    fn take(&mut self, operator: &Operator, steps: Range<usize>) {
        let (form, tile) = (self.space.layout.form, self.space.layout.tile);
        if steps.is_empty() {
            return;
        }
        macro_rules! run {
            ($semiring:ident, $smooths:literal) => {
                with_tile!(tile, |T| {
                    vectorized!(|s| self.run::<_, $semiring<_>, T, $smooths>(s, operator, steps))
                })
            };
        }
        match self.smoothing {
            None => with_semiring!(form, |W| run!(W, false)),
            Some(_) => with_probability!(form, |W| run!(W, true)),
        }
    }

    #[inline(always)]
    fn run<S: Simd, W: Semiring<S>, const T: usize, const SMOOTHS: bool>(
        &mut self,
        s: S,
        operator: &Operator,
        steps: Range<usize>,
    ) {
        let (layout, slots) = (&self.space.layout.compiled::<S, W, T>(), &self.space.slots);
        let (stride, width) = (layout.stride, if T == 1 { 1 } else { slots.len() });
        let (tiles, terms) =
            (&slots.of_tile[..layout.num_vectors / T], &operator.terms[..layout.num_vectors / T]);
        let (rows, keep, len, densities) = (&mut *self.rows, self.keep, self.len, self.densities);
        let (forward, scale, smoothed) = match &mut self.smoothing {
            Some(own) => (own.forward, W::constant(s, own.scale), &mut *own.out),
            None => (&[][..], W::zero(s), &mut [][..]),
        };
        let is_forward = self.direction == Direction::Forward;
        let floor = W::constant(s, [self.floor, 0.0]);
        let mut held: W = layout.load(s, &rows[steps.start * stride..], 0);

        for step in steps {
            let t = if is_forward { step } else { len - 1 - step };
            let densities = &densities[t * width..][..width];
            let (mut from, mut to) =
                rows[if keep { step * stride } else { 0 }..][..2 * stride].split_at_mut(stride);
            if !keep && step % 2 == 1 {
                (from, to) = (to, from);
            }
            if T > 1 {
                operator.sum_hubs::<S, W, T>(s, layout, from);
            }
            let forward = if SMOOTHS { &forward[(t + 1) * stride..][..stride] } else { forward };
            let smoothed = if SMOOTHS { &mut smoothed[t * width..][..width] } else { &mut [] };
            let mut sums = SlotSums::new(s, smoothed, T == 1 || slots.is_plain);
            for (tile, (own, terms)) in tiles.iter().zip(terms).enumerate() {
                let mut weights = terms.sum::<S, W, T>(s, layout, from, held);
                if SMOOTHS {
                    let mut probabilities = [splat(s, 0.0); T];
                    let filtered = layout.load_tile::<S, W, T>(s, forward, tile);
                    for i in 0..T {
                        probabilities[i] = filtered[i].times(weights[i]).times(scale).value();
                    }
                    sums.add::<W, T>(own, probabilities);
                }
                let mut own_densities = [splat(s, 0.0); T];
                if T == 1 || own.is_run {
                    let run = &densities[if T == 1 {
                        0..1
                    } else {
                        own.slots[0] as usize..own.slots[0] as usize + T
                    }];
                    for i in 0..T {
                        own_densities[i] = run[i].load(s);
                    }
                } else {
                    for i in 0..T {
                        own_densities[i] = densities[own.slots[i] as usize].load(s);
                    }
                }
                for i in 0..T {
                    let density = W::from_relative(own_densities[i]);
                    weights[i] = match W::FORM {
                        Form::Scaled => weights[i].times_plus(density, floor),
                        _ => weights[i].times(density),
                    };
                }
                layout.store_tile(weights, to, tile);
                held = weights[0];
            }
            if SMOOTHS {
                sums.finish::<W>();
            }
        }
    }
}

/// Sums probabilities into slots. Neighbours with one slot are summed in a register.
struct SlotSums<'a, S: Simd> {
    out: &'a mut [Lanes],
    /// Whether each vector with any state has a slot to itself.
    is_plain: bool,
    slot: usize,
    sum: Vector<S>,
}

impl<'a, S: Simd> SlotSums<'a, S> {
    #[inline(always)]
    fn new(s: S, out: &'a mut [Lanes], is_plain: bool) -> Self {
        if !is_plain {
            out.fill(Lanes::ZERO);
        }
        Self { out, is_plain, slot: 0, sum: splat(s, 0.0) }
    }

    #[inline(always)]
    fn add<W: Semiring<S>, const T: usize>(
        &mut self,
        tile: &TileSlots,
        probabilities: [Vector<S>; T],
    ) {
        for i in 0..T {
            let slot = if T == 1 { 0 } else { tile.slots[i] as usize };
            if self.is_plain {
                self.out[slot].store(cleaned::<S, W>(probabilities[i]));
            } else if slot == self.slot {
                self.sum += probabilities[i];
            } else {
                self.out[self.slot].add(self.sum);
                (self.slot, self.sum) = (slot, probabilities[i]);
            }
        }
    }

    #[inline(always)]
    fn finish<W: Semiring<S>>(self) {
        if !self.is_plain {
            self.out[self.slot].add(self.sum);
            for cell in self.out {
                cell.store(cleaned::<S, W>(cell.load(self.sum.simd)));
            }
        }
    }
}

/// Without the floor's share, and without what rounding has lifted past 1.
#[inline(always)]
fn cleaned<S: Simd, W: Semiring<S>>(probability: Vector<S>) -> Vector<S> {
    let capped = probability.min(1.0);
    if W::FORM == Form::Scaled { only(probability.simd_gt(FLOOR_NOISE), capped) } else { capped }
}
