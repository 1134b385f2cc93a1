//! Wider vector instructions than a default build may assume.

use multiversion::multiversion;

macro_rules! for_each_processor {
    ($($function:item)*) => {$(
        #[multiversion(targets(
            "x86_64+avx512f+avx512bw+avx512dq+avx512vl+bmi1+bmi2",
            "x86_64+avx2+bmi1+bmi2"
        ))]
        $function
    )*};
}

for_each_processor! {
    /// Runs `work` as compiled for the best of AVX-512, AVX2 and the build's own target that this
    /// processor has. Only what is inlined into `work` gains.
    pub(crate) fn vectorised<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    /// Moves up to `most` of `items` onto `list`, in a loop that is compiled for the processor at
    /// hand. It makes room for all `most` first.
    #[allow(unsafe_code)]
    pub fn append_vectorised<T>(list: &mut Vec<T>, items: &mut impl Iterator<Item = T>, most: usize) {
        // Unlike `extend`, this is sure to be inlined. A panic leaks the items that it has moved.
        list.reserve(most);
        let (places, mut moved) = (&mut list.spare_capacity_mut()[..most], 0);
        // Unlike `next`, this does not wrap each item in an `Option`, which can cost a slow copy.
        _ = most > 0 && items.any(|item| {
            places[moved].write(item);
            moved += 1;
            moved == most
        });
        // SAFETY: so many places after the end have just been written.
        unsafe { list.set_len(list.len() + moved) };
    }
}

/// As `Vec::extend`, by [`append_vectorised`] as far as the number of items is known.
#[inline]
pub fn extend_vectorised<T>(list: &mut Vec<T>, mut items: impl Iterator<Item = T>) {
    let (known, before) = (items.size_hint().0, list.len());
    append_vectorised(list, &mut items, known);
    if list.len() == before + known {
        list.extend(items);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn appending_stops_at_the_limit_or_the_end() {
        let (mut list, mut items) = (vec!["first".to_string()], (0..100).map(|n| n.to_string()));
        for (most, len) in [(0, 1), (37, 38), (99, 101)] {
            append_vectorised(&mut list, &mut items, most);
            assert_eq!(list.len(), len);
        }
        assert!(list[1..].iter().cloned().eq((0..100).map(|n| n.to_string())));
    }

    #[test]
    fn extending_goes_on_past_the_known_length() {
        let mut list = vec![9];
        extend_vectorised(&mut list, (0..3).chain((3..9).filter(|n| n % 2 == 0)));
        assert_eq!(list, [9, 0, 1, 2, 4, 6, 8]);
    }
}
