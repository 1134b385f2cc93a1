//! Keeps track of what one thread has told a stage's workers, and waits while a channel is full.

use std::{
    sync::{Arc, atomic::Ordering::SeqCst},
    time::{Duration, Instant},
};

use crossbeam_channel::{Sender, TrySendError, select};
use weirline_operators::{InputState, Place};

use super::{Exchange, SenderProgress};
use crate::{runtime::ThreadContext, status::Activity};

/// The shortest and the longest that a sender sleeps before it looks at a deep channel again.
const SHORTEST_SLEEP: Duration = Duration::from_micros(50);
const LONGEST_SLEEP: Duration = Duration::from_millis(2);

pub(crate) struct BatchSender {
    pub(super) exchange: Arc<Exchange>,
    pub(super) context: ThreadContext,
    /// The frontier and state that the next batches carry.
    pub(super) frontier: Place,
    pub(super) state: InputState,
    /// When the oldest watermark that is not yet flushed was emitted.
    pub(super) emitted: Option<Instant>,
    /// Whether the thread's input has run out for now.
    pub(super) is_quiet: bool,
    input: u32,
    /// The frontier and state that each worker was last sent.
    sent: Vec<(Place, InputState)>,
}

impl BatchSender {
    /// For the thread that is number `input` among those that feed the stage.
    pub fn new(exchange: Arc<Exchange>, input: usize, context: ThreadContext) -> Self {
        let (frontier, state) = (Place::FIRST, InputState::Active);
        let sent = vec![(frontier, state); exchange.channels.len()];
        Self {
            exchange,
            context,
            frontier,
            state,
            emitted: None,
            is_quiet: false,
            input: input as u32,
            sent,
        }
    }

    #[inline]
    pub(super) fn has_news_for(&self, worker: usize) -> bool {
        self.sent[worker] != (self.frontier, self.state)
    }

    /// What the next batch to `worker` says of this thread.
    #[inline]
    pub(super) fn progress_for(&mut self, worker: usize) -> SenderProgress {
        let Self { input, frontier, state, is_quiet, .. } = *self;
        let (previous, _) = std::mem::replace(&mut self.sent[worker], (frontier, state));
        let emitted = self.emitted.filter(|_| frontier.stamp > previous.stamp);
        SenderProgress { input, frontier, state, is_quiet, emitted }
    }

    /// Puts a message with so many whole `records` on the channel of `worker`, waiting for room.
    #[inline(always)]
    pub(super) fn deliver<M>(
        &self,
        worker: usize,
        channel: &Sender<M>,
        message: M,
        records: usize,
    ) {
        // No watermark may follow records that a failure has lost.
        if self.context.control.is_halted() {
            return;
        }
        let delivery = &self.exchange.delivery;
        let depth = delivery.depth_for(records);
        if depth.is_some_and(|depth| depth < delivery.capacity && channel.len() >= depth) {
            self.deliver_later(worker, channel, message, depth);
        } else if let Err(TrySendError::Full(message)) = channel.try_send(message) {
            self.deliver_later(worker, channel, message, depth);
        }
    }

    #[inline(never)]
    fn deliver_later<M>(
        &self,
        worker: usize,
        channel: &Sender<M>,
        message: M,
        depth: Option<usize>,
    ) {
        self.context.spend(Activity::Blocked { operator: self.exchange.node, worker }, || {
            if let Some(depth) = depth {
                self.wait_for_half(worker, depth);
            }
            select! {
                send(channel, message) -> _ => {}
                recv(self.context.control.halt_signal()) -> _ => {}
            }
        });
    }

    /// Waits until half of a deep channel is free, or has been taken and filled again by other senders.
    /// Waking for the first free place would cost a switch of threads for every few batches.
    fn wait_for_half(&self, worker: usize, depth: usize) {
        let channel = &self.exchange.channels[worker];
        let (mut sleep, taken_before) = (SHORTEST_SLEEP, channel.taken.load(SeqCst));
        while channel.depth() > depth / 2
            && channel.taken.load(SeqCst).wrapping_sub(taken_before) < depth / 2
            && !self.context.control.is_halted()
        {
            std::thread::sleep(sleep);
            sleep = LONGEST_SLEEP.min(2 * sleep);
        }
    }
}
