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

    /// Writes whole rows from `first` on. `rows` has `stride` vectors for each.
    pub fn set_rows(&self, first: usize, rows: &[Lanes], stride: usize) {
        let cells = &self.cells[first * self.width..][..rows.len() / stride * self.width];
        vectorized!(|s| for (row, vectors) in rows.chunks_exact(stride).enumerate() {
            let cells = &cells[row * self.width..];
            for (index, vector) in vectors[..self.width.div_ceil(LANES)].iter().enumerate() {
                let cells = &cells[index * LANES..];
                // What passes the end of a row is overwritten by the next.
                match cells.first_chunk() {
                    Some(cells) => store_shared(vector.load(s), cells),
                    None => cells
                        .iter()
                        .zip(vector.0)
                        .for_each(|(cell, x)| cell.store(x.to_bits(), Relaxed)),
                }
            }
        });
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
            *cells = own.get(first * self.width..).unwrap_or_default();
        }
        vectorized!(|s| for (index, block) in rows.chunks(LANES).enumerate() {
            let runs = transposed_from(s, block, 0);
            for lane in 0..LANES {
                let cells = lanes[lane].get(index * LANES..).unwrap_or_default();
                match cells.first_chunk().filter(|_| block.len() == LANES) {
                    Some(cells) => store_shared(Vector::load_array(s, runs[lane]), cells),
                    None => {
                        for (cell, value) in cells.iter().zip(block) {
                            cell.store(value.0[lane].to_bits(), Relaxed);
                        }
                    }
                }
            }
        });
    }
}

/// Eight relaxed stores, in one instruction where there is one. The compiler never merges atomics.
#[inline(always)]
fn store_shared<S: Simd>(values: Vector<S>, cells: &[AtomicU64; LANES]) {
    #[cfg(target_arch = "x86_64")]
    if let Some(wide) = values.simd.level().as_avx512() {
        fearless_simd::kernel!(
            #[inline(always)]
            fn store(wide: Avx512, values: [f64; 8], cells: &[AtomicU64; 8]) {
                let values: std::arch::x86_64::__m512d = Vector::load_array(wide, values).into();
                // SAFETY: it writes these cells alone, and each of them whole since each is
                // aligned. So it does what eight relaxed stores could, whatever other threads do.
                unsafe {
                    std::arch::asm!(
                        "vmovupd [{}], {}",
                        in(reg) cells.as_ptr(),
                        in(zmm_reg) values,
                        options(nostack, preserves_flags),
                    );
                }
            }
        );
        return store(wide, values.to_array(), cells);
    }
    for (cell, value) in cells.iter().zip(values.to_array()) {
        cell.store(value.to_bits(), Relaxed);
    }
}
