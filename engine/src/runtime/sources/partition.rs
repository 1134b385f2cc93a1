//! Polls one partition, gives its records their times and places, and passes them on.

use std::{
    sync::Arc,
    task::Waker,
    time::{Duration, Instant},
};

use weirline_operators::Place;

use super::{
    erased::{AnyChunk, AnySource, PollRequest},
    output::SourceOutput,
    strategy::Stamper,
};
use crate::{
    Bookmark, BoxError, Site,
    error::ErrorContext,
    pool::Pool,
    runtime::Control,
    source::{Abandoned, Flow},
    status::{PartitionGauge, PartitionState},
};

/// How long to wait for the next record of a file or collection, before trusting the time of its last.
/// The source may after all be an iterator that blocks.
const LOOKAHEAD_WAIT: Duration = Duration::from_secs(1);

pub(super) struct PartitionReader {
    pub source: Box<dyn AnySource>,
    /// The timestamp function and a `Timeline`, with their types erased.
    pub stamper: Box<dyn Stamper>,
    pub waker: Waker,
    pub has_ended: bool,
    /// Whether it was a drain that ended it.
    pub is_drained: bool,
    /// Since when the source has been quiet, while its last record may be a spike.
    undecided_since: Option<Instant>,
    /// The position in the checkpoint that is being stored.
    uncommitted: Option<Bookmark>,
    gauge: Arc<PartitionGauge>,
    control: Arc<Control>,
    pool: Arc<Pool>,
}

/// How a thread's partitions stamp their records, which depends on the stages that those reach.
pub(super) struct Stamping {
    /// Whether some stage needs the place of every record.
    pub needs_every_place: bool,
    /// Whether some stage holds a record whose time equals its stamp.
    pub holds_ties: bool,
    /// Whether each rise of the watermark is emitted at once.
    pub is_immediate: bool,
    /// The stamps of the latest chunk, if they were worked out.
    pub stamps: Vec<i64>,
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
        stamper: Box<dyn Stamper>,
        gauge: Arc<PartitionGauge>,
        control: Arc<Control>,
        pool: Arc<Pool>,
    ) -> Self {
        Self {
            source,
            stamper,
            waker: Waker::noop().clone(),
            has_ended: false,
            is_drained: false,
            undecided_since: None,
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
        let mut may_be_held = false;
        if records > 0 {
            let first = self.frontier();
            output.counters.pass(records);
            output.set_active(slot, first);
            may_be_held = self.stamp(output.downstream.chunk(), stamping);
            if stamping.is_immediate {
                output.push_with_each_rise(slot, first, &stamping.stamps, self.frontier().stamp);
            } else {
                // To the thread's first consumer, such as `Shuffle::push`.
                output.downstream.push();
            }
        }
        let flow = self.limit_lookahead(records, flow);
        // This moves the thread's minimum, which follows the chunk as a `Signal::Progress`.
        output.advance(slot, self.frontier());
        if flow == Flow::End {
            self.has_ended = true;
            self.close();
            output.note_last_time(self.stamper.largest());
            output.set_ended(slot, self.frontier());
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

    /// Gives the chunk's records their times, and their places if any needs one. Returns whether a
    /// worker may have to hold any of them.
    fn stamp(&mut self, chunk: AnyChunk, stamping: &mut Stamping) -> bool {
        let AnyChunk { records, times, span, places } = chunk;
        let (now, first) = (self.control.settings.clock.now(), self.frontier());
        *span = self
            .error_context(Site::Timestamp)
            .run(|| self.stamper.times(records, now.max(first.stamp), times));

        // Most chunks are plainly in order, and then their span is all that the generator needs.
        let generator = self.error_context(Site::Generator);
        let needs_stamps = stamping.needs_every_place || stamping.is_immediate;
        let margin = i64::from(stamping.holds_ties);
        if !needs_stamps && generator.run(|| self.stamper.skim(records, *span, margin, now)) {
            return false;
        }

        let stamps = &mut stamping.stamps;
        let has_out_of_order = generator.run(|| self.stamper.stamp(records, times, now, stamps));
        if has_out_of_order || stamping.needs_every_place {
            let place = |(&stamp, sequence)| Place { stamp, sequence, ..first };
            places.extend(stamps.iter().zip(first.sequence..).map(place));
        }
        has_out_of_order || self.control.has_held_many()
    }

    /// Only the next record can tell whether the last was a spike, so the last is believed if no next
    /// one is coming. Returns the poll's `flow`, with a wait that ends in time to do that.
    fn limit_lookahead(&mut self, records: usize, flow: Flow) -> Flow {
        let since = self.undecided_since.take().filter(|_| records == 0);
        match flow {
            Flow::Quiet(wait) if self.stamper.is_undecided() => {
                let since = *self.undecided_since.insert(since.unwrap_or_else(Instant::now));
                if let Some(left) = LOOKAHEAD_WAIT.checked_sub(since.elapsed()) {
                    return Flow::Quiet(Some(wait.map_or(left, |wait| wait.min(left))));
                }
                self.stamper.decide(None);
            }
            Flow::Idle(_) | Flow::End => self.stamper.decide(None),
            Flow::Quiet(_) | Flow::More | Flow::Stalled(_) => {}
        }
        flow
    }

    /// Tells the generator what the clock reads, and raises the watermark to `at_least`.
    pub fn follow_clock(&mut self, now: i64, at_least: i64) {
        self.error_context(Site::Generator).run(|| self.stamper.tick(now));
        self.stamper.raise(at_least);
        self.gauge.raise(self.frontier().stamp);
    }

    /// Ends the partition before its source has.
    pub fn drain(&mut self) {
        self.is_drained = !self.has_ended;
        self.has_ended = true;
        self.stamper.decide(None);
    }

    /// Its number within its stream.
    pub fn index(&self) -> usize {
        self.gauge.index
    }

    pub fn frontier(&self) -> Place {
        self.stamper.frontier()
    }

    /// Shows its state in the job's status.
    pub fn publish(&self, state: PartitionState) {
        self.gauge.publish(self.frontier(), state, self.stamper.suspects());
    }

    pub fn error_context(&self, site: Site) -> ErrorContext {
        ErrorContext { site, node: self.gauge.node, partition: Some(self.gauge.index) }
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
