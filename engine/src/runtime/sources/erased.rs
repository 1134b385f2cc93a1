//! A source, and the consumer of its records, with the type of those records hidden.
//!
//! A source thread calls these once for each chunk, so it need not be generic itself.

use std::{any::Any, sync::Arc, task::Waker, time::Instant};

use weirline_operators::{InputState, Place, Span};

use crate::{
    Bookmark, BoxError, Error, Source,
    gates::Gates,
    pool::Pool,
    runtime::{BoxConsumer, Chunk, Signal},
    source::{Batch, Flow},
};

/// All of a [`Batch`] but its records.
#[derive(Clone, Copy)]
pub(super) struct PollRequest<'a> {
    pub limit: usize,
    pub waker: &'a Waker,
    pub pool: &'a Pool,
    pub gates: &'a Arc<Gates>,
}

impl<'a> PollRequest<'a> {
    fn batch<T>(self, records: &'a mut Vec<T>) -> Batch<'a, T> {
        Batch { gates: Some(self.gates), ..Batch::new(records, self.limit, self.waker, self.pool) }
    }
}

/// A [`Source`], whose methods these are.
pub(super) trait AnySource: Send {
    /// `records` is a `Vec` of the source's records.
    fn poll(&mut self, records: &mut dyn Any, request: PollRequest) -> Result<Flow, BoxError>;
    /// Polls until it knows whether a record is ready, and drops that record.
    fn has_record(&mut self, request: PollRequest) -> Result<bool, BoxError>;
    fn is_paced(&self) -> bool;
    fn is_live(&self) -> bool;
    fn is_stored(&self) -> bool;
    fn may_gain_partitions(&self) -> bool;
    fn can_rewind(&self) -> bool;
    fn close(&mut self) -> bool;
    fn abort(&mut self, error: &Error);
    fn position(&mut self) -> Result<Option<Bookmark>, BoxError>;
    fn seek(&mut self, position: &Bookmark) -> Result<(), BoxError>;
    fn commit(&mut self, position: &Bookmark) -> Result<(), BoxError>;
}

pub(super) struct TypedSource<T>(pub Box<dyn Source<Record = T>>);

impl<T: Send + 'static> AnySource for TypedSource<T> {
    fn poll(&mut self, records: &mut dyn Any, request: PollRequest) -> Result<Flow, BoxError> {
        let records = records.downcast_mut().expect("a stream has one type of record");
        self.0.poll(&mut request.batch(records))
    }

    fn has_record(&mut self, request: PollRequest) -> Result<bool, BoxError> {
        let mut records = Vec::new();
        while self.0.poll(&mut request.batch(&mut records))? == Flow::More && records.is_empty() {}
        Ok(!records.is_empty())
    }

    fn is_paced(&self) -> bool {
        self.0.is_paced()
    }

    fn is_live(&self) -> bool {
        self.0.is_live()
    }

    fn is_stored(&self) -> bool {
        self.0.is_stored()
    }

    fn may_gain_partitions(&self) -> bool {
        self.0.may_gain_partitions()
    }

    fn can_rewind(&self) -> bool {
        self.0.can_rewind()
    }

    fn close(&mut self) -> bool {
        self.0.close()
    }

    fn abort(&mut self, error: &Error) {
        self.0.abort(error);
    }

    fn position(&mut self) -> Result<Option<Bookmark>, BoxError> {
        self.0.position()
    }

    fn seek(&mut self, position: &Bookmark) -> Result<(), BoxError> {
        self.0.seek(position)
    }

    fn commit(&mut self, position: &Bookmark) -> Result<(), BoxError> {
        self.0.commit(position)
    }
}

/// The fields of a [`Chunk`].
pub(super) struct AnyChunk<'a> {
    pub records: &'a mut dyn Any,
    pub times: &'a mut Vec<i64>,
    pub span: &'a mut Span,
    pub places: &'a mut Vec<Place>,
}

/// The thread's frontier rose, after so many of a chunk's records.
pub(super) struct Rise {
    pub after: usize,
    pub frontier: Place,
}

/// The chunk that a source thread fills, and the consumer that takes it.
pub(super) trait AnyDownstream: Send {
    fn chunk(&mut self) -> AnyChunk<'_>;
    /// How many records the chunk holds.
    fn len(&self) -> usize;
    /// How many fill it.
    fn capacity(&self) -> usize;
    /// Gives the consumer the chunk.
    fn push(&mut self);
    /// As `push`, in pieces, with a signal for each of `rises` between them.
    fn push_in_pieces(&mut self, rises: &[Rise]);
    fn signal(&mut self, signal: Signal);
    fn deadline(&self) -> Option<Instant>;
}

pub(super) struct Downstream<T> {
    chunk: Chunk<T>,
    piece: Chunk<T>,
    consumer: BoxConsumer<T>,
}

impl<T> Downstream<T> {
    pub fn new(consumer: BoxConsumer<T>) -> Self {
        Self { chunk: Chunk::default(), piece: Chunk::default(), consumer }
    }
}

impl<T: Send + 'static> AnyDownstream for Downstream<T> {
    fn chunk(&mut self) -> AnyChunk<'_> {
        let Chunk { records, times, span, places } = &mut self.chunk;
        AnyChunk { records, times, span, places }
    }

    fn len(&self) -> usize {
        self.chunk.records.len()
    }

    fn capacity(&self) -> usize {
        Chunk::<T>::FULL
    }

    fn push(&mut self) {
        self.consumer.push(&mut self.chunk);
    }

    fn push_in_pieces(&mut self, rises: &[Rise]) {
        let Self { chunk, piece, consumer } = self;
        let mut rises = rises.iter().peekable();
        for (index, record) in chunk.records.drain(..).enumerate() {
            piece.push(record, chunk.times[index], chunk.places.get(index).copied());
            if let Some(rise) = rises.next_if(|rise| rise.after == index + 1) {
                consumer.push(piece);
                consumer.signal(Signal::Progress(rise.frontier, InputState::Active));
            }
        }
        consumer.offer(piece);
        chunk.clear();
    }

    fn signal(&mut self, signal: Signal) {
        self.consumer.signal(signal);
    }

    fn deadline(&self) -> Option<Instant> {
        self.consumer.deadline()
    }
}
