//! Tells from a few of the keys that are being partitioned whether combining would pay.
//!
//! A trial would tell too, but one on very many keys takes as long as millions of records.

use foldhash::HashSet;

use super::tuning::{NEW_KEY_COST, ROW_COST, SAMPLED_KEYS};

/// The distinct keys and rows among a fixed share of the keys, by their hashes.
pub(super) struct Sample {
    /// It is shown the keys of one shard, and keeps one in so many of those.
    step: u32,
    /// Each sampled key stands for this many keys.
    scale: usize,
    /// How many keys a combiner has room for.
    most_keys: usize,
    keys: HashSet<u32>,
    rows: HashSet<(i64, u32)>,
}

impl Sample {
    pub fn new(shards: usize, most_keys: usize) -> Self {
        let step = SAMPLED_KEYS.div_ceil(shards);
        let (keys, rows) = (HashSet::default(), HashSet::default());
        Self { step: step as u32, scale: step * shards, most_keys, keys, rows }
    }

    /// Takes the hashes of the keys of some rows of `pane`.
    pub fn add(&mut self, pane: i64, hashes: &mut dyn Iterator<Item = u32>) {
        for hash in hashes.filter(|&hash| hash <= u32::MAX / self.step) {
            self.keys.insert(hash);
            self.rows.insert((pane, hash));
        }
    }

    /// Whether a combiner would have done better with the last `records`. It then starts afresh.
    pub fn favours_combining(&mut self, records: usize) -> bool {
        let (keys, rows) = (self.scale * self.keys.len(), self.scale * self.rows.len());
        self.keys.clear();
        self.rows.clear();
        keys <= self.most_keys && NEW_KEY_COST * keys + ROW_COST * rows < records
    }
}
