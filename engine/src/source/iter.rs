//! Iterators as partitions.

use std::{any::Any, sync::mpsc};

use super::{
    Batch, Flow, Input, Receiver, Source,
    channel::ChannelFeed,
    feeder::{Feed, Feeder},
};
use crate::{Bookmark, BoxError, Error};

/// Reads an iterator that never waits for input, in place on the source thread.
/// This is the fastest source.
///
/// A restored job skips as many records as its checkpoint covers, so it must be given the same ones.
pub fn collection<I: IntoIterator>(records: I) -> Collection<I::IntoIter> {
    Collection { records: records.into_iter(), read: 0 }
}

/// See [`collection`].
pub struct Collection<I> {
    records: I,
    read: usize,
}

impl<I: Iterator<Item: Send + 'static> + Send + 'static> Source for Collection<I> {
    type Record = I::Item;

    fn poll(&mut self, batch: &mut Batch<'_, I::Item>) -> Result<Flow, BoxError> {
        let room = batch.room();
        let more = batch.fill(&mut self.records);
        self.read += room - batch.room();
        Ok(if more { Flow::More } else { Flow::End })
    }

    fn is_paced(&self) -> bool {
        true
    }

    fn position(&mut self) -> Result<Option<Bookmark>, BoxError> {
        Bookmark::of(&self.read).map(Some)
    }

    fn seek(&mut self, position: &Bookmark) -> Result<(), BoxError> {
        self.read = position.read()?;
        match self.read.checked_sub(1) {
            Some(last) if self.records.nth(last).is_none() => {
                Err(format!("it has fewer than the {} records already read", self.read).into())
            }
            _ => Ok(()),
        }
    }
}

/// Reads any iterator, on a thread of its own in case it blocks. It cannot seek.
///
/// If its `size_hint` promises records, it is paused while far ahead of other partitions.
/// Otherwise it is paused only under `max_drift`.
///
/// A stop or drain reads what the iterator has yielded, and asks it for no more. Given the receiver
/// of a [`channel`](super::channel) itself, it also reads all that the channel holds. For any other
/// queue whose records must not be left behind, pass them to an [`Input`].
pub fn iter<I>(records: I) -> Iter<I::IntoIter>
where
    I: IntoIterator<IntoIter: Send, Item: Send> + 'static,
{
    let feed = match take_receiver(records) {
        Ok(receiver) => {
            IterFeed::Channel(ChannelFeed { receiver, is_end: |_| false, may_disconnect: true })
        }
        Err(records) => IterFeed::Iterator(records.into_iter()),
    };
    Iter {
        is_paced: matches!(&feed, IterFeed::Iterator(records) if records.size_hint().0 > 0),
        is_stored: matches!(feed, IterFeed::Iterator(_)),
        feeder: Feeder::new(feed),
    }
}

/// The receiver that `records` is, if it is one. As an iterator it could not tell what it holds
/// without blocking.
fn take_receiver<I: IntoIterator + 'static>(records: I) -> Result<Receiver<I::Item>, I> {
    let records: Box<dyn Any> = Box::new(records);
    let std = records.downcast::<mpsc::Receiver<I::Item>>().map(|it| Receiver::Std(*it));
    std.or_else(|records| records.downcast().map(|it| Receiver::Crossbeam(*it)))
        .map_err(|records| *records.downcast().expect("it is what was put in"))
}

enum IterFeed<I: Iterator> {
    Iterator(I),
    Channel(ChannelFeed<I::Item>),
}

impl<I: Iterator<Item: Send + 'static> + Send + 'static> Feed for IterFeed<I> {
    type Record = I::Item;

    fn run(self, input: &Input<I::Item>, closed: &crossbeam_channel::Receiver<()>) {
        match self {
            Self::Channel(channel) => channel.run(input, closed),
            Self::Iterator(mut records) => {
                while closed.is_empty() {
                    let Some(record) = records.next() else { return input.end() };
                    if input.send(record).is_err() {
                        return;
                    }
                }
            }
        }
    }

    fn always_returns(&self) -> bool {
        matches!(self, Self::Channel(_))
    }
}

/// See [`iter`].
pub struct Iter<I: Iterator<Item: Send + 'static> + Send + 'static> {
    is_paced: bool,
    is_stored: bool,
    feeder: Feeder<IterFeed<I>>,
}

impl<I: Iterator<Item: Send + 'static> + Send + 'static> Source for Iter<I> {
    type Record = I::Item;

    fn poll(&mut self, batch: &mut Batch<'_, I::Item>) -> Result<Flow, BoxError> {
        self.feeder.poll(batch)
    }

    fn is_paced(&self) -> bool {
        self.is_paced
    }

    fn is_stored(&self) -> bool {
        self.is_stored
    }

    fn has_thread(&self) -> bool {
        true
    }

    fn close(&mut self) -> bool {
        self.feeder.close();
        true
    }

    fn abort(&mut self, _: &Error) {
        self.feeder.abort();
    }
}
