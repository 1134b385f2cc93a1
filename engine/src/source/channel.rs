//! Channels as partitions.

use std::{
    sync::mpsc,
    time::{Duration, Instant},
};

use crossbeam_channel::{Select, TryRecvError};

use super::{
    Batch, Flow, Input, Source,
    feeder::{Feed, Feeder},
};
use crate::{BoxError, Error, fail};

/// How many records the feeder takes before it passes them on, if they are there.
const AT_ONCE: usize = 1024;
/// Nothing can interrupt a wait on the standard library's channel, so it is cut into waits this long.
const LONGEST_WAIT: Duration = Duration::from_millis(100);
/// Nor can it tell its length, so at a stop it is read until it is empty, for at most this long.
const LONGEST_EMPTYING: Duration = Duration::from_secs(2);

/// Reads a channel of crossbeam's or of the standard library's, on a thread of its own. It cannot
/// seek. A stop or drain reads all that the channel holds, and then drops the receiver.
///
/// A channel whose senders are gone looks the same after a panic, so that fails the job. End it
/// with a record (see [`Channel::until`]) or drain the job first. To take a disconnection for the
/// end, give the receiver to [`iter`](super::iter).
pub fn channel<T: Send + 'static>(receiver: impl Into<Receiver<T>>) -> Channel<T> {
    let feed = ChannelFeed { receiver: receiver.into(), is_end: |_| false, may_disconnect: false };
    Channel(Feeder::new(feed))
}

/// See [`channel`].
pub struct Channel<T: Send + 'static>(Feeder<ChannelFeed<T>>);

impl<T: Send + 'static> Channel<T> {
    /// Ends the partition at the first record for which `is_end` is true. That one is not read.
    pub fn until(mut self, is_end: fn(&T) -> bool) -> Self {
        self.0.unstarted.iter_mut().for_each(|(feed, _)| feed.is_end = is_end);
        self
    }
}

impl<T: Send + 'static> Source for Channel<T> {
    type Record = T;

    fn poll(&mut self, batch: &mut Batch<'_, T>) -> Result<Flow, BoxError> {
        self.0.poll(batch)
    }

    fn is_live(&self) -> bool {
        true
    }

    fn has_thread(&self) -> bool {
        true
    }

    fn close(&mut self) -> bool {
        self.0.close();
        true
    }

    fn abort(&mut self, _: &Error) {
        self.0.abort();
    }
}

/// The kinds of channel that [`channel`] reads.
#[non_exhaustive]
pub enum Receiver<T> {
    /// crossbeam's.
    Crossbeam(crossbeam_channel::Receiver<T>),
    /// The standard library's.
    Std(mpsc::Receiver<T>),
}

impl<T> From<crossbeam_channel::Receiver<T>> for Receiver<T> {
    fn from(receiver: crossbeam_channel::Receiver<T>) -> Self {
        Self::Crossbeam(receiver)
    }
}

impl<T> From<mpsc::Receiver<T>> for Receiver<T> {
    fn from(receiver: mpsc::Receiver<T>) -> Self {
        Self::Std(receiver)
    }
}

impl<T> Receiver<T> {
    fn try_recv(&self) -> Result<T, TryRecvError> {
        match self {
            Self::Crossbeam(receiver) => receiver.try_recv(),
            Self::Std(receiver) => receiver.try_recv().map_err(|error| match error {
                mpsc::TryRecvError::Empty => TryRecvError::Empty,
                mpsc::TryRecvError::Disconnected => TryRecvError::Disconnected,
            }),
        }
    }

    /// Waits for a record, but not for long after `closed` has a message.
    fn recv(&self, closed: &crossbeam_channel::Receiver<()>) -> Option<T> {
        match self {
            Self::Crossbeam(receiver) => {
                let mut either = Select::new();
                either.recv(receiver);
                either.recv(closed);
                either.ready();
                receiver.try_recv().ok()
            }
            Self::Std(receiver) => receiver.recv_timeout(LONGEST_WAIT).ok(),
        }
    }

    /// Takes what the channel holds now, and says whether its senders were gone. It takes all at once,
    /// since senders could refill the channel for as long as a slow job kept this thread waiting.
    fn into_rest(self) -> (Vec<T>, bool) {
        let (mut rest, started) = (Vec::new(), Instant::now());
        let held = match &self {
            Self::Crossbeam(receiver) => receiver.len(),
            Self::Std(_) => usize::MAX,
        };
        loop {
            match self.try_recv() {
                Ok(record) => rest.push(record),
                Err(error) => return (rest, error.is_disconnected()),
            }
            if rest.len() > held {
                return (rest, false);
            }
            if rest.len() % 1024 == 0 && held == usize::MAX && started.elapsed() > LONGEST_EMPTYING
            {
                fail("the channel is filled faster than it can be emptied; stop its senders first");
            }
        }
    }
}

pub(super) struct ChannelFeed<T> {
    pub receiver: Receiver<T>,
    pub is_end: fn(&T) -> bool,
    /// Whether a disconnection ends the partition. Otherwise it fails the job.
    pub may_disconnect: bool,
}

impl<T: Send + 'static> Feed for ChannelFeed<T> {
    type Record = T;

    fn run(self, input: &Input<T>, closed: &crossbeam_channel::Receiver<()>) {
        let Self { receiver, is_end, may_disconnect } = self;
        // Says whether to go on.
        let pass_on = |records: &mut Vec<T>| match records.iter().position(is_end) {
            Some(end) => {
                records.truncate(end);
                input.send_all(records);
                input.end();
                false
            }
            None => input.send_all(records),
        };
        let mut records = Vec::new();
        while closed.is_empty() {
            match receiver.try_recv() {
                Ok(record) => records.push(record),
                Err(TryRecvError::Empty) => records.extend(receiver.recv(closed)),
                Err(TryRecvError::Disconnected) if may_disconnect => return input.end(),
                Err(TryRecvError::Disconnected) => return,
            }
            // What follows the end is left to the channel's other receivers.
            while records.len() < AT_ONCE
                && !records.last().is_some_and(is_end)
                && let Ok(record) = receiver.try_recv()
            {
                records.push(record);
            }
            if !pass_on(&mut records) {
                return;
            }
        }
        // The job has failed, so what the channel holds is left to its other receivers.
        if input.is_closed() {
            return;
        }
        let (mut rest, is_disconnected) = receiver.into_rest();
        if pass_on(&mut rest) && is_disconnected && may_disconnect {
            input.end();
        }
    }

    fn always_returns(&self) -> bool {
        true
    }
}
