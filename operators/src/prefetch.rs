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

/// As [`prefetch`], for each cache line of `list`.
#[inline]
pub fn prefetch_all<T>(list: &[T]) {
    (0..size_of_val(list))
        .step_by(64)
        .for_each(|bytes| prefetch(list.as_ptr().wrapping_byte_add(bytes)));
}

/// Pushes onto a long list whose memory is unlikely to be in cache. Hardware would prefetch it too,
/// but starts afresh at each page.
#[inline(always)]
pub fn push_prefetching<T>(list: &mut Vec<T>, item: T) {
    prefetch(list.as_ptr_range().end.wrapping_byte_add(1024));
    list.push(item);
}
