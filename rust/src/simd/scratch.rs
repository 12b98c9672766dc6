//! Working memory that kernels borrow from their thread instead of allocating.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;

use super::{Lanes, sized_to};

/// A larger buffer goes back to the system, so that one large call does not hold memory for good.
const KEPT_BYTES: usize = 16 << 20;

thread_local! {
    static SPARE: RefCell<Vec<Vec<Lanes>>> = const { RefCell::new(Vec::new()) };
}

/// A slice of stale values, handed back to the thread when dropped.
pub struct Scratch<T> {
    buffer: Vec<Lanes>,
    len: usize,
    item: PhantomData<T>,
}

#[inline]
pub fn scratch<T: Pod>(len: usize) -> Scratch<T> {
    let mut buffer = SPARE.with_borrow_mut(Vec::pop).unwrap_or_default();
    sized_to(&mut buffer, (len * size_of::<T>()).div_ceil(size_of::<Lanes>()));
    Scratch { buffer, len, item: PhantomData }
}

#[inline]
pub fn zeroed<T: Pod>(len: usize) -> Scratch<T> {
    let mut zeros = scratch(len);
    zeros.fill(T::zeroed());
    zeros
}

impl<T: Pod> Deref for Scratch<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(
            &bytemuck::cast_slice::<_, u8>(&self.buffer)[..self.len * size_of::<T>()],
        )
    }
}

impl<T: Pod> DerefMut for Scratch<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut self.buffer);
        bytemuck::cast_slice_mut(&mut bytes[..self.len * size_of::<T>()])
    }
}

impl<T> Drop for Scratch<T> {
    #[inline]
    fn drop(&mut self) {
        if size_of_val(&self.buffer[..]) <= KEPT_BYTES {
            SPARE.with_borrow_mut(|spare| spare.push(std::mem::take(&mut self.buffer)));
        }
    }
}
