//! The channels into a stage.

use std::{
    any::Any,
    sync::{Arc, atomic::AtomicUsize},
    task::Wake,
};

use crossbeam_channel::{Receiver, Sender, bounded};
use weirline_operators::Router;

use super::{WorkerMessage, waking::Wakings};
use crate::runtime::Delivery;

/// One worker's channel, which all of its inputs share.
pub(crate) struct WorkerChannel {
    channel: Box<dyn AnyChannel>,
    /// How many messages the worker has taken.
    pub taken: AtomicUsize,
}

impl WorkerChannel {
    /// How many messages it holds.
    pub fn depth(&self) -> usize {
        self.channel.depth()
    }

    pub fn typed<K: 'static, T: 'static, S: 'static>(&self) -> &TypedChannel<K, T, S> {
        let channel: &dyn Any = &*self.channel;
        channel.downcast_ref().expect("a stage's senders and workers have the same types")
    }
}

impl Wake for WorkerChannel {
    fn wake(self: Arc<Self>) {
        // A worker whose channel holds anything is about to look up anyway.
        if self.depth() == 0 {
            self.channel.wake();
        }
    }
}

pub(crate) struct TypedChannel<K, T, S> {
    pub sender: Sender<WorkerMessage<K, T, S>>,
    pub receiver: Receiver<WorkerMessage<K, T, S>>,
}

/// Makes a channel of a stage's types, with room for so many messages.
pub(crate) type MakeChannel = fn(usize) -> Box<dyn AnyChannel>;

impl<K: Send + 'static, T: Send + 'static, S: Send + 'static> TypedChannel<K, T, S> {
    pub const MAKE: MakeChannel = |capacity| {
        let (sender, receiver) = bounded(capacity);
        Box::new(Self { sender, receiver })
    };
}

/// A [`TypedChannel`] with its types hidden.
pub(crate) trait AnyChannel: Any + Send + Sync {
    fn depth(&self) -> usize;
    fn wake(&self);
}

impl<K: Send + 'static, T: Send + 'static, S: Send + 'static> AnyChannel for TypedChannel<K, T, S> {
    fn depth(&self) -> usize {
        self.sender.len()
    }

    fn wake(&self) {
        _ = self.sender.try_send(WorkerMessage::Wake);
    }
}

/// What the senders and workers of one stage share.
pub(crate) struct Exchange {
    pub node: usize,
    pub delivery: Delivery,
    pub router: Router,
    pub channels: Vec<Arc<WorkerChannel>>,
    pub wakings: Wakings,
    /// Emptied buffers go back to the senders this way.
    spare_sender: Sender<Box<dyn Any + Send>>,
    spare_receiver: Receiver<Box<dyn Any + Send>>,
}

impl Exchange {
    pub fn new(node: usize, workers: usize, delivery: Delivery, make_channel: MakeChannel) -> Self {
        let channel = |_| {
            Arc::new(WorkerChannel { channel: make_channel(delivery.capacity), taken: 0.into() })
        };
        let (spare_sender, spare_receiver) = bounded(workers * delivery.capacity.min(64));
        Self {
            node,
            delivery,
            router: Router::new(workers),
            channels: (0..workers).map(channel).collect(),
            wakings: Wakings::new(workers),
            spare_sender,
            spare_receiver,
        }
    }

    /// Keeps an empty buffer for a sender, unless there are plenty.
    pub fn return_buffer(&self, buffer: Box<dyn Any + Send>) {
        _ = self.spare_sender.try_send(buffer);
    }

    pub fn spare_buffer(&self) -> Option<Box<dyn Any + Send>> {
        self.spare_receiver.try_recv().ok()
    }
}
