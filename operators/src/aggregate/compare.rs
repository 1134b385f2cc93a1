//! An order for values that may be NaN, or have a NaN in them.

use std::cmp::Ordering;

/// Also true of a tuple with a NaN in it, which may still be less or greater than another.
#[inline]
pub(super) fn is_nan<V: PartialOrd>(value: &V) -> bool {
    value.partial_cmp(value).is_none()
}

/// From the least value to the greatest, and then those with a NaN.
#[inline]
pub(super) fn ascending<V: PartialOrd>(a: &V, b: &V) -> Ordering {
    is_nan(a).cmp(&is_nan(b)).then_with(|| a.partial_cmp(b).unwrap_or(Ordering::Equal))
}

/// From the greatest value to the least, and then those with a NaN.
#[inline]
pub(super) fn descending<V: PartialOrd>(a: &V, b: &V) -> Ordering {
    is_nan(a).cmp(&is_nan(b)).then_with(|| b.partial_cmp(a).unwrap_or(Ordering::Equal))
}
