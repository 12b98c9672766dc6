//! An output array that several threads fill at once.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Frame;
use crate::simd::{LANES, Lanes};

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
        // Each run is read once for every lane, so it should stay in the nearest cache.
        let run_steps = (256 / self.width).max(1);
        for (index, run) in rows.chunks(run_steps * self.width).enumerate() {
            let step = first + index * run_steps;
            for (lane, segment) in frame.segments.iter().enumerate().take(LANES) {
                if step < segment.len {
                    let rows = segment.row + step..segment.row + segment.len;
                    let cells = &self.cells[rows.start * self.width..rows.end * self.width];
                    for (cell, value) in cells.iter().zip(run) {
                        cell.store(value.0[lane].to_bits(), Relaxed);
                    }
                }
            }
        }
    }
}
