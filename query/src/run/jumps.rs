//! Remembers the rows that made the watermark jump, so that the summary can name one.

use std::{cmp::Reverse, sync::Arc, time::Duration};

use parking_lot::Mutex;
use weirline::{Generator, NO_WATERMARK};

use crate::read::row::{Origin, Row};

/// How many of its largest jumps each partition keeps.
const KEPT: usize = 16;

#[derive(Clone, Copy)]
struct WatermarkJump {
    size: u64,
    watermark: i64,
    origin: Origin,
}

/// The largest jumps of every partition that has had a row.
#[derive(Clone, Default)]
pub struct Jumps(Arc<Mutex<Vec<Vec<WatermarkJump>>>>);

impl Jumps {
    /// A generator whose watermark is `delay` behind the largest time, and which records its jumps.
    pub fn generator(&self, delay: Duration) -> Watched {
        Watched {
            delay: delay.as_millis() as i64,
            watermark: NO_WATERMARK,
            jumps: self.clone(),
            partition: None,
            least: 0,
        }
    }

    /// The row that made the watermark jump to `watermark`.
    pub fn cause_of(&self, watermark: i64) -> Option<Origin> {
        self.0
            .lock()
            .iter()
            .flatten()
            .find(|jump| jump.watermark == watermark)
            .map(|jump| jump.origin)
    }
}

#[derive(Clone)]
pub struct Watched {
    delay: i64,
    watermark: i64,
    jumps: Jumps,
    partition: Option<usize>,
    /// What a jump must exceed to be kept.
    least: u64,
}

impl Watched {
    #[cold]
    fn keep(&mut self, jump: WatermarkJump) {
        let all = &mut *self.jumps.0.lock();
        let partition = *self.partition.get_or_insert_with(|| {
            all.push(Vec::new());
            all.len() - 1
        });
        let own = &mut all[partition];
        own.push(jump);
        own.sort_by_key(|jump| Reverse(jump.size));
        own.truncate(KEPT);
        self.least = own.get(KEPT - 1).map_or(0, |jump| jump.size);
    }
}

impl Generator<Row> for Watched {
    #[inline]
    fn observe(&mut self, row: &Row, time: i64) {
        let watermark = time.saturating_sub(self.delay).max(self.watermark);
        let size = watermark.abs_diff(self.watermark);
        self.watermark = watermark;
        if size > self.least {
            self.keep(WatermarkJump { size, watermark, origin: row.origin });
        }
    }

    #[inline]
    fn current(&self) -> i64 {
        self.watermark
    }
}
