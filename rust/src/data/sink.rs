//! An output array that several threads fill at once.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Frame;
use crate::simd::*;

/// Rows of 64-bit cells. Relaxed atomic stores compile to plain ones.
#[derive(Clone, Copy)]
pub struct Sink<'a> {
    cells: &'a [AtomicU64],
    width: usize,
}

impl<'a> Sink<'a> {
    pub fn new<T: bytemuck::Pod>(values: &'a mut [T], width: usize) -> Self {
        // NumPy does not align an empty array.
        let words: &mut [u64] =
            if values.is_empty() { &mut [] } else { bytemuck::cast_slice_mut(values) };
        assert!(words.as_ptr().cast::<AtomicU64>().is_aligned());
        // SAFETY: `AtomicU64` has the size of `u64`, the alignment is checked, and the borrow is
        // exclusive for as long as the sink lives.
        let cells = unsafe { &*(std::ptr::from_mut(words) as *const [AtomicU64]) };
        Self { cells, width }
    }

    #[inline(always)]
    pub fn set<T: bytemuck::Pod>(&self, row: usize, column: usize, value: T) {
        self.cells[row * self.width + column].store(bytemuck::cast(value), Relaxed);
    }

    #[inline(always)]
    pub fn get(&self, row: usize, column: usize) -> f64 {
        f64::from_bits(self.cells[row * self.width + column].load(Relaxed))
    }

    #[inline]
    pub fn set_row(&self, row: usize, values: &[f64]) {
        let cells = &self.cells[row * self.width..][..values.len()];
        cells.iter().zip(values).for_each(|(cell, value)| cell.store(value.to_bits(), Relaxed));
    }

    pub fn width(&self) -> usize {
        self.width
    }

    /// The same cells from `row` on.
    pub fn skip(&self, row: usize) -> Self {
        Self { cells: &self.cells[row * self.width..], width: self.width }
    }

    /// Writes `rows`, whose first is step `first` of the frame, back to where each lane came from.
    pub fn scatter(&self, frame: &Frame, first: usize, rows: &[Lanes]) {
        let mut lanes: [&[AtomicU64]; LANES] = [&[]; LANES];
        for (cells, segment) in lanes.iter_mut().zip(&frame.segments) {
            let own = &self.cells[segment.row * self.width..][..segment.len * self.width];
            *cells = &own[own.len().min(first * self.width)..];
        }
        vectorized!(|s| {
            for (index, block) in rows.chunks(LANES).enumerate() {
                let (at, runs) = (index * LANES, transposed_from(s, block, 0));
                for lane in 0..LANES {
                    let cells = lanes[lane].get(at..).unwrap_or_default();
                    if block.len() == LANES && cells.len() >= LANES {
                        // SAFETY: atomics may be written through a shared borrow, and no other
                        // thread touches a segment's rows while it is being visited.
                        unsafe {
                            cells.as_ptr().cast::<[f64; LANES]>().cast_mut().write(runs[lane])
                        };
                        continue;
                    }
                    for (cell, value) in cells.iter().zip(block) {
                        cell.store(value.0[lane].to_bits(), Relaxed);
                    }
                }
            }
        });
    }
}
