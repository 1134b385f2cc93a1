//! Adds a key's empty windows between its first and its last.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap},
    mem,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use serde::{Deserialize, Serialize};
use weirline::{Bookmark, END_OF_TIME, Firing, Sink, SinkError, Window, window::Grid};

use crate::value::{Values, WindowResult, key::Key};

/// How many results are passed on at a time.
const BATCH: usize = 1024;
/// The most empty windows between two of one key. More come of a wrong date, and would take hours.
const LONGEST_GAP: u64 = 100_000_000;

/// A window is known to be in a gap only when its key has a later one. So on a live input a gap
/// comes just before that later result, and otherwise all results wait for the end of input, to
/// come in order.
pub struct Fill {
    pub next: Box<dyn Sink<WindowResult>>,
    pub grid: Grid,
    /// The values of a window with no rows.
    pub empty: Values,
    pub is_live: bool,
    /// Whether a checkpoint keeps the results that still wait when the job is stopped.
    pub has_checkpoints: bool,
    /// How many results have been added.
    pub added: Arc<AtomicU64>,
    pub state: FillState,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct FillState {
    /// The first and the last window of each key's results that have been passed on.
    spans: HashMap<Key, (Window, Window)>,
    waiting: Vec<WindowResult>,
}

/// Empty windows of one key. Gaps sort as their first results do.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct EmptyWindows {
    end: i64,
    start: i64,
    key: Key,
    /// The window after the gap.
    until: Window,
}

impl Fill {
    fn gap(&self, key: Key, after: Window, until: Window) -> Option<EmptyWindows> {
        let Window { start, end } = self.grid.windows_between(after.end, until.start).next()?;
        (start < until.start).then_some(EmptyWindows { end, start, key, until })
    }

    fn gaps(
        &mut self,
        results: &[WindowResult],
    ) -> Result<BinaryHeap<Reverse<EmptyWindows>>, SinkError> {
        let mut windows = Vec::from_iter(results.iter().map(|result| (&result.key, result.window)));
        windows.sort_unstable();
        let mut gaps = BinaryHeap::new();
        for (key, window) in windows {
            let span = self.state.spans.entry(key.clone()).or_insert((window, window));
            let (first, last) = mem::replace(span, (span.0.min(window), span.1.max(window)));
            // A late row can open a window before the key's first.
            let (after, until) = if window < first { (window, first) } else { (last, window) };
            let Some(gap) = self.gap(key.clone(), after, until) else { continue };
            let length = until.start.abs_diff(gap.start) / gap.start.abs_diff(after.start).max(1);
            if length > LONGEST_GAP {
                return Err(SinkError::from(format!(
                    "--fill would add {length} empty windows in a row, and the most is \
                     {LONGEST_GAP}; leave out a wrong date with --where, or use longer windows"
                )));
            }
            gaps.push(Reverse(gap));
        }
        Ok(gaps)
    }

    /// Passes `results` on, each after the empty windows that sort before it.
    fn release(&mut self, results: Vec<WindowResult>) -> Result<(), SinkError> {
        let (mut gaps, mut batch) = (self.gaps(&results)?, Vec::new());
        let mut results = results.into_iter().peekable();
        loop {
            let is_gap_next = gaps.peek().is_some_and(|Reverse(gap)| {
                results.peek().is_none_or(|WindowResult { window, key, .. }| {
                    (gap.end, gap.start, &gap.key) < (window.end, window.start, key)
                })
            });
            if is_gap_next
                && let Some(Reverse(EmptyWindows { end, start, key, until })) = gaps.pop()
            {
                let window = Window { start, end };
                gaps.extend(self.gap(key.clone(), window, until).map(Reverse));
                batch.push(WindowResult {
                    key,
                    window,
                    value: self.empty.clone(),
                    firing: Firing::OnTime,
                });
                self.added.fetch_add(1, Relaxed);
            } else if let Some(result) = results.next() {
                batch.push(result);
            } else {
                return self.next.write(&mut batch);
            }
            if batch.len() == BATCH {
                self.next.write(&mut batch)?;
                batch.clear();
            }
        }
    }
}

impl Sink<WindowResult> for Fill {
    fn open(&mut self, restored: Option<&Bookmark>) -> Result<(), SinkError> {
        let Some(restored) = restored else { return self.next.open(None) };
        let (state, added, next): (FillState, u64, Option<Bookmark>) = restored.read()?;
        self.state = state;
        self.added.store(added, Relaxed);
        self.next.open(next.as_ref())
    }

    fn write(&mut self, batch: &mut Vec<WindowResult>) -> Result<(), SinkError> {
        self.state.waiting.append(batch);
        if self.is_live {
            // One at a time, so that the order does not depend on how they were batched.
            for result in mem::take(&mut self.state.waiting) {
                self.release(vec![result])?;
            }
        }
        Ok(())
    }

    fn watermark(&mut self, watermark: i64) -> Result<(), SinkError> {
        if watermark == END_OF_TIME {
            let waiting = mem::take(&mut self.state.waiting);
            self.release(waiting)?;
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<(), SinkError> {
        self.next.flush()
    }

    fn prepare(&mut self) -> Result<Option<Bookmark>, SinkError> {
        let saved = (self.state.clone(), self.added.load(Relaxed), self.next.prepare()?);
        Ok(Some(Bookmark::of(&saved)?))
    }

    fn close(&mut self) -> Result<(), SinkError> {
        if !self.has_checkpoints {
            self.watermark(END_OF_TIME)?;
        }
        self.next.close()
    }
}
