//! Drives a user's sink.

use std::sync::Arc;

use weirline_operators::{END_OF_TIME, InputState, NO_WATERMARK};

use super::{Sink, SinkError};
use crate::{
    Bookmark, Error, Site,
    checkpoint::{CheckpointStore, Snapshot},
    error::ErrorContext,
    runtime::{Chunk, Consumer, Pace, Signal, ThreadContext},
    status::{Activity, Counters},
};

pub(crate) struct SinkConsumer<S> {
    sink: S,
    node: usize,
    context: ThreadContext,
    counters: Arc<Counters>,
    restored: Option<Bookmark>,
    watermark: i64,
    unflushed: bool,
}

impl<S> SinkConsumer<S> {
    pub fn new<T>(
        sink: S,
        node: usize,
        context: ThreadContext,
        store: Option<&mut CheckpointStore>,
    ) -> Result<Self, Error>
    where
        S: Sink<T>,
    {
        let mut restored = None;
        if let Some(store) = store {
            restored = store.claim_entries(node, "sink".into())?.pop().flatten();
            // A sink without a bookmark gets results again after any restart.
            if restored.is_some() && !sink.can_rewind() {
                store.require_newest(node)?;
            }
        }
        let counters = context.counters(node);
        Ok(Self {
            sink,
            node,
            context,
            counters,
            restored,
            watermark: NO_WATERMARK,
            unflushed: false,
        })
    }

    /// Calls the sink until it succeeds. `None` if the job is over first.
    fn call<R>(&mut self, mut call: impl FnMut(&mut S) -> Result<R, SinkError>) -> Option<R> {
        let (error_context, control) =
            (ErrorContext::new(Site::Sink, self.node), &self.context.control);
        self.context.spend(Activity::InSink, || {
            while !control.is_halted() {
                match error_context.run(|| call(&mut self.sink)) {
                    Ok(result) => return Some(result),
                    Err(SinkError::Retry(delay)) => control.sleep(delay),
                    Err(SinkError::Fail(error)) => control.fail(error_context, error),
                }
            }
            None
        })
    }
}

impl<T, S: Sink<T>> Consumer<T> for SinkConsumer<S> {
    fn push(&mut self, chunk: &mut Chunk<T>) {
        self.counters.received.add(chunk.len());
        if self.call(|sink| sink.write(&mut chunk.records)).is_some() {
            self.counters.taken.add(chunk.len());
        }
        self.unflushed = true;
        chunk.clear();
    }

    fn signal(&mut self, signal: Signal) {
        match signal {
            Signal::Open => {
                let restored = self.restored.take();
                self.call(|sink| sink.open(restored.as_ref()));
            }
            Signal::Progress(frontier, state) => {
                let watermark =
                    if state == InputState::Ended { END_OF_TIME } else { frontier.stamp };
                if watermark > self.watermark {
                    self.watermark = watermark;
                    self.call(|sink| sink.watermark(watermark));
                }
            }
            Signal::Tick { pace, .. } if pace != Pace::Busy && self.unflushed => {
                self.unflushed = false;
                self.call(|sink| sink.flush());
            }
            Signal::Barrier(_) if self.context.control.is_durable() => {
                if let Some(bookmark) = self.call(|sink| sink.prepare()) {
                    self.context.control.add_snapshot(Snapshot::of(self.node, vec![bookmark]));
                }
            }
            Signal::Commit => _ = self.call(|sink| sink.commit()),
            Signal::Close => _ = self.call(|sink| sink.close()),
            _ => {}
        }
    }
}
