//! Polls one partition, and gives its records to its timeline.

use std::{sync::Arc, task::Waker};

use weirline_operators::Place;

use super::{
    erased::{AnyChunk, AnySource, PollRequest},
    output::SourceOutput,
    timeline::{PartitionTimeline, Stamping},
};
use crate::{
    Bookmark, BoxError, Site,
    error::ErrorContext,
    pool::Pool,
    runtime::Control,
    source::{Abandoned, Flow},
    status::{PartitionGauge, PartitionState},
};

pub(super) struct PartitionReader {
    pub source: Box<dyn AnySource>,
    pub timeline: PartitionTimeline,
    pub waker: Waker,
    pub has_ended: bool,
    /// Whether it was a drain that ended it.
    pub is_drained: bool,
    /// The position in the checkpoint that is being stored.
    uncommitted: Option<Bookmark>,
    gauge: Arc<PartitionGauge>,
    control: Arc<Control>,
    pool: Arc<Pool>,
}

/// What came of one poll.
pub(super) struct Polled {
    pub records: usize,
    pub flow: Flow,
    /// Whether a worker may have to hold some of the records until their turn.
    pub may_be_held: bool,
}

impl PartitionReader {
    pub fn new(
        source: Box<dyn AnySource>,
        timeline: PartitionTimeline,
        gauge: Arc<PartitionGauge>,
        control: Arc<Control>,
        pool: Arc<Pool>,
    ) -> Self {
        Self {
            source,
            timeline,
            waker: Waker::noop().clone(),
            has_ended: false,
            is_drained: false,
            uncommitted: None,
            gauge,
            control,
            pool,
        }
    }

    /// Polls the source for up to `limit` records, stamps them, and passes them on to `output`,
    /// which knows this partition as `slot`.
    pub fn read(
        &mut self,
        limit: usize,
        stamping: &mut Stamping,
        output: &mut SourceOutput,
        slot: usize,
    ) -> Polled {
        let flow = self.poll(output.downstream.chunk(), limit);
        let records = output.downstream.len();
        let may_be_held = records > 0 && self.timeline.pass_on(stamping, output, slot);
        let flow = self.timeline.after_poll(records, flow, output, slot);
        if flow == Flow::End {
            self.has_ended = true;
            self.close();
        }
        Polled { records, flow, may_be_held }
    }

    /// Has the source fill the chunk. An error halts the job.
    fn poll(&mut self, chunk: AnyChunk, limit: usize) -> Flow {
        if self.has_ended {
            return Flow::End;
        }
        match self.with_request(limit, |source, request| source.poll(chunk.records, request)) {
            Ok(flow) => return flow,
            // A program may well drop its senders just after it has asked for the end.
            Err(error) if error.is::<Abandoned>() && self.control.ended_by().is_some() => {}
            Err(error) => self.control.fail(self.error_context(Site::Source), error),
        }
        Flow::Stalled(None)
    }

    /// Ends the partition before its source has.
    pub fn drain(&mut self, output: &mut SourceOutput, slot: usize) {
        self.is_drained = !self.has_ended;
        self.has_ended = true;
        self.timeline.drain(output, slot);
    }

    /// Its number within its stream.
    pub fn index(&self) -> usize {
        self.gauge.index
    }

    pub fn frontier(&self) -> Place {
        self.timeline.frontier()
    }

    /// Shows its state in the job's status, with the watermark and the suspect records of `shown`.
    pub fn publish(&self, state: PartitionState, shown: &PartitionTimeline) {
        let frontier = Place { stamp: shown.frontier().stamp, ..self.frontier() };
        self.gauge.publish(frontier, state, shown.stamper.suspects());
    }

    /// Shows a new watermark there.
    pub fn publish_watermark(&self, watermark: i64) {
        self.gauge.raise(watermark);
    }

    pub fn error_context(&self, site: Site) -> ErrorContext {
        self.timeline.error_context(site)
    }

    /// As [`Source::close`](crate::Source::close).
    pub fn close(&mut self) -> bool {
        self.error_context(Site::Source).run(|| self.source.close())
    }

    /// Asks the source for its position, which it is told of again once that is stored.
    pub fn position(&mut self) -> Option<Bookmark> {
        self.uncommitted = self.call(|source| source.position()).flatten();
        self.uncommitted.clone()
    }

    pub fn commit(&mut self) {
        if let Some(position) = self.uncommitted.take() {
            self.call(|source| source.commit(&position));
        }
    }

    /// Whether the source has a record ready. Asking takes that record, so this is only for a job that
    /// will be refused if there is one.
    pub fn has_record(&mut self) -> Result<bool, BoxError> {
        self.with_request(1, |source, request| source.has_record(request))
    }

    fn with_request<R>(
        &mut self,
        limit: usize,
        poll: impl FnOnce(&mut dyn AnySource, PollRequest) -> R,
    ) -> R {
        let request =
            PollRequest { limit, waker: &self.waker, pool: &self.pool, gates: &self.control.gates };
        self.error_context(Site::Source).run(|| poll(&mut *self.source, request))
    }

    /// Calls the source. An error halts the job.
    fn call<R>(
        &mut self,
        call: impl FnOnce(&mut dyn AnySource) -> Result<R, BoxError>,
    ) -> Option<R> {
        let error_context = self.error_context(Site::Source);
        let result = error_context.run(|| call(&mut *self.source));
        result.map_err(|error| self.control.fail(error_context, error)).ok()
    }
}
