//! A tiled matrix with its coefficients: what one step multiplies a row by.

use super::rows::Layout;
use crate::inference::semiring::*;
use crate::inference::tiling::{Term, Tiling};
use crate::simd::*;

/// Where a term reads a plane, in the form that the innermost loop takes.
#[derive(Clone, Copy)]
pub struct Source {
    vector: u32,
    lane: u8,
    is_shifted: bool,
}

impl Source {
    fn new(term: Term, layout: &Layout) -> Self {
        let (Term::Shifted(position) | Term::Single(position)) = term;
        Self {
            vector: (position.div_euclid(LANES as i32) + layout.padding as i32) as u32,
            lane: position.rem_euclid(LANES as i32) as u8,
            is_shifted: matches!(term, Term::Shifted(_)),
        }
    }

    /// What the term reads from `row`. If that is one vector, it is read from `held` instead.
    #[inline(always)]
    pub fn read<S: Simd, W: Semiring<S>, const T: usize>(
        self,
        s: S,
        layout: &Layout,
        row: &[Lanes],
        held: W,
    ) -> [W; T] {
        let (first, lane) = (self.vector as usize, usize::from(self.lane) % LANES);
        let (planes, mut weights) =
            ([row, &row[(W::FORM.num_planes() - 1) * layout.plane..]], [held; T]);
        macro_rules! each {
            (|$plane:ident, $i:ident| $vector:expr) => {
                for $i in 0..T {
                    weights[$i] = W::from_planes(
                        #[inline(always)]
                        |$plane| $vector,
                    );
                }
            };
        }
        if T == 1 {
            // What wraps around a lone vector meets coefficients of zero.
            each!(|plane, i| from_lane(held.plane(plane), lane, self.is_shifted));
        } else if !self.is_shifted {
            each!(|plane, i| splat(s, planes[plane][first].0[lane]));
        } else if lane == 0 {
            each!(|plane, i| planes[plane][first..first + T][i].load(s));
        } else {
            each!(|plane, i| shifted(s, &planes[plane][first..first + T + 1][i..], lane));
        }
        weights
    }
}

/// The terms of one tile or hub.
pub struct Terms {
    sources: Vec<Source>,
    /// For each term, a tile of each plane.
    coefficients: Vec<Lanes>,
}

impl Terms {
    /// Each one's source, and what `load_coefficients` takes.
    #[inline(always)]
    pub fn iter<S: Simd, W: Semiring<S>, const T: usize>(
        &self,
    ) -> impl Iterator<Item = (&Source, &[Lanes])> + Clone {
        self.sources.iter().zip(self.coefficients.chunks_exact(T * W::FORM.num_planes()))
    }

    #[inline(always)]
    pub fn sum<S: Simd, W: Semiring<S>, const T: usize>(
        &self,
        s: S,
        layout: &Layout,
        row: &[Lanes],
        held: W,
    ) -> [W; T] {
        W::sums_of_products(
            s,
            self.iter::<S, W, T>(),
            #[inline(always)]
            |(source, cells)| [source.read(s, layout, row, held), load_coefficients(s, cells)],
        )
    }
}

#[inline(always)]
pub fn load_coefficients<S: Simd, W: Semiring<S>, const T: usize>(s: S, cells: &[Lanes]) -> [W; T] {
    let mut weights = [W::zero(s); T];
    for i in 0..T {
        weights[i] = W::from_planes(
            #[inline(always)]
            |plane| cells[plane * T + i].load(s),
        );
    }
    weights
}

pub struct Operator<'a> {
    pub tiling: &'a Tiling,
    /// Those of each tile, and then of each hub.
    pub terms: Vec<Terms>,
}

impl<'a> Operator<'a> {
    pub fn new(layout: &Layout, tiling: &'a Tiling, values: &[f64]) -> Self {
        let (form, width, planes) = (layout.form, tiling.tile * LANES, layout.form.num_planes());
        let zero = form.entry(0.0).map(|zero| Lanes([zero; LANES]));
        let len = tiling.tile * planes;
        let mut coefficients: Vec<_> =
            (0..tiling.terms.len() * len).map(|at| zero[at / tiling.tile % planes]).collect();
        let numbers: &mut [f64] = bytemuck::cast_slice_mut(&mut coefficients);
        let ones = tiling.hub_places.iter().map(|place| (place, &1.0));
        for (place, &value) in tiling.places.iter().zip(values).chain(ones) {
            for (plane, number) in form.entry(value).into_iter().take(planes).enumerate() {
                numbers[(place / width * planes + plane) * width + place % width] = number;
            }
        }
        let terms = (0..tiling.num_tiles + tiling.hubs.len()).map(|tile| {
            let own = tiling.terms_of(tile);
            Terms {
                coefficients: coefficients[own.start * len..own.end * len].to_vec(),
                sources: tiling.terms[own].iter().map(|&term| Source::new(term, layout)).collect(),
            }
        });
        Self { tiling, terms: terms.collect() }
    }

    /// Stores the sums of the hubs in `row`, where the other terms read them.
    #[inline(always)]
    pub fn sum_hubs<S: Simd, W: Semiring<S>, const T: usize>(
        &self,
        s: S,
        layout: &Layout,
        row: &mut [Lanes],
    ) {
        for (hub, terms) in self.terms[self.tiling.num_tiles..].iter().enumerate() {
            let sums = terms.sum::<S, W, T>(s, layout, row, W::zero(s));
            let mut sum = sums[0];
            for i in 1..T {
                sum = sum.plus(sums[i]);
            }
            let (sum, at) = (sum.sum_of_lanes(), self.tiling.hub_position(hub));
            for plane in 0..W::FORM.num_planes() {
                let cell = &mut row[plane * layout.plane + layout.padding + at / LANES];
                cell.store_where(mask(s, 1 << (at % LANES)), sum.plane(plane));
            }
        }
    }
}
