//! Hints to the processor's cache.

/// Hints that the memory at `address` will soon be used. Where there is no such hint, does nothing.
#[inline(always)]
#[allow(unsafe_code, unused_unsafe, unused_variables)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint that reads nothing, so any address will do.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
}

/// As [`prefetch`], for memory that will be written. It also takes that from any other core's cache.
#[inline(always)]
#[allow(unsafe_code, unused_variables)]
pub fn prefetch_to_write<T>(address: *const T) {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    // SAFETY: as above. The intrinsic gives this instruction only in a build for a chosen processor,
    // though every x86-64 runs it or passes over it.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

/// As [`prefetch`], for each cache line of `list`.
#[inline]
pub fn prefetch_all<T>(list: &[T]) {
    (0..size_of_val(list))
        .step_by(64)
        .for_each(|bytes| prefetch(list.as_ptr().wrapping_byte_add(bytes)));
}

/// Pushes onto a long list whose memory is unlikely to be in cache. Hardware would prefetch it too,
/// but starts afresh at each page.
///
/// The item is made once there is room. One made before would be put together on the stack, and copying
/// it from there in other pieces stalls the processor.
#[inline(always)]
pub fn push_prefetching<T>(list: &mut Vec<T>, item: impl FnOnce() -> T) {
    prefetch_to_write(list.as_ptr_range().end.wrapping_byte_add(2048));
    list.extend(std::iter::once_with(item));
}

/// Empties such a list into `take`.
#[inline(always)]
pub fn drain_prefetching<T>(list: &mut Vec<T>, mut take: impl FnMut(T)) {
    let mut ahead = list.as_ptr().wrapping_byte_add(2048);
    for item in list.drain(..) {
        prefetch(ahead);
        ahead = ahead.wrapping_add(1);
        take(item);
    }
}
