//! A stream's watermark strategy, with the types of its records and its generator hidden.

use std::{any::Any, marker::PhantomData, sync::Arc};

use weirline_operators::{
    Place, Span,
    watermark::{Emission, Generator, Guard, SavedTimeline, SavedUndecided, Suspect, Timeline},
};

use crate::graph::WatermarkKind;

/// What [`Watermarks`](crate::Watermarks) describe.
pub(crate) struct Strategy {
    pub timing: Timing,
    pub guard: Guard,
    /// Whether the generator gives no watermark.
    is_at_end: bool,
    make_stamper: Box<dyn Fn(u32, Guard) -> Box<dyn Stamper> + Send>,
}

/// What a strategy asks of the source threads. Times are in milliseconds.
#[derive(Clone, Copy)]
pub(crate) struct Timing {
    pub emission: Emission,
    pub idle_after: Option<i64>,
    pub follow_clock_after: Option<i64>,
    pub max_drift: Option<i64>,
    /// Whether the generator has to be told what the clock reads.
    pub reads_clock: bool,
}

impl Timing {
    pub fn is_immediate(&self) -> bool {
        self.emission == Emission::Immediate
    }

    /// The first setting, if any, that only the thread which polls a partition can honour.
    pub fn needs_source_thread(&self) -> Option<&'static str> {
        let settings = [
            (self.idle_after.is_some(), "idleness"),
            (self.reads_clock || self.follow_clock_after.is_some(), "following the clock"),
            (self.max_drift.is_some(), "a largest drift"),
        ];
        settings.into_iter().find_map(|(is_set, setting)| is_set.then_some(setting))
    }
}

impl Strategy {
    /// `time` gives the time of a record, given what the clock reads.
    pub fn new<T: 'static, G: Generator<T> + Clone>(
        time: impl Fn(&T, i64) -> i64 + Send + Sync + 'static,
        generator: G,
    ) -> Self {
        let time = Arc::new(time);
        Self {
            timing: Timing {
                emission: Emission::Punctuated,
                idle_after: None,
                follow_clock_after: None,
                max_drift: None,
                reads_clock: G::READS_CLOCK,
            },
            guard: Guard::default(),
            is_at_end: generator.bound() == Some(i64::MAX),
            make_stamper: Box::new(move |partition, guard| {
                Box::new(TypedStamper {
                    time: Arc::clone(&time),
                    timeline: Timeline::new(partition, generator.clone(), guard),
                    record: PhantomData,
                })
            }),
        }
    }

    pub fn kind(&self) -> WatermarkKind {
        let Timing { follow_clock_after, max_drift, .. } = self.timing;
        WatermarkKind {
            is_immediate: self.timing.is_immediate(),
            is_at_end: self.is_at_end,
            must_be_main: follow_clock_after.is_some() || max_drift.is_some(),
        }
    }

    /// For the source with this number among the job's partitions.
    pub fn stamper(&self, partition: u32, is_live: bool, is_stored: bool) -> Box<dyn Stamper> {
        (self.make_stamper)(partition, self.guard.for_input(is_live, is_stored))
    }
}

/// One partition's timestamp function and [`Timeline`], whose methods these are.
/// `records` is always a `Vec` of the stream's records.
pub(crate) trait Stamper: Send {
    /// Appends the time of each record to `times`.
    fn times(&self, records: &dyn Any, now: i64, times: &mut Vec<i64>) -> Span;
    fn skim(&mut self, records: &dyn Any, span: Span, margin: i64, now: i64) -> bool;
    fn bound(&self) -> Option<i64>;
    fn stamp(&mut self, records: &dyn Any, times: &[i64], now: i64, stamps: &mut Vec<i64>) -> bool;
    fn frontier(&self) -> Place;
    fn suspects(&self) -> (u64, Option<Suspect>);
    fn largest(&self) -> Option<i64>;
    fn is_undecided(&self) -> bool;
    fn decide(&mut self, next: Option<i64>);
    fn raise(&mut self, watermark: i64);
    fn tick(&mut self, now: i64);
    fn save(&self) -> (SavedTimeline, Option<SavedUndecided>);
    fn restore(&mut self, saved: &SavedTimeline, undecided: Option<&SavedUndecided>);
}

struct TypedStamper<T, F, G> {
    time: Arc<F>,
    timeline: Timeline<G>,
    record: PhantomData<fn(&T)>,
}

fn typed<T: 'static>(records: &dyn Any) -> &[T] {
    records.downcast_ref::<Vec<T>>().expect("a stream and its strategy have one type of record")
}

impl<T: 'static, F, G> Stamper for TypedStamper<T, F, G>
where
    F: Fn(&T, i64) -> i64 + Send + Sync,
    G: Generator<T> + Clone,
{
    fn times(&self, records: &dyn Any, now: i64, times: &mut Vec<i64>) -> Span {
        let time = &*self.time;
        Span::collect(typed(records).iter().map(|record| time(record, now)), times)
    }

    fn skim(&mut self, records: &dyn Any, span: Span, margin: i64, now: i64) -> bool {
        self.timeline.skim(typed::<T>(records), span, margin, now)
    }

    fn bound(&self) -> Option<i64> {
        self.timeline.bound::<T>()
    }

    fn stamp(&mut self, records: &dyn Any, times: &[i64], now: i64, stamps: &mut Vec<i64>) -> bool {
        self.timeline.stamp(typed::<T>(records), times, now, stamps)
    }

    fn frontier(&self) -> Place {
        self.timeline.frontier()
    }

    fn suspects(&self) -> (u64, Option<Suspect>) {
        self.timeline.suspects()
    }

    fn largest(&self) -> Option<i64> {
        self.timeline.largest()
    }

    fn is_undecided(&self) -> bool {
        self.timeline.is_undecided()
    }

    fn decide(&mut self, next: Option<i64>) {
        self.timeline.decide(next);
    }

    fn raise(&mut self, watermark: i64) {
        self.timeline.raise(watermark);
    }

    fn tick(&mut self, now: i64) {
        self.timeline.tick::<T>(now);
    }

    fn save(&self) -> (SavedTimeline, Option<SavedUndecided>) {
        self.timeline.save::<T>()
    }

    fn restore(&mut self, saved: &SavedTimeline, undecided: Option<&SavedUndecided>) {
        self.timeline.restore::<T>(saved, undecided);
    }
}
