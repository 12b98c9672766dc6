//! Hands each state its rows and their posterior weights, a cache-sized chunk at a time.

use std::ops::Range;

use crate::data::{Design, Frame};
use crate::shortcuts::Shortcut;
use crate::simd::*;

/// Next to a state's heaviest row, rows lighter than this share are lost in rounding.
const NEGLIGIBLE_SHARE: f64 = 1e-22;
/// So many states' weights are read in one sweep over a chunk's rows.
const STATES_AT_ONCE: usize = 8;

#[derive(Clone, Copy)]
pub struct Chunk<'a> {
    pub state: usize,
    pub x: Columns<'a>,
    pub y: Columns<'a>,
    /// A multiple of `STEP_TILE` steps, zero wherever a row is not usable.
    pub weights: &'a [Lanes],
    /// The frame's step at which the chunk starts, unless its rows were gathered.
    pub step: Option<usize>,
}

/// `step_cost` is the cycles that `visit` takes for a step. Where that is high and a state has
/// weight on few rows, those are gathered first. Zero forbids it. Chunks have up to `max_len`
/// steps, which must be at least `CHUNK`.
pub fn for_each_chunk(
    design: &Design,
    frame: &Frame,
    posterior: Rows,
    usable: &[u8],
    [step_cost, max_len]: [usize; 2],
    visit: &mut dyn FnMut(Chunk),
) {
    let (num_states, num_x) = (posterior.width, design.num_regressors());
    let mut gathered = zeroed::<u8>(num_states);
    let gather_cost = LANES * (3 * (num_x + design.outputs.len()) / 2 + 6);
    if step_cost * 2 > gather_cost && is_often_light(posterior) {
        let heavy = heavy_rows(posterior, usable);
        for (state, heavy) in heavy.chunks(frame.len).enumerate() {
            let count: usize = heavy.iter().map(|lanes| lanes.count_ones() as usize).sum();
            if count * (gather_cost + step_cost) < LANES * frame.len * step_cost {
                gathered[state] = 1;
                Shortcut::GatheredRows.note();
                visit_gathered(design, frame, posterior, state, heavy, visit);
            }
        }
    }
    let max_len = max_len.next_multiple_of(STEP_TILE);
    let mut buffer = scratch::<Lanes>(STATES_AT_ONCE * (max_len + 1));
    for steps in chunks(frame.len, max_len) {
        let (offsets, len) =
            (design.offsets(frame, steps.start), steps.len().next_multiple_of(STEP_TILE));
        let (x, y) = Columns { values: &frame.values, offsets: &offsets }.split_at(num_x);
        let rows = &posterior.values[steps.start * num_states..steps.end * num_states];
        for states in chunks(num_states, STATES_AT_ONCE)
            .filter(|states| gathered[states.clone()].contains(&0))
        {
            transpose(
                Rows { values: rows, width: num_states },
                states.clone(),
                &usable[steps.clone()],
                &mut buffer,
            );
            for (state, column) in states
                .zip(buffer.chunks_mut(max_len + 1))
                .filter(|(state, _)| gathered[*state] == 0)
            {
                column[steps.len()..len].fill(Lanes::ZERO);
                visit(Chunk { state, x, y, weights: &column[..len], step: Some(steps.start) });
            }
        }
    }
}

/// Copies these states' weights into a column each, with zeros where a row is not usable.
fn transpose(posterior: Rows, states: Range<usize>, usable: &[u8], out: &mut [Lanes]) {
    let stride = out.len() / STATES_AT_ONCE;
    vectorized!(|s| sized!(states.len(), [2, 3, 4, 8], 0, |N| {
        let count = if N == 0 { states.len() } else { N };
        for (t, (row, &lanes)) in
            posterior.values.chunks_exact(posterior.width).zip(usable).enumerate()
        {
            let (row, out) =
                (&row[states.start..][..count], &mut out[t..][..(count - 1) * stride + 1]);
            for k in 0..count {
                let weight = row[k].load(s);
                out[k * stride].store(if lanes == ALL_LANES {
                    weight
                } else {
                    only(mask(s, lanes), weight)
                });
            }
        }
    }));
}

/// Whether a glance at a few steps finds that most weights are negligible.
fn is_often_light(posterior: Rows) -> bool {
    let num_steps = posterior.values.len() / posterior.width;
    let rows = posterior.values.chunks(posterior.width).step_by(num_steps.div_ceil(4));
    let is_light = |weight: &f64| if *weight < NEGLIGIBLE_SHARE { 2 } else { -1 };
    rows.flatten().flat_map(|lanes| &lanes.0).map(is_light).sum::<isize>() > 0
}

/// For each state and step, the usable lanes whose weight matters.
fn heavy_rows(posterior: Rows, usable: &[u8]) -> Scratch<u8> {
    let (num_states, len) = (posterior.width, usable.len());
    let (mut heavy, mut limits) = (scratch::<u8>(num_states * len), zeroed::<Lanes>(num_states));
    vectorized!(|s| {
        let (heavy, limits) = (&mut *heavy, &mut *limits);
        for (row, &lanes) in posterior.values.chunks_exact(num_states).zip(usable) {
            let lanes = mask(s, lanes);
            for (top, weight) in limits.iter_mut().zip(row) {
                top.store(top.load(s).max(only(lanes, weight.load(s))));
            }
        }
        for limit in limits.iter_mut() {
            limit.store(splat(s, limit.load(s).reduce_max() * NEGLIGIBLE_SHARE));
        }
        for (t, (row, &lanes)) in posterior.values.chunks_exact(num_states).zip(usable).enumerate()
        {
            for (state, (weight, limit)) in row.iter().zip(&*limits).enumerate() {
                heavy[state * len + t] =
                    weight.load(s).simd_gt(limit.load(s)).to_bitmask() as u8 & lanes;
            }
        }
    });
    heavy
}

fn visit_gathered(
    design: &Design,
    frame: &Frame,
    posterior: Rows,
    state: usize,
    heavy: &[u8],
    visit: &mut dyn FnMut(Chunk),
) {
    let sources = design.offsets(frame, 0);
    let mut offsets = scratch::<usize>(sources.len());
    offsets.iter_mut().enumerate().for_each(|(column, offset)| *offset = column * STRIDE);
    let (mut values, mut weights) =
        (scratch::<Lanes>(sources.len() * STRIDE), scratch::<Lanes>(CHUNK));
    let mut positions = scratch::<usize>(CHUNK * LANES);
    let positions = &mut *positions;
    let mut rows =
        heavy.iter().enumerate().flat_map(|(t, &lanes)| lanes_of(lanes).map(move |lane| (t, lane)));
    loop {
        let flat_weights: &mut [f64] = bytemuck::cast_slice_mut(&mut weights);
        let mut count = 0;
        for (t, lane) in rows.by_ref().take(CHUNK * LANES) {
            positions[count] = t * LANES + lane;
            flat_weights[count] = posterior.values[t * posterior.width + state].0[lane];
            count += 1;
        }
        if count == 0 {
            return;
        }
        let padded = count.next_multiple_of(STEP_TILE * LANES);
        flat_weights[count..padded].fill(0.0);
        let filler = positions[0];
        positions[count..padded].fill(filler);
        for (column, &source) in values.chunks_mut(STRIDE).zip(&*sources) {
            let from: &[f64] = bytemuck::cast_slice(&frame.values[source..]);
            let to: &mut [f64] = bytemuck::cast_slice_mut(column);
            to.iter_mut().zip(&positions[..padded]).for_each(|(value, &at)| *value = from[at]);
        }
        let (x, y) =
            Columns { values: &values, offsets: &offsets }.split_at(design.num_regressors());
        visit(Chunk { state, x, y, weights: &weights[..padded / LANES], step: None });
    }
}
