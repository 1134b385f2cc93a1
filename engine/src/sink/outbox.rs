//! The queue of results that the program fetches, and its part in checkpoints.

use std::{
    collections::VecDeque,
    sync::Arc,
    task::{Poll, Waker},
    thread,
};

use parking_lot::Mutex;
use weirline_operators::Saved;

use crate::{
    Error, NO_WATERMARK, Site,
    checkpoint::{CheckpointStore, Codec, Receipt, StoredResults},
    error::ErrorContext,
    gates::{Gate, Wait, Waiter},
    limits::MAX_ABANDONED_RESULTS,
    queue::CAPACITY,
    runtime::{Arrivals, Build, Chunk, Consumer, Control, Signal, ThreadContext},
    status::{Activity, Counters},
};

struct Outbox<T> {
    node: usize,
    /// `None` if the job never waits for the reader.
    gate: Option<Arc<Gate>>,
    /// `None` if the job has no checkpoints.
    codec: Option<Codec<(), (), T>>,
    state: Mutex<OutboxState<T>>,
}

struct OutboxState<T> {
    unread: VecDeque<T>,
    /// Whether the reader has been given a copy of the first of them. It stays until the reader
    /// comes back, so that a crash while it is being dealt with does not lose it.
    is_first_lent: bool,
    /// Set once the job has started.
    control: Option<Arc<Control>>,
    reader: ReaderState,
    waker: Option<Waker>,
    is_finished: bool,
    /// How many threads write results.
    consumers: usize,
    at_barrier: Arrivals,
    receipt: Option<Receipt>,
    /// The results that were unread at the latest checkpoint.
    stored: Option<StoredResults>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ReaderState {
    Present,
    /// It was dropped, and results are discarded.
    Unwanted,
    /// It was dropped while a job with checkpoints ran. That is what a crash of the reader looks
    /// like, so results are kept for the next run.
    Lost,
}

impl<T> OutboxState<T> {
    fn count_as_read(&mut self, count: usize) {
        self.stored.iter_mut().for_each(|stored| stored.count_as_read(count));
    }

    fn remove_lent(&mut self) {
        if std::mem::take(&mut self.is_first_lent) {
            self.unread.pop_front();
            self.count_as_read(1);
        }
    }

    fn write_receipt(&mut self) {
        if let Some((stored, receipt)) = self.stored.as_mut().zip(self.receipt.as_ref()) {
            receipt.write(stored);
        }
    }

    fn wake_reader(&mut self) {
        self.waker.take().into_iter().for_each(Waker::wake);
    }
}

impl<T> Outbox<T> {
    /// To be called whenever the number of unread results has changed.
    fn update_gate(&self, state: &OutboxState<T>) {
        if let Some(gate) = &self.gate {
            gate.set_full(state.reader == ReaderState::Present && state.unread.len() >= CAPACITY);
        }
    }
}

/// The program's end and the job's end of a new queue.
pub(crate) fn outbox<T>(
    node: usize,
    gate: Option<Arc<Gate>>,
    codec: Option<Codec<(), (), T>>,
) -> (OutboxReader<T>, Arc<OutboxWriter<T>>) {
    let state = OutboxState {
        unread: VecDeque::new(),
        is_first_lent: false,
        control: None,
        reader: ReaderState::Present,
        waker: None,
        is_finished: false,
        consumers: 0,
        at_barrier: Arrivals::default(),
        receipt: None,
        stored: None,
    };
    let outbox = Arc::new(Outbox { node, gate, codec, state: Mutex::new(state) });
    (OutboxReader(Arc::clone(&outbox)), Arc::new(OutboxWriter(outbox)))
}

pub(crate) struct OutboxReader<T>(Arc<Outbox<T>>);

impl<T> OutboxReader<T> {
    /// Puts the next results in `empty`, or none if there will be no more.
    pub fn poll(&self, empty: &mut VecDeque<T>, reader: Waiter, waker: &Waker) -> Poll<()> {
        let (outbox, mut state) = (&*self.0, self.0.state.lock());
        outbox.gate.iter().for_each(|gate| gate.set_reader(reader));
        match outbox.codec {
            None => std::mem::swap(&mut state.unread, empty),
            // One at a time, since the next checkpoint must hold the rest.
            Some(codec) => {
                state.remove_lent();
                empty.extend(state.unread.front().map(codec.copy));
                state.is_first_lent = !empty.is_empty();
            }
        }
        outbox.update_gate(&state);
        if empty.is_empty() && !state.is_finished {
            state.waker = Some(waker.clone());
            return Poll::Pending;
        }
        if empty.is_empty() {
            state.write_receipt();
        }
        Poll::Ready(())
    }

    /// Tells the job that `waiter` waits for these results, and so reads no others meanwhile.
    pub fn wait(&self, waiter: Waiter) -> Option<Wait> {
        let control = self.0.state.lock().control.clone();
        control.map(|control| control.gates.wait(waiter, self.0.gate.as_deref()))
    }

    pub fn take_all(&self) -> Vec<T> {
        let mut state = self.0.state.lock();
        let all = Vec::from(std::mem::take(&mut state.unread));
        state.count_as_read(all.len());
        if state.is_finished {
            state.write_receipt();
        }
        all
    }
}

impl<T> Drop for OutboxReader<T> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        if thread::panicking() {
            state.is_first_lent = false;
        }
        // Without a stop, this may be a reader that has failed on the result it was given.
        if state.control.as_ref().is_some_and(|control| control.ended_by().is_some()) {
            state.remove_lent();
        }
        state.write_receipt();
        if state.receipt.is_some() {
            state.reader = ReaderState::Lost;
        } else {
            (state.reader, state.unread) = (ReaderState::Unwanted, VecDeque::new());
        }
        self.0.update_gate(&state);
    }
}

/// Shared by the threads that may still write. The results are finished when it is dropped.
pub(crate) struct OutboxWriter<T>(Arc<Outbox<T>>);

impl<T> Drop for OutboxWriter<T> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.is_finished = true;
        state.wake_reader();
    }
}

impl<T: Send + 'static> OutboxWriter<T> {
    /// The consumer through which one thread writes.
    pub fn consumer(
        self: &Arc<Self>,
        build: &mut Build,
        context: &ThreadContext,
    ) -> Result<impl Consumer<T> + use<T>, Error> {
        let (outbox, mut state) = (&self.0, self.0.state.lock());
        state.consumers += 1;
        if state.control.replace(Arc::clone(&build.control)).is_none() {
            outbox.gate.iter().for_each(|gate| build.control.gates.add(gate));
            if let Some((store, codec)) = build.store.as_mut().zip(outbox.codec) {
                restore(&mut state, outbox.node, store, &codec)?;
            }
            outbox.update_gate(&state);
            // A reader that is waiting already could not yet tell the job so.
            state.wake_reader();
        }
        Ok(OutboxConsumer {
            outbox: Arc::clone(outbox),
            writer: Some(Arc::clone(self)),
            counters: context.counters(outbox.node),
            context: context.clone(),
        })
    }
}

fn restore<T>(
    state: &mut OutboxState<T>,
    node: usize,
    store: &mut CheckpointStore,
    codec: &Codec<(), (), T>,
) -> Result<(), Error> {
    let (entries, receipt) = (store.claim_unread(node, codec)?, store.receipt(node));
    let stored = store.claim_supplement(node, StoredResults::SUPPLEMENT)?.pop();
    if let Some(stored) = stored.filter(|_| state.reader == ReaderState::Present) {
        let stored = state.stored.insert(receipt.apply(stored));
        for ((), entry) in entries.into_iter().skip(stored.read()) {
            if let Saved::Record(_, result) = entry {
                state.unread.push_back(result);
            }
        }
    }
    state.receipt = Some(receipt);
    Ok(())
}

struct OutboxConsumer<T> {
    outbox: Arc<Outbox<T>>,
    /// `None` once this thread has no more results.
    writer: Option<Arc<OutboxWriter<T>>>,
    counters: Arc<Counters>,
    context: ThreadContext,
}

impl<T> OutboxConsumer<T> {
    fn wait_for_reader(&self, gate: &Gate) {
        let control = &self.context.control;
        let give_up = || control.is_halted() || control.is_flushing();
        if !self.context.spend(Activity::InSink, || gate.wait_until_open(give_up)) {
            control.gates.set_overrun();
        }
    }

    /// The last thread to reach a barrier copies what is unread. No thread writes meanwhile.
    fn save(&self, codec: Codec<(), (), T>) {
        let (node, mut state) = (self.outbox.node, self.outbox.state.lock());
        let consumers = state.consumers;
        if !state.at_barrier.is_last_of(consumers) || state.unread.is_empty() {
            return;
        }
        let entry = |result| ((), Saved::Record(NO_WATERMARK, (codec.copy)(result)));
        let entries = Vec::from_iter(state.unread.iter().map(entry));
        let stored = state.stored.insert(StoredResults::new(entries.len()));
        self.context.control.add_snapshot(stored.snapshot(node));
        self.context.control.add_snapshot(codec.snapshot(node, NO_WATERMARK, entries));
    }

    /// A stop is not a crash, so it repeats nothing: the result that the reader was last given counts
    /// as read, unless the reader may still be at work on it.
    fn close(&self) {
        let Some(thread) = self.context.control.ended_by() else { return };
        let mut state = self.outbox.state.lock();
        let has_stopped_it = self.outbox.gate.iter().any(|gate| gate.was_last_read_on(thread));
        if has_stopped_it || state.reader == ReaderState::Lost {
            state.remove_lent();
        }
    }
}

impl<T: Send> Consumer<T> for OutboxConsumer<T> {
    fn push(&mut self, chunk: &mut Chunk<T>) {
        self.counters.take(chunk.len());
        self.outbox.gate.iter().for_each(|gate| self.wait_for_reader(gate));
        let (control, mut state) = (&self.context.control, self.outbox.state.lock());
        if state.reader != ReaderState::Unwanted && !control.is_halted() {
            state.unread.extend(chunk.records.drain(..));
            self.outbox.update_gate(&state);
            state.wake_reader();
        }
        if state.reader == ReaderState::Lost && state.unread.len() as u64 > MAX_ABANDONED_RESULTS {
            let problem = format!(
                "the program dropped these results, and no checkpoint may pass over them, but more \
                 than {MAX_ABANDONED_RESULTS} are now unread; read them to the end, or stop the job"
            );
            control.fail(ErrorContext::new(Site::Sink, self.outbox.node), problem);
        }
        drop(state);
        chunk.clear();
    }

    fn signal(&mut self, signal: Signal) {
        match (signal, self.outbox.codec) {
            (Signal::Barrier(_), Some(codec)) => self.save(codec),
            (Signal::Close, _) => self.close(),
            _ => {}
        }
        if signal.is_last() {
            self.writer = None;
        }
    }
}

impl<T> Drop for OutboxConsumer<T> {
    fn drop(&mut self) {
        self.outbox.state.lock().write_receipt();
    }
}
