//! Gives one partition's records their times and places, and passes them on.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use weirline_operators::{
    Place,
    watermark::{SavedTimeline, SavedUndecided},
};

use super::{
    erased::AnyChunk,
    output::SourceOutput,
    strategy::{Stamper, Timing},
};
use crate::{Site, error::ErrorContext, graph::SourcePlan, runtime::Control, source::Flow};

/// How long to wait for the next record of a file or collection, before trusting the time of its last.
/// The source may after all be an iterator that blocks.
const LOOKAHEAD_WAIT: Duration = Duration::from_secs(1);

/// How a thread's partitions stamp their records, which depends on the stages that those reach.
pub(super) struct Stamping {
    /// Whether some stage needs the place of every record.
    needs_every_place: bool,
    /// Whether some stage holds a record whose time equals its stamp.
    holds_ties: bool,
    /// Whether each rise of the watermark is emitted at once.
    is_immediate: bool,
    /// The stamps of the latest chunk, if they were worked out.
    stamps: Vec<i64>,
}

impl Stamping {
    pub fn new(plan: &SourcePlan, timing: Timing) -> Self {
        Self {
            needs_every_place: plan.needs_every_place,
            holds_ties: plan.holds_ties,
            is_immediate: timing.is_immediate(),
            stamps: Vec::new(),
        }
    }
}

/// The methods that take an `output` also take the `slot` by which that knows this partition.
pub(super) struct PartitionTimeline {
    /// The timestamp function and a `Timeline`, with their types erased.
    pub stamper: Box<dyn Stamper>,
    /// The node that has these watermarks.
    node: usize,
    /// The partition's number within its stream.
    pub index: usize,
    /// Since when the source has been quiet, while its last record may be a spike.
    undecided_since: Option<Instant>,
    control: Arc<Control>,
}

impl PartitionTimeline {
    pub fn new(
        stamper: Box<dyn Stamper>,
        node: usize,
        index: usize,
        control: Arc<Control>,
    ) -> Self {
        Self { stamper, node, index, undecided_since: None, control }
    }

    /// Stamps the records in the chunk of `output`, and passes them on. Returns whether a worker may
    /// have to hold any of them.
    pub fn pass_on(
        &mut self,
        stamping: &mut Stamping,
        output: &mut SourceOutput,
        slot: usize,
    ) -> bool {
        let first = self.frontier();
        output.counters.pass(output.downstream.len());
        output.set_active(slot, first);
        let may_be_held = self.stamp(output.downstream.chunk(), stamping);
        if stamping.is_immediate {
            output.push_with_each_rise(slot, first, &stamping.stamps, self.frontier().stamp);
        } else {
            // To the thread's first consumer, such as `Shuffle::push`.
            output.downstream.push();
        }
        may_be_held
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
        let margin = i64::from(stamping.holds_ties && !stamping.needs_every_place);
        if !stamping.is_immediate
            && generator.run(|| self.stamper.skim(records, *span, margin, now))
        {
            if let Some(bound) = self.stamper.bound().filter(|_| stamping.needs_every_place) {
                place_by_bound(first, self.frontier().stamp, bound, times, places);
            }
            return stamping.needs_every_place;
        }

        let stamps = &mut stamping.stamps;
        let has_out_of_order = generator.run(|| self.stamper.stamp(records, times, now, stamps));
        if has_out_of_order || stamping.needs_every_place {
            let place = |(&stamp, sequence)| Place { stamp, sequence, ..first };
            places.extend(stamps.iter().zip(first.sequence..).map(place));
        }
        has_out_of_order || self.control.has_held_many()
    }

    /// A poll gave so many `records`, and said `flow`. Returns that, with any wait cut short for when
    /// the timeline next needs a poll.
    pub fn after_poll(
        &mut self,
        records: usize,
        flow: Flow,
        output: &mut SourceOutput,
        slot: usize,
    ) -> Flow {
        let flow = self.limit_lookahead(records, flow);
        // This moves the thread's minimum, which follows the chunk as a `Signal::Progress`.
        output.advance(slot, self.frontier());
        if flow == Flow::End {
            output.note_last_time(self.stamper.largest());
            output.set_ended(slot, self.frontier());
        }
        flow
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
    pub fn follow_clock(
        &mut self,
        now: i64,
        at_least: i64,
        output: &mut SourceOutput,
        slot: usize,
    ) {
        self.error_context(Site::Generator).run(|| self.stamper.tick(now));
        self.stamper.raise(at_least);
        output.advance(slot, self.frontier());
    }

    /// No more records will come, though the partition has not ended.
    pub fn drain(&mut self, output: &mut SourceOutput, slot: usize) {
        self.stamper.decide(None);
        output.advance(slot, self.frontier());
        output.note_last_time(self.stamper.largest());
    }

    pub fn frontier(&self) -> Place {
        self.stamper.frontier()
    }

    pub fn save(&self) -> (SavedTimeline, Option<SavedUndecided>) {
        self.error_context(Site::Generator).run(|| self.stamper.save())
    }

    pub fn restore(&mut self, saved: &SavedTimeline, undecided: Option<&SavedUndecided>) {
        self.error_context(Site::Generator).run(|| self.stamper.restore(saved, undecided));
    }

    pub fn error_context(&self, site: Site) -> ErrorContext {
        ErrorContext { site, node: self.node, partition: Some(self.index) }
    }
}

/// Gives their places to records that follow the frontier `next`, and whose watermark is the largest of
/// their `times` less `bound`, up to `last_stamp`.
fn place_by_bound(
    mut next: Place,
    last_stamp: i64,
    bound: i64,
    times: &[i64],
    places: &mut Vec<Place>,
) {
    places.extend(times.iter().map(move |time| {
        let place = next;
        next.stamp = next.stamp.max(time.saturating_sub(bound).min(last_stamp));
        next.sequence += 1;
        place
    }));
}
