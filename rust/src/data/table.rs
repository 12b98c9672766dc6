//! Rows of numbers, read in place whatever their type, order or strides.

use std::marker::PhantomData;

use ndarray::ArrayView2;

use crate::simd::*;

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
        assert!(row + len <= self.shape[0] && column < self.shape[1]);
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

    /// Copies `column`, from a row of its own for each lane, with one stride for all.
    #[inline(always)]
    fn load<S: Simd>(&self, s: S, rows: [usize; LANES], column: usize, out: &mut [Lanes]) {
        let (mut origins, down) = ([self.origin; LANES], self.strides[0]);
        for lane in 0..LANES {
            origins[lane] = self.origin_of(rows[lane], out.len(), column);
        }
        for (i, out) in out.iter_mut().enumerate() {
            // SAFETY: `origin_of` has checked all of these rows.
            let values =
                gather(s, |lane| unsafe { origins[lane].offset(i as isize * down).read() }.widen());
            // Without some arithmetic, the compiler stores the eight values one by one.
            out.store(values + 0.0);
        }
    }

    /// Short runs of rows, eight at a time, are more than the hardware fetches ahead by itself.
    fn prefetch(&self, row: usize, len: usize) {
        let [down, across] = self.strides;
        let (line, size) = ((size_of::<Lanes>() / size_of::<T>()) as isize, len as isize * down);
        if across == 1 || self.shape[1] == 1 {
            let origin = self.origin_of(row, len, 0);
            (0..size.min(2 * (len * self.shape[1]) as isize))
                .step_by(line as usize)
                .for_each(|at| prefetch_at(origin.wrapping_offset(at)));
        }
    }

    #[inline]
    pub fn get(&self, row: usize, column: usize) -> f64 {
        self.reader(row, 1, column)(0)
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
    ($block:expr, $matrix:ident => $body:expr) => {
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
            let [rows, width] = typed!(block, matrix => matrix.shape);
            table.blocks.push((num_rows, block));
            table.width = width;
            num_rows += rows;
        }
        table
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
            typed!(block, matrix => out.iter_mut().enumerate().for_each(|(column, value)| *value = matrix.get(row, column)));
        }
    }

    #[inline]
    pub fn get(&self, row: usize, column: usize) -> f64 {
        let (block, row) = self.locate(row);
        typed!(block, matrix => matrix.get(row, column))
    }
}

impl Block<'_> {
    /// Copies `column` from `row` on into one lane of `out`.
    #[inline(always)]
    pub(super) fn load_lane(&self, row: usize, column: usize, lane: usize, out: &mut [Lanes]) {
        typed!(self, matrix => {
            let read = matrix.reader(row, out.len(), column);
            for i in 0..out.len() {
                out[i].0[lane % LANES] = read(i);
            }
        });
    }

    pub(super) fn prefetch(&self, row: usize, len: usize) {
        typed!(self, matrix => matrix.prefetch(row, len));
    }

    /// Fills all lanes, each from its own block and row, `skip` rows further on.
    #[inline(always)]
    pub(super) fn load<S: Simd>(
        s: S,
        from: &[(&Self, usize); LANES],
        skip: usize,
        column: usize,
        out: &mut [Lanes],
    ) {
        if from.iter().all(|(block, _)| std::ptr::eq(*block, from[0].0)) {
            let mut rows = [skip; LANES];
            (0..LANES).for_each(|lane| rows[lane] += from[lane].1);
            return typed!(from[0].0, matrix => matrix.load(s, rows, column, out));
        }
        for (lane, (block, row)) in from.iter().enumerate() {
            block.load_lane(row + skip, column, lane, out);
        }
    }
}
