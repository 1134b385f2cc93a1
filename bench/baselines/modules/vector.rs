//! In place of `vector.rs`: the same choice of instructions at run time, with `Vec::extend`.

#![allow(missing_docs)]

use multiversion::multiversion;

#[multiversion(targets(
    "x86_64+avx512f+avx512bw+avx512dq+avx512vl+bmi1+bmi2",
    "x86_64+avx2+bmi1+bmi2"
))]
pub(crate) fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    work()
}

pub fn append_vectorised<T>(list: &mut Vec<T>, items: &mut impl Iterator<Item = T>, most: usize) {
    extend_vectorised(list, items.take(most));
}

pub fn extend_vectorised<T>(list: &mut Vec<T>, items: impl Iterator<Item = T>) {
    vectorised(
        #[inline(always)]
        || list.extend(items),
    );
}
