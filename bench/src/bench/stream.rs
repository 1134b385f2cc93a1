//! Streams that the named workloads cannot describe: keys under Zipf's law, and a long tail of delays.

use std::sync::Arc;

use super::{
    Setup,
    workload::{Event, EventKey, ORIGIN, Workload, mix},
};

/// Draws rank `r` with a chance in proportion to `(r + 1)^-skew`.
///
/// The first 64 ranks have their own chance. Later ones share it with neighbours within 1/64 of
/// them, which keeps the table in cache for any number of keys.
struct Zipf {
    /// The first rank of each run of neighbours, and then the number of keys.
    firsts: Vec<u64>,
    /// The chance of each run or an earlier one, out of 2^64.
    bounds: Vec<u64>,
}

impl Zipf {
    fn new(keys: u64, skew: f64) -> Self {
        let next = |&first: &u64| (first < keys).then(|| keys.min(first + 1 + first / 64));
        let firsts: Vec<_> = std::iter::successors(Some(0), next).collect();
        let mut total = 0.0;
        let sums = firsts.windows(2).map(|run| {
            total += (run[1] - run[0]) as f64 * ((run[0] + run[1] + 1) as f64 / 2.0).powf(-skew);
            total
        });
        let sums: Vec<_> = sums.collect();
        let bounds = sums.iter().map(|sum| (sum / total * u64::MAX as f64) as u64).collect();
        Self { firsts, bounds }
    }

    #[inline]
    fn rank(&self, random: u64) -> u64 {
        let run = self.bounds.partition_point(|&bound| bound < random);
        let (first, end) = (self.firsts[run], self.firsts[run + 1]);
        first + (((random & 0xFFFF_FFFF) * (end - first)) >> 32)
    }
}

/// The events of a setup, in whatever shape it asks for.
pub struct Events {
    setup: Setup,
    zipf: Option<Arc<Zipf>>,
}

impl Events {
    pub fn of(setup: Setup) -> Self {
        Self { setup, zipf: setup.skew.map(|skew| Arc::new(Zipf::new(setup.workload.keys, skew))) }
    }

    /// Whether they are the workload's own, which [`plain`](Self::plain) makes faster.
    pub fn are_plain(&self) -> bool {
        self.zipf.is_none() && !self.setup.conditions.long_tail
    }

    pub fn plain<K: EventKey>(&self, partition: usize) -> impl Iterator<Item = Event<K>> + use<K> {
        self.setup.workload.events(self.setup.seed, partition, self.setup.events_each())
    }

    pub fn shaped<K: EventKey>(&self, partition: usize) -> impl Iterator<Item = Event<K>> + use<K> {
        let Setup { workload: Workload { shift, disorder, .. }, seed, .. } = self.setup;
        let (zipf, long_tail) = (self.zipf.clone(), self.setup.conditions.long_tail);
        let base = mix(mix(seed) ^ partition as u64);
        self.plain::<K>(partition).enumerate().map(move |(index, mut event)| {
            if let Some(zipf) = &zipf {
                event.key = K::from_rank(zipf.rank(mix(base.wrapping_add(index as u64))));
            }
            if long_tail {
                let made = ORIGIN + (index >> shift) as i64;
                let part = (made - event.time) as f64 / disorder.max(1) as f64;
                event.time = made - (disorder as f64 * part.powi(8)) as i64;
            }
            event
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_are_as_common_as_zipf_says() {
        for (keys, skew) in [(1, 1.0), (10, 0.0), (1000, 1.0), (100_000, 0.7), (5000, 2.0)] {
            let (zipf, draws) = (Zipf::new(keys, skew), 100_000);
            let ranks: Vec<_> = (0..draws).map(|draw| zipf.rank(mix(draw))).collect();
            let weight = |below: u64| (1..=below).map(|r| (r as f64).powf(-skew)).sum::<f64>();
            for below in [1, 2, 70, keys / 2, keys].map(|below| below.min(keys)) {
                let share =
                    ranks.iter().filter(|&&rank| rank < below).count() as f64 / draws as f64;
                assert!(
                    (share - weight(below) / weight(keys)).abs() < 0.006,
                    "{keys} {skew} {below}"
                );
            }
            assert!(zipf.rank(u64::MAX) < keys);
        }
        assert!(Zipf::new(1 << 32, 1.0).bounds.len() < 1500);
    }
}
