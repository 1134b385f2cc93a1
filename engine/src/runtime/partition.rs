//! One partition: its source, its watermark generator, and how far ahead it has run.

use std::{
    sync::Arc,
    task::Waker,
    time::{Duration, Instant},
};

use weirline_operators::{
    Place, Span,
    watermark::{Generator, SavedTimeline, SavedUndecided, Suspect, Timeline},
};

use super::{Chunk, Control};
use crate::{
    Bookmark, BoxError, Site, Source,
    error::ErrorContext,
    graph::SourcePlan,
    pool::Pool,
    source::{Abandoned, Batch, Flow},
    status::{PartitionGauge, PartitionState},
};

/// How long a stored source may be quiet before its last record is believed without
/// the next. It may after all be an iterator that blocks.
const LOOKAHEAD_WAIT: Duration = Duration::from_secs(1);

/// Writes the times of records, given what the clock reads.
pub(crate) type Timestamps<T> = Arc<dyn Fn(&[T], i64, &mut Vec<i64>) -> Span + Send + Sync>;

/// A [`Timeline`] whose generator's type is erased.
pub(crate) trait Stamper<T>: Send {
    fn frontier(&self) -> Place;
    fn suspects(&self) -> (u64, Option<Suspect>);
    fn largest(&self) -> Option<i64>;
    fn is_undecided(&self) -> bool;
    fn decide(&mut self, next: Option<i64>);
    fn raise(&mut self, watermark: i64);
    fn tick(&mut self, now: i64);
    fn stamp(&mut self, records: &[T], times: &[i64], now: i64, stamps: &mut Vec<i64>) -> bool;
    fn skim(&mut self, records: &[T], span: Span, margin: i64, now: i64) -> bool;
    fn save(&self) -> (SavedTimeline, Option<SavedUndecided>);
    fn restore(&mut self, saved: &SavedTimeline, undecided: Option<&SavedUndecided>);
}

impl<T, G: Generator<T> + Clone> Stamper<T> for Timeline<G> {
    fn frontier(&self) -> Place {
        self.frontier()
    }

    fn suspects(&self) -> (u64, Option<Suspect>) {
        self.suspects()
    }

    fn largest(&self) -> Option<i64> {
        self.largest()
    }

    fn is_undecided(&self) -> bool {
        self.is_undecided()
    }

    fn decide(&mut self, next: Option<i64>) {
        self.decide(next);
    }

    fn raise(&mut self, watermark: i64) {
        self.raise(watermark);
    }

    fn tick(&mut self, now: i64) {
        self.tick(now);
    }

    fn stamp(&mut self, records: &[T], times: &[i64], now: i64, stamps: &mut Vec<i64>) -> bool {
        self.stamp(records, times, now, stamps)
    }

    fn skim(&mut self, records: &[T], span: Span, margin: i64, now: i64) -> bool {
        self.skim(records, span, margin, now)
    }

    fn save(&self) -> (SavedTimeline, Option<SavedUndecided>) {
        self.save()
    }

    fn restore(&mut self, saved: &SavedTimeline, undecided: Option<&SavedUndecided>) {
        self.restore(saved, undecided);
    }
}

pub(crate) struct Partition<T> {
    pub source: Box<dyn Source<Record = T>>,
    pub timeline: Box<dyn Stamper<T>>,
    pub waker: Waker,
    pub ended: bool,
    /// Whether it was a drain that ended it.
    pub is_drained: bool,
    /// When the source last gave a record or had more, while its last record is undecided.
    undecided_since: Option<Instant>,
    error_context: ErrorContext,
    gauge: Arc<PartitionGauge>,
    pool: Arc<Pool>,
    /// The position in the checkpoint that is being stored.
    uncommitted: Option<Bookmark>,
    /// The frontier at the start of the current stretch of records, and of the one before.
    marks: [Place; 2],
    /// Whether each of those stretches had out-of-order records, which workers have to hold.
    had_out_of_order: [bool; 2],
}

impl<T: Send + 'static> Partition<T> {
    pub fn new(
        source: Box<dyn Source<Record = T>>,
        timeline: Box<dyn Stamper<T>>,
        gauge: Arc<PartitionGauge>,
        pool: Arc<Pool>,
    ) -> Self {
        Self {
            source,
            timeline,
            waker: Waker::noop().clone(),
            ended: false,
            is_drained: false,
            undecided_since: None,
            error_context: ErrorContext {
                site: Site::Source,
                node: gauge.node,
                partition: Some(gauge.index),
            },
            gauge,
            pool,
            uncommitted: None,
            marks: [Place::FIRST; 2],
            had_out_of_order: [false; 2],
        }
    }

    /// Its number within its stream.
    pub fn index(&self) -> usize {
        self.gauge.index
    }

    pub fn error_context(&self, site: Site) -> ErrorContext {
        ErrorContext { site, ..self.error_context }
    }

    /// Calls the source. An error halts the job.
    fn call<R>(
        &mut self,
        control: &Control,
        call: impl FnOnce(&mut dyn Source<Record = T>) -> Result<R, BoxError>,
    ) -> Option<R> {
        let result = self.error_context.run(|| call(&mut *self.source));
        result.map_err(|error| control.fail(self.error_context, error)).ok()
    }

    pub fn try_poll(
        &mut self,
        records: &mut Vec<T>,
        limit: usize,
        control: &Control,
    ) -> Result<Flow, BoxError> {
        let batch = Batch::new(records, limit, &self.waker, &self.pool);
        let mut batch = Batch { gates: Some(&control.gates), ..batch };
        self.error_context.run(|| self.source.poll(&mut batch))
    }

    /// Polls the source. An error halts the job.
    pub fn poll(&mut self, records: &mut Vec<T>, limit: usize, control: &Control) -> Flow {
        match self.try_poll(records, limit, control) {
            Ok(flow) => return flow,
            // A program may well drop its senders just after it has asked for the end.
            Err(error) if error.is::<Abandoned>() && control.ended_by().is_some() => {}
            Err(error) => control.fail(self.error_context, error),
        }
        Flow::Stalled(None)
    }

    /// Gives the chunk's records their times, and their places if any needs one.
    pub fn stamp(
        &mut self,
        chunk: &mut Chunk<T>,
        timestamps: &Timestamps<T>,
        stamps: &mut Vec<i64>,
        (plan, is_immediate): (&SourcePlan, bool),
        control: &Control,
    ) {
        let (now, first) = (control.settings.clock.now(), self.timeline.frontier());
        let Chunk { records, times, span, places } = chunk;
        *span = self
            .error_context(Site::Timestamp)
            .run(|| timestamps(records, now.max(first.stamp), times));
        let margin = plan.holds_ties.into();
        let needs_stamps = plan.needs_every_place || is_immediate;
        if !needs_stamps
            && self
                .error_context(Site::Generator)
                .run(|| self.timeline.skim(records, *span, margin, now))
        {
            return;
        }
        let has_out_of_order = self
            .error_context(Site::Generator)
            .run(|| self.timeline.stamp(records, times, now, stamps));
        self.had_out_of_order[0] |= has_out_of_order || control.is_crowded();
        if has_out_of_order || plan.needs_every_place {
            let place = |(&stamp, sequence)| Place { stamp, sequence, ..first };
            places.extend(stamps.iter().zip(first.sequence..).map(place));
        }
    }

    /// After a poll that gave `read` records: believes a record that may be a spike if no next one
    /// is coming. Returns `flow`, with a wait that ends in time to do that.
    pub fn limit_lookahead(&mut self, read: usize, flow: Flow) -> Flow {
        let since = self.undecided_since.take().filter(|_| read == 0);
        match flow {
            Flow::End => self.timeline.decide(None),
            Flow::Quiet(wait) | Flow::Idle(wait) if self.timeline.is_undecided() => {
                let since = *self.undecided_since.insert(since.unwrap_or_else(Instant::now));
                match LOOKAHEAD_WAIT.checked_sub(since.elapsed()) {
                    Some(left) if matches!(flow, Flow::Quiet(_)) => {
                        return Flow::Quiet(Some(wait.map_or(left, |wait| wait.min(left))));
                    }
                    _ => self.timeline.decide(None),
                }
            }
            _ => {}
        }
        flow
    }

    /// How far the slowest partition must have got before this one reads on: to where this one was
    /// between one and two stretches of `stretch` records ago, or to within `max_drift`.
    pub fn need(&mut self, stretch: u64, max_drift: Option<i64>) -> Place {
        let frontier = self.timeline.frontier();
        if frontier.sequence - self.marks[0].sequence >= stretch {
            self.marks = [frontier, self.marks[0]];
            self.had_out_of_order = [false, self.had_out_of_order[0]];
        }
        let by_drift = max_drift.map(|drift| Place::at(frontier.stamp.saturating_sub(drift)));
        match by_drift {
            None if !self.source.is_paced() => Place::FIRST,
            _ if self.had_out_of_order[1] => self.marks[1].max(by_drift.unwrap_or(Place::FIRST)),
            _ => by_drift.unwrap_or(Place::at(self.marks[1].stamp)),
        }
    }

    pub fn publish(&self, state: PartitionState) {
        self.gauge.publish(self.timeline.frontier(), state, self.timeline.suspects());
    }

    pub fn publish_watermark(&self) {
        self.gauge.raise(self.timeline.frontier().stamp);
    }

    pub fn close(&mut self) -> bool {
        self.error_context.run(|| self.source.close())
    }

    /// Asks the source for its position, which it is told of again once that is stored.
    pub fn position(&mut self, control: &Control) -> Option<Bookmark> {
        self.uncommitted = self.call(control, |source| source.position()).flatten();
        self.uncommitted.clone()
    }

    pub fn commit(&mut self, control: &Control) {
        if let Some(position) = self.uncommitted.take() {
            self.call(control, |source| source.commit(&position));
        }
    }
}
