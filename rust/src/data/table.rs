//! Rows of numbers, read in place whatever their type, order or strides.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use ndarray::ArrayView2;

use crate::error::Result;
use crate::parallel;
use crate::simd::*;

/// Scattered rows are copied in runs of this many values, which stay in cache for each column.
const LOAD_RUN: usize = 512;
/// Eight short runs at a time are more than the hardware fetches ahead by itself.
const AHEAD: isize = 256;
/// Up to this many values, runs that lie end to end fetch the next eight runs instead.
const SHORT_RUN: usize = 2048;

/// A task looks for NaN among this many values, and passes over so many at once if they have none.
const SCAN_TASK: usize = 1 << 17;
const SCAN_RUN: usize = 512;

pub trait Number: Copy + Sync {
    fn widen(self) -> f64;
}

macro_rules! numbers {
    ($($kind:ty),*) => {$(
        impl Number for $kind {
            #[inline(always)]
            fn widen(self) -> f64 {
                self as f64
            }
        }
    )*};
}
numbers!(f64, f32, i64);

/// A borrowed matrix. Slicing an `ArrayView2` for each lane would cost more than a short sequence.
#[derive(Clone, Copy)]
pub struct Strided<'a, T> {
    origin: *const T,
    shape: [usize; 2],
    strides: [isize; 2],
    borrow: PhantomData<&'a T>,
}

// SAFETY: it is a shared borrow of `T`s.
unsafe impl<T: Sync> Send for Strided<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Strided<'_, T> {}

impl<'a, T> From<ArrayView2<'a, T>> for Strided<'a, T> {
    fn from(view: ArrayView2<'a, T>) -> Self {
        let strides = [view.strides()[0], view.strides()[1]];
        Self { origin: view.as_ptr(), shape: view.dim().into(), strides, borrow: PhantomData }
    }
}

impl<'a, T: Number> Strided<'a, T> {
    pub fn num_columns(&self) -> usize {
        self.shape[1]
    }

    /// The first of `len` entries of `column` from `row` on, which must all exist.
    #[inline(always)]
    fn origin_of(&self, row: usize, len: usize, column: usize) -> *const T {
        assert!(len <= self.shape[0] && row <= self.shape[0] - len && column < self.shape[1]);
        self.origin
            .wrapping_offset(row as isize * self.strides[0] + column as isize * self.strides[1])
    }

    /// Reads entry `i < len` of `column`, counted from `row`.
    #[inline(always)]
    fn reader(&self, row: usize, len: usize, column: usize) -> impl Fn(usize) -> f64 + use<T> {
        let (origin, down) = (self.origin_of(row, len, column), self.strides[0]);
        move |i| {
            assert!(i < len);
            // SAFETY: the two assertions keep the entry inside the view that `self` came from, and
            // readers do not leave this file.
            unsafe { origin.offset(i as isize * down).read() }.widen()
        }
    }

    /// Copies `len` rows to columns that are `stride` apart. Each lane has a first row, and a
    /// matrix with the strides and the width of this one.
    #[inline(always)]
    fn load<S: Simd>(
        &self,
        s: S,
        from: [(&Self, usize); LANES],
        len: usize,
        out: &mut [Lanes],
        stride: usize,
    ) {
        let ([down, across], width) = (self.strides, self.shape[1]);
        // In C order, one run of memory holds all columns.
        let (together, step) =
            if across == 1 && down == width as isize { (width, 1) } else { (1, down) };
        let most_rows = if step == 1 { len } else { (LOAD_RUN / width).max(16) };
        for rows in chunks(len, most_rows.max(1)) {
            for first in (0..width).step_by(together) {
                let mut origins = [self.origin; LANES];
                for (origin, (matrix, row)) in origins.iter_mut().zip(from) {
                    assert!(matrix.strides == self.strides && matrix.shape[1] == width);
                    *origin = matrix.origin_of(row + rows.start, rows.len(), first);
                }
                // SAFETY: all `count` entries that are read lie in rows that `origin_of` checked.
                let read =
                    |lane: usize, at: isize| unsafe { origins[lane].offset(at).read() }.widen();
                let count = rows.len() * together;
                let out = &mut out[first * stride + rows.start..];
                let (mut row, mut at) = (0, 0);
                let mut put = |values: Vector<S>| {
                    out[row + at].store(values);
                    at += stride;
                    if at == together * stride {
                        (row, at) = (row + 1, 0);
                    }
                };
                let in_blocks = if step == 1 { count / LANES * LANES } else { 0 };
                let are_adjacent = origins[0].wrapping_add(count) == origins[1];
                let ahead = if are_adjacent && count <= SHORT_RUN {
                    (LANES * count) as isize
                } else {
                    AHEAD
                };
                for block in (0..in_blocks as isize).step_by(LANES) {
                    let mut runs = [[0.0; LANES]; LANES];
                    for lane in 0..LANES {
                        prefetch_at(origins[lane].wrapping_offset(block + ahead));
                        runs[lane] = gather(s, |i| read(lane, block + i as isize)).to_array();
                    }
                    for values in transposed(s, runs) {
                        put(Vector::load_array(s, values));
                    }
                }
                for i in in_blocks..count {
                    // Without some arithmetic, the compiler stores the eight values one by one.
                    put(gather(s, |lane| read(lane, i as isize * step)) + 0.0);
                }
            }
        }
    }

    #[inline]
    pub fn get(&self, row: usize, column: usize) -> f64 {
        self.reader(row, 1, column)(0)
    }

    /// Whether any value of these rows is NaN.
    fn has_nan(&self, rows: Range<usize>) -> bool {
        let ([down, across], width) = (self.strides, self.shape[1]);
        let is_one_run = (across == 1 || width == 1) && down == width as isize;
        let (num_runs, len) =
            if is_one_run { (1, rows.len() * width) } else { (width, rows.len()) };
        (0..num_runs.min(width)).any(|column| {
            if !is_one_run && down != 1 {
                let read = self.reader(rows.start, len, column);
                return (0..len).any(|i| read(i).is_nan());
            }
            let origin = self.origin_of(rows.start, rows.len(), column);
            // SAFETY: the `len` values lie side by side, in rows that `origin_of` checked.
            let run = unsafe { std::slice::from_raw_parts(origin, len) };
            vectorized!(|_s| run.iter().fold(false, |any, value| any | value.widen().is_nan()))
        })
    }

    /// The runs among `rows` in which some value is NaN, with `first` added to their numbers.
    fn incomplete_rows(&self, rows: Range<usize>, first: usize) -> Vec<Range<usize>> {
        let (mut runs, width) = (Vec::<Range<usize>>::new(), self.shape[1]);
        let pieces = chunks(rows.len(), (SCAN_RUN / width.max(1)).max(16));
        let pieces = pieces.map(|own| rows.start + own.start..rows.start + own.end);
        for row in pieces.filter(|piece| self.has_nan(piece.clone())).flatten() {
            if (0..width).any(|column| self.get(row, column).is_nan()) {
                match runs.last_mut().filter(|run| run.end == first + row) {
                    Some(run) => run.end += 1,
                    None => runs.push(first + row..first + row + 1),
                }
            }
        }
        runs
    }
}

#[derive(Clone, Copy)]
pub enum Block<'a> {
    F64(Strided<'a, f64>),
    F32(Strided<'a, f32>),
    I64(Strided<'a, i64>),
}

/// Runs `body` on the matrix inside a block.
macro_rules! typed {
    ($block:expr, |$matrix:ident| $body:expr) => {
        match $block {
            Block::F64($matrix) => $body,
            Block::F32($matrix) => $body,
            Block::I64($matrix) => $body,
        }
    };
}

/// Blocks of one width, one below the other.
#[derive(Clone, Default)]
pub struct Table<'a> {
    /// Each with its first row.
    blocks: Vec<(usize, Block<'a>)>,
    width: usize,
    /// Shared between copies, so that a fit looks for gaps once.
    incomplete: Option<Arc<OnceLock<Vec<Range<usize>>>>>,
}

impl<'a> From<ArrayView2<'a, f64>> for Table<'a> {
    fn from(view: ArrayView2<'a, f64>) -> Self {
        Self::new([Block::F64(view.into())])
    }
}

impl<'a> Table<'a> {
    pub fn new(blocks: impl IntoIterator<Item = Block<'a>>) -> Self {
        let (mut table, mut num_rows) = (Self::default(), 0);
        for block in blocks {
            let [rows, width] = typed!(block, |matrix| matrix.shape);
            table.blocks.push((num_rows, block));
            table.width = width;
            num_rows += rows;
        }
        table.incomplete = (num_rows > 0).then(Arc::default);
        table
    }

    /// The runs of rows in which some value is NaN, in order.
    pub fn incomplete_rows(&self) -> Result<&[Range<usize>]> {
        let Some(found) = &self.incomplete else { return Ok(&[]) };
        if let Some(runs) = found.get() {
            return Ok(runs);
        }
        let rows_at_once = SCAN_TASK.div_ceil(self.width.max(1));
        let (mut tasks, mut num_rows) = (Vec::new(), 0);
        for (first, block) in self.blocks.iter().filter(|(_, own)| !matches!(own, Block::I64(_))) {
            let len = typed!(block, |matrix| matrix.shape[0]);
            tasks.extend(chunks(len, rows_at_once).map(|rows| (*first, block, rows)));
            num_rows += len;
        }
        let is_large = num_rows > 2 * rows_at_once;
        let runs = parallel::map(tasks.len(), is_large, |task| {
            if is_large {
                parallel::checkpoint()?;
            }
            let (first, block, rows) = tasks[task].clone();
            Ok(typed!(block, |matrix| matrix.incomplete_rows(rows, first)))
        })?;
        Ok(found.get_or_init(|| runs.concat()))
    }

    /// Whether it is empty, or has blocks of one width that hold these sequences whole.
    pub fn suits(&self, ends: &[usize]) -> bool {
        let mut total = 0;
        let is_sound = |(first, block): &(usize, Block)| {
            let [rows, width] = typed!(block, |matrix| matrix.shape);
            total = first + rows;
            width == self.width && ends.binary_search(&total).is_ok()
        };
        self.blocks.iter().all(is_sound) && (self.blocks.is_empty() || ends.last() == Some(&total))
    }

    pub fn width(&self) -> usize {
        self.width
    }

    /// The block that holds `row`, and the row's position in it.
    #[inline(always)]
    pub(super) fn locate(&self, row: usize) -> (&Block<'a>, usize) {
        let index = match self.blocks.len() {
            1 => 0,
            _ => self.blocks.partition_point(|(first, _)| *first <= row) - 1,
        };
        (&self.blocks[index].1, row - self.blocks[index].0)
    }

    /// Fills `out` with the start of a row.
    #[inline(always)]
    pub fn read_row(&self, row: usize, out: &mut [f64]) {
        if !out.is_empty() {
            let (block, row) = self.locate(row);
            typed!(block, |matrix| out
                .iter_mut()
                .enumerate()
                .for_each(|(column, value)| *value = matrix.get(row, column)));
        }
    }

    #[inline]
    pub fn get(&self, row: usize, column: usize) -> f64 {
        let (block, row) = self.locate(row);
        typed!(block, |matrix| matrix.get(row, column))
    }
}

impl Block<'_> {
    /// Copies `column` from `row` on into one lane of `out`.
    #[inline(always)]
    pub(super) fn load_lane(&self, row: usize, column: usize, lane: usize, out: &mut [Lanes]) {
        typed!(self, |matrix| {
            let read = matrix.reader(row, out.len(), column);
            for i in 0..out.len() {
                out[i].0[lane % LANES] = read(i);
            }
        });
    }

    /// Fills all lanes with `len` rows, each from its own block and row, in columns `stride` apart.
    #[inline(always)]
    pub(super) fn load<S: Simd>(
        s: S,
        from: &[(&Self, usize); LANES],
        len: usize,
        out: &mut [Lanes],
        stride: usize,
    ) {
        macro_rules! load_if_alike {
            ($($kind:ident),*) => {match from[0].0 {$(
                Block::$kind(first) => {
                    let (mut matrices, mut alike) = ([(first, 0); LANES], true);
                    for (slot, &(block, row)) in matrices.iter_mut().zip(from) {
                        match block {
                            Block::$kind(own) if own.strides == first.strides => *slot = (own, row),
                            _ => alike = false,
                        }
                    }
                    if alike {
                        return first.load(s, matrices, len, out, stride);
                    }
                }
            )*}};
        }
        load_if_alike!(F64, F32, I64);
        for (lane, &(block, row)) in from.iter().enumerate() {
            for column in 0..typed!(block, |matrix| matrix.shape[1]) {
                block.load_lane(row, column, lane, &mut out[column * stride..][..len]);
            }
        }
    }
}
