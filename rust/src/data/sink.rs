//! An output array that several threads fill at once.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Frame;
use crate::simd::*;

/// So many vectors stay in the nearest cache while each lane takes its turn.
const SCATTER_RUN: usize = 256;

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
        for (index, run) in rows.chunks(SCATTER_RUN).enumerate() {
            let done = first * self.width + index * SCATTER_RUN;
            for (lane, segment) in frame.segments.iter().enumerate().take(LANES) {
                let own = &self.cells[segment.row * self.width..][..segment.len * self.width];
                for (cell, value) in own.get(done..).unwrap_or_default().iter().zip(run) {
                    cell.store(value.0[lane].to_bits(), Relaxed);
                }
            }
        }
    }
}
