//! The channels into a stage.

use std::{
    sync::{
        Arc,
        atomic::{AtomicI64, AtomicUsize, Ordering::SeqCst},
    },
    task::Wake,
};

use crossbeam_channel::{Receiver, Sender, bounded};
use weirline_operators::{NO_WATERMARK, Router};

use super::{Buffer, Message};
use crate::runtime::Delivery;

pub(crate) struct Channel<M> {
    pub sender: Sender<M>,
    pub receiver: Receiver<M>,
    /// How many messages have been received, where the receiver counts them.
    pub taken: AtomicUsize,
}

impl<M> Channel<M> {
    fn bounded(capacity: usize) -> Self {
        let (sender, receiver) = bounded(capacity);
        Self { sender, receiver, taken: 0.into() }
    }
}

/// A worker's channel, on which `None` only wakes it.
pub(crate) type WorkerChannel<K, T, S> = Channel<Option<Message<K, T, S>>>;

impl<K, T, S> Wake for WorkerChannel<K, T, S> {
    fn wake(self: Arc<Self>) {
        // A worker whose channel holds anything is about to look up anyway.
        if self.sender.is_empty() {
            _ = self.sender.try_send(None);
        }
    }
}

/// What the senders and workers of one stage share. Each worker has one channel for all inputs.
pub(crate) struct Exchange<K, T, S> {
    pub node: usize,
    pub delivery: Delivery,
    pub channels: Vec<Arc<WorkerChannel<K, T, S>>>,
    /// Emptied buffers, on their way back.
    pub spare: Channel<Box<Buffer<K, T, S>>>,
    pub router: Router,
    /// The highest watermark that a worker has reached with an idle input.
    pub high: AtomicI64,
    /// The largest event time that the senders which have ended saw.
    pub last_time: AtomicI64,
    /// How many times a worker has yet to hear that an idle input woke.
    pub unheard_wakes: AtomicUsize,
}

impl<K, T, S> Exchange<K, T, S> {
    pub fn new(node: usize, workers: usize, delivery: Delivery) -> Self {
        let capacity = delivery.capacity;
        Self {
            node,
            delivery,
            channels: (0..workers).map(|_| Arc::new(Channel::bounded(capacity))).collect(),
            spare: Channel::bounded(workers * capacity.min(64)),
            router: Router::new(workers),
            high: NO_WATERMARK.into(),
            last_time: NO_WATERMARK.into(),
            unheard_wakes: 0.into(),
        }
    }

    /// The highest watermark that a worker can have got to without the asker, once it is known.
    pub fn settled_high(&self) -> Option<i64> {
        (self.unheard_wakes.load(SeqCst) == 0).then(|| self.high.load(SeqCst))
    }
}
