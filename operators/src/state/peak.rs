//! Tells when a burst is over, so that the memory it needed can go.

/// A size is small if the peak is more than this many times as large.
const SMALL_FRACTION: usize = 8;
/// After this many small sizes in a row, growing again would cost little beside the work since.
const PATIENCE: usize = 32;

/// The largest of a series of sizes, such as the keys of each pane.
#[derive(Default)]
pub(crate) struct Peak {
    largest: usize,
    /// How many sizes in a row have been small.
    small: usize,
}

impl Peak {
    /// Takes the next size. If sizes have long been far below the peak, it returns true and
    /// starts afresh.
    pub fn has_passed(&mut self, size: usize) -> bool {
        self.largest = self.largest.max(size);
        self.small = if size * SMALL_FRACTION < self.largest { self.small + 1 } else { 0 };
        let has_passed = self.small == PATIENCE;
        if has_passed {
            *self = Self { largest: size, small: 0 };
        }
        has_passed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes_at(sizes: impl Iterator<Item = usize>) -> Vec<usize> {
        let mut peak = Peak::default();
        sizes.enumerate().filter(|&(_, size)| peak.has_passed(size)).map(|(at, _)| at).collect()
    }

    #[test]
    fn one_burst_passes_once() {
        assert_eq!(passes_at((0..200).map(|at| if at == 0 { 1000 } else { 10 })), [PATIENCE]);
    }

    #[test]
    fn bursts_that_keep_coming_do_not_pass() {
        assert!(passes_at((0..200).map(|at| if at % 20 == 0 { 1000 } else { 10 })).is_empty());
    }
}
