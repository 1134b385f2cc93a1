//! In place of `prefetch.rs`: no hints, since the standard library has no safe one.

#![allow(missing_docs)]

#[inline(always)]
pub fn prefetch<T>(_address: *const T) {}

#[inline(always)]
pub fn prefetch_to_write<T>(_: *const T) {}

pub fn prefetch_all<T>(_list: &[T]) {}

#[inline(always)]
pub fn push_prefetching<T>(list: &mut Vec<T>, item: impl FnOnce() -> T) {
    list.push(item());
}

pub fn drain_prefetching<T>(list: &mut Vec<T>, take: impl FnMut(T)) {
    list.drain(..).for_each(take);
}
