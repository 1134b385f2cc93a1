//! The part of a worker that knows its stage's types: takes batches off the channel, and gives their
//! records to the task.
//!
//! The worker's loop calls it through [`AnyTask`], once for each batch, and so is not generic itself.
//! For each batch it calls `next_message`, `progress` and `flush`, in that order.

use std::{sync::Arc, time::Instant};

use crossbeam_channel::Receiver;
use weirline_operators::{Aligner, InputState, Item, Key, Place, Task};

use super::{Emitter, Signal, consumer::earliest};
use crate::{
    checkpoint::{Codec, Snapshot, StateEntries},
    exchange::{Buffer, CatchUpPolicy, Exchange, Payload, SenderProgress, WorkerMessage},
    status::{BatchCounter, TaskStatus},
};

/// What is left for the worker's loop to do about a message.
pub(super) enum Received {
    Progress(SenderProgress),
    Signal(Signal),
    Nothing,
}

/// Methods without a comment are those of [`Task`].
pub(super) trait AnyTask: Send {
    /// Goes on from the checkpoint, if there is one. False if another kind of operator saved it.
    fn restore(&mut self) -> bool;
    /// Takes up to `most` messages off the channel as the next burst, and returns how many.
    fn receive(&mut self, most: usize) -> usize;
    /// As `receive`, for one message that it waits for.
    fn wait(&mut self, deadline: Option<Instant>) -> usize;
    /// Counts the batches of the burst, which was received at `now`.
    fn tally(&self, tally: &mut BatchCounter, now: Instant);
    /// Takes the burst's next message, and gives the task any records in it.
    fn next_message(&mut self) -> Option<Received>;
    /// Returns whether that gave any results.
    fn progress(&mut self, input: usize, frontier: Place, state: InputState) -> bool;
    fn rise_to(&mut self, frontier: Place);
    fn saw(&mut self, largest: i64);
    fn drain(&mut self);
    fn reads_clock(&self) -> bool;
    fn tick(&mut self, now: i64);
    /// As [`Task::deadline`].
    fn clock_deadline(&self) -> Option<i64>;
    fn aligner(&self) -> &Aligner;
    fn watermark(&self) -> i64;
    fn is_drained(&self) -> bool;
    fn last_result_time(&self) -> i64;
    fn status(&mut self) -> TaskStatus<'_>;
    /// Whether checkpoints hold its state.
    fn is_saved(&self) -> bool;
    /// A copy of its state, if they do.
    fn snapshot(&mut self, node: usize) -> Option<Snapshot>;
    /// Gives the consumers the results so far, and returns the task's frontier and state.
    fn flush(&mut self) -> (Place, InputState);
    /// Gives the consumers the results so far, and then `signal`.
    fn signal(&mut self, signal: Signal);
    /// When it or its consumers next need a [`Signal::Tick`].
    fn consumer_deadline(&self) -> Option<Instant>;
}

pub(super) struct TypedTask<K, T, S, O> {
    pub task: Task<K, T, S, O>,
    pub out: Emitter<T, O>,
    pub exchange: Arc<Exchange>,
    pub channel: Receiver<WorkerMessage<K, T, S>>,
    /// Messages that are off the channel but not yet taken, the next one last.
    pub burst: Vec<WorkerMessage<K, T, S>>,
    pub codec: Option<Codec<K, S, T>>,
    /// The checkpoint's watermark and this worker's share of its state, until they are restored.
    pub restored: Option<(i64, StateEntries<K, S, T>)>,
    pub catch_up: CatchUpPolicy,
    /// Room for a record that came alone.
    pub single: Vec<Item<K, T>>,
}

impl<K: Key, T: 'static, S, O: 'static> TypedTask<K, T, S, O> {
    fn catch_up(&mut self) {
        self.task.catch_up(&mut self.out);
        self.catch_up.note_caught_up();
    }

    fn take_buffer(&mut self, buffer: &mut Buffer<K, T, S>, may_put_off: bool) {
        buffer.partial_rows = 0;
        for partials in buffer.partials.drain(..) {
            self.task.merge(self.exchange.router, partials);
        }
        if !buffer.items.is_empty() && may_put_off {
            self.catch_up.note_put_off(self.task.put_off(&mut buffer.items, &mut self.out));
        } else if !buffer.items.is_empty() {
            self.task.records(&mut buffer.items, &mut self.out);
        }
        if !buffer.placed.is_empty() {
            self.task.placed(&mut buffer.placed, &mut self.out);
        }
    }
}

impl<K: Key, T: Send + 'static, S: Send + 'static, O: Send + 'static> AnyTask
    for TypedTask<K, T, S, O>
{
    #[cold]
    fn restore(&mut self) -> bool {
        match self.restored.take() {
            Some((watermark, entries)) => self.task.restore(watermark, entries, &mut self.out),
            None => true,
        }
    }

    fn receive(&mut self, most: usize) -> usize {
        while self.burst.len() < most
            && let Ok(message) = self.channel.try_recv()
        {
            self.burst.push(message);
        }
        self.burst.reverse();
        self.burst.len()
    }

    fn wait(&mut self, deadline: Option<Instant>) -> usize {
        let message = match deadline {
            Some(deadline) => self.channel.recv_deadline(deadline).ok(),
            None => self.channel.recv().ok(),
        };
        if let Some(message) = message {
            self.burst.push(message);
        }
        self.burst.len()
    }

    fn tally(&self, tally: &mut BatchCounter, now: Instant) {
        for message in &self.burst {
            if let WorkerMessage::Batch(payload, progress) = message {
                let transit = progress.emitted.map(|emitted| now - emitted);
                tally.batch(payload.counts(), transit, |index| payload.key(index));
            }
        }
    }

    fn next_message(&mut self) -> Option<Received> {
        let (payload, progress) = match self.burst.pop()? {
            WorkerMessage::Batch(payload, progress) => (payload, progress),
            WorkerMessage::Signal(signal) => return Some(Received::Signal(signal)),
            WorkerMessage::Broadcast(visit) => {
                visit(self.task.broadcast().expect("only a keyed function is sent a broadcast"));
                return Some(Received::Nothing);
            }
            WorkerMessage::Wake => return Some(Received::Nothing),
        };
        self.out.counters().taken.add(payload.counts().0);
        match payload {
            Payload::Nothing => {}
            Payload::One(item) => {
                self.single.push(item);
                self.task.records(&mut self.single, &mut self.out);
            }
            Payload::Few(mut buffer) => self.take_buffer(&mut buffer, self.catch_up.is_behind()),
            Payload::Many(mut buffer) => {
                self.take_buffer(&mut buffer, !progress.is_quiet);
                self.exchange.return_buffer(buffer);
            }
        }
        if progress.is_quiet && self.catch_up.is_behind() {
            self.catch_up();
        }
        Some(Received::Progress(progress))
    }

    fn progress(&mut self, input: usize, frontier: Place, state: InputState) -> bool {
        let before = self.out.results_so_far();
        self.task.progress(input, frontier, state, &mut self.out);
        self.out.results_so_far() > before
    }

    fn rise_to(&mut self, frontier: Place) {
        self.task.rise_to(frontier, &mut self.out);
    }

    fn saw(&mut self, largest: i64) {
        self.task.saw(largest);
    }

    fn drain(&mut self) {
        self.task.drain(&mut self.out);
    }

    fn reads_clock(&self) -> bool {
        self.task.reads_clock()
    }

    fn tick(&mut self, now: i64) {
        self.task.tick(now, &mut self.out);
    }

    fn clock_deadline(&self) -> Option<i64> {
        self.task.deadline()
    }

    fn aligner(&self) -> &Aligner {
        self.task.aligner()
    }

    fn watermark(&self) -> i64 {
        self.task.watermark()
    }

    fn is_drained(&self) -> bool {
        self.task.is_drained()
    }

    fn last_result_time(&self) -> i64 {
        self.task.last_result_time()
    }

    fn status(&mut self) -> TaskStatus<'_> {
        TaskStatus {
            aligner: self.task.aligner(),
            watermark: self.task.watermark(),
            next_firing: self.task.operator().next_firing(),
            open: self.task.operator().size(),
            held: self.task.held(),
            late_by_partition: self.out.late_by_partition(),
        }
    }

    fn is_saved(&self) -> bool {
        self.codec.is_some()
    }

    #[cold]
    fn snapshot(&mut self, node: usize) -> Option<Snapshot> {
        let codec = self.codec?;
        self.catch_up();
        self.task.compact();
        Some(codec.snapshot(node, self.task.watermark(), self.task.save(codec.copy)))
    }

    fn flush(&mut self) -> (Place, InputState) {
        self.out.flush();
        (self.task.frontier(), self.task.state())
    }

    fn signal(&mut self, signal: Signal) {
        if let Signal::Tick { now, .. } = signal
            && self.catch_up.tick(now, self.task.watermark())
        {
            self.catch_up();
        }
        self.out.signal(signal);
    }

    fn consumer_deadline(&self) -> Option<Instant> {
        earliest(self.out.deadline(), self.catch_up.deadline())
    }
}
