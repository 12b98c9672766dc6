//! The log densities of a run of steps: the model's or the caller's, cut down by known states.

use std::ops::Range;

use super::Chain;
use crate::data::{Data, Frame, Source};
use crate::error::Result;
use crate::simd::*;

/// Fills a column of `out` for each emitting state, and counts the rows that are scored.
pub fn log_densities(
    chain: &dyn Chain,
    data: &Data,
    frame: &Frame,
    steps: Range<usize>,
    out: &mut [Lanes],
) -> Result<usize> {
    let scored = &mut [0; CHUNK][..steps.len()];
    if data.table(Source::Densities).width() > 0 {
        copy_given(chain, frame, steps.clone(), out, scored);
    } else {
        chain.log_densities(frame, steps.clone(), out, scored);
        if let Some(patches) = data.patches {
            patches.write_densities(frame, steps.clone(), chain.num_emitting_states(), out, scored);
        }
    }
    if data.table(Source::Known).width() > 0 {
        let map = chain.state_map();
        vectorized!(|s| {
            for (i, known) in frame.column(Source::Known, 0, steps.clone()).iter().enumerate() {
                let pinned = known.load(s).simd_ge(0.0) & mask(s, frame.live[steps.start + i]);
                for state in 0..chain.num_emitting_states() {
                    let label = map.map_or(state, |map| map.of_emitting(state));
                    let excluded = pinned & !known.load(s).simd_eq(label as f64);
                    out[state * STRIDE + i].store_where(excluded, splat(s, f64::NEG_INFINITY));
                }
            }
        });
    }
    let (words, rest) = scored.as_chunks::<8>();
    let in_words: u32 = words.iter().map(|&word| u64::from_ne_bytes(word).count_ones()).sum();
    Ok((in_words + rest.iter().map(|lanes| lanes.count_ones()).sum::<u32>()) as usize)
}

fn copy_given(
    chain: &dyn Chain,
    frame: &Frame,
    steps: Range<usize>,
    out: &mut [Lanes],
    scored: &mut [u8],
) {
    let missing = &frame.missing[frame.offset(Source::Densities, 0)..][steps.clone()];
    for (i, lanes) in scored.iter_mut().enumerate() {
        *lanes = frame.live[steps.start + i] & !missing[i];
    }
    for state in 0..chain.num_emitting_states() {
        out[state * STRIDE..][..steps.len()].copy_from_slice(frame.column(
            Source::Densities,
            chain.state_map().map_or(state, |map| map.of_emitting(state)),
            steps.clone(),
        ));
    }
}
