//! Sends a stream of updates to every worker of a stage.
//!
//! One thread sends them all, so every worker gets them in the same order. To the stage that thread
//! is one more input, which has watermarks and barriers like any other, but no records.

use std::{
    any::Any,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Instant,
};

use parking_lot::Mutex;
use weirline_operators::{BroadcastState, InputState, Late, NO_WATERMARK, Place};

use super::{BoxConsumer, Build, Chunk, Consumer, Control, Signal, TypedEdge, consumer::earliest};
use crate::{Error, checkpoint::Codec, status::Counters};

/// The typed half of a broadcast node, for a state `B` and updates `U`.
pub(crate) struct BroadcastNode<B, U> {
    pub node: usize,
    pub on_arrival: bool,
    /// What each worker's copy starts as. A checkpoint is restored into it before they are made.
    pub initial: Arc<Mutex<BroadcastState<B, U>>>,
    /// `None` if the state is not to be saved.
    pub codec: Option<Codec<(), B, U>>,
    /// The late output, once it has been taken.
    pub late: Option<TypedEdge<Late<U>>>,
}

impl<B, U> BroadcastNode<B, U>
where
    B: Clone + Send + Sync + 'static,
    U: Clone + Send + Sync + 'static,
{
    /// Puts it between a gathered stream of `updates` and the edge into a `stage`.
    pub fn connect<T: 'static>(self, updates: &TypedEdge<U>, stage: TypedEdge<T>) {
        updates.connect(move |build, context| {
            self.restore(build)?;
            let mut context = context.clone();
            context.holds_nothing_back = self.on_arrival;
            Ok(Box::new(Broadcaster {
                node: self.node,
                on_arrival: self.on_arrival,
                codec: self.codec,
                stage: stage.consumer(build, &context)?,
                late: Chunk::default(),
                late_consumer: self.late.clone().unwrap_or_default().consumer(build, &context)?,
                counters: context.counters(self.node),
                control: context.control,
            }))
        });
    }

    fn restore(&self, build: &mut Build) -> Result<(), Error> {
        let (Some(codec), Some(store)) = (&self.codec, &mut build.store) else { return Ok(()) };
        let shape = if self.on_arrival { "a broadcast on arrival" } else { "a broadcast by time" };
        let Some((_, entries)) = store.claim_state(self.node, shape, codec)? else { return Ok(()) };
        let mut initial = self.initial.lock();
        if !entries.into_iter().all(|((), entry)| initial.restore(entry)) {
            return Err(store.mismatch(self.node, "it was another kind of operator".into()));
        }
        Ok(())
    }
}

struct Broadcaster<B, U, T> {
    node: usize,
    on_arrival: bool,
    codec: Option<Codec<(), B, U>>,
    /// The sending side of the stage, whose records are `T`.
    stage: BoxConsumer<T>,
    late: Chunk<Late<U>>,
    late_consumer: BoxConsumer<Late<U>>,
    counters: Arc<Counters>,
    control: Arc<Control>,
}

impl<B, U, T: 'static> Broadcaster<B, U, T>
where
    B: Clone + Send + Sync + 'static,
    U: Clone + Send + Sync + 'static,
{
    /// Has every worker call `visit` with its copy of the state.
    fn visit_workers(&mut self, visit: impl Fn(&mut BroadcastState<B, U>) + Send + Sync + 'static) {
        self.stage.visit_broadcast(Arc::new(move |state: &mut dyn Any| {
            visit(state.downcast_mut().expect("a broadcast and its stage have the same types"));
        }));
    }

    fn send_on_arrival(&mut self, chunk: &mut Chunk<U>) {
        let updates = std::mem::take(&mut chunk.records);
        chunk.clear();
        self.counters.emitted.add(updates.len());
        self.visit_workers(move |state| updates.iter().for_each(|it| state.apply(it.clone())));
    }

    /// An update behind its stamp is late, since records after its time may have gone by without it.
    fn send_by_time(&mut self, chunk: &mut Chunk<U>) {
        let mut updates = Vec::with_capacity(chunk.len());
        chunk.drain(|update, time, place| match place.unwrap_or(Place::FIRST) {
            place if time < place.stamp => {
                let late = Late { record: update, time, watermark: place.stamp };
                self.late.push(late, time, Some(place));
            }
            place => updates.push((time, place, update)),
        });
        self.counters.emitted.add(updates.len());
        self.counters.late.add(self.late.len());
        self.late_consumer.offer(&mut self.late);
        self.visit_workers(move |state| {
            for (time, place, update) in &updates {
                state.apply_at(*time, *place, update.clone());
            }
        });
    }

    /// Has one worker save its copy, just ahead of the barrier. Any will do: each has had every
    /// update, and has applied none that is ahead of the stage's watermark.
    fn save(&mut self) {
        let Some(codec) = self.codec else { return };
        let (node, control) = (self.node, Arc::clone(&self.control));
        let is_saved = AtomicBool::new(false);
        self.visit_workers(move |state| {
            if !is_saved.swap(true, Relaxed) {
                control.add_snapshot(codec.snapshot(node, NO_WATERMARK, state.save()));
            }
        });
    }

    fn signal_both(&mut self, signal: Signal) {
        self.stage.signal(signal);
        self.late_consumer.signal(signal);
    }
}

impl<B, U, T: 'static> Consumer<U> for Broadcaster<B, U, T>
where
    B: Clone + Send + Sync + 'static,
    U: Clone + Send + Sync + 'static,
{
    fn push(&mut self, chunk: &mut Chunk<U>) {
        self.counters.take(chunk.len());
        if self.on_arrival { self.send_on_arrival(chunk) } else { self.send_by_time(chunk) }
    }

    fn signal(&mut self, signal: Signal) {
        match signal {
            // No stage waits for an input that has ended, though that still sends its barriers.
            Signal::Open if self.on_arrival => {
                self.signal_both(signal);
                self.signal_both(Signal::Progress(Place::FIRST, InputState::Ended));
            }
            Signal::Progress(..) | Signal::LastTime(_) | Signal::Drain if self.on_arrival => {}
            Signal::Progress(frontier, InputState::Active) => {
                self.stage
                    .signal(Signal::Progress(just_before(frontier.stamp), InputState::Active));
                self.late_consumer.signal(signal);
            }
            Signal::Barrier(_) => {
                self.save();
                self.signal_both(signal);
            }
            _ => self.signal_both(signal),
        }
    }

    fn deadline(&self) -> Option<Instant> {
        earliest(self.stage.deadline(), self.late_consumer.deadline())
    }
}

/// The frontier that lets through the records before `watermark`. Those at it have to wait, since
/// an update of their time may still come.
fn just_before(watermark: i64) -> Place {
    watermark.checked_sub(1).map_or(Place::FIRST, |time| Place::fired(time, 0, 0))
}
