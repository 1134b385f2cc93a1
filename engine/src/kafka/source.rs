//! A topic's partitions as sources.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    task::Waker,
    time::{Duration, Instant},
};

use rdkafka::{
    Message as _, Offset, TopicPartitionList,
    consumer::{Consumer, base_consumer::PartitionQueue},
    error::{KafkaError, RDKafkaErrorCode},
    message::{BorrowedMessage, Headers},
};
use serde::{Deserialize, Serialize};

use super::{
    Cause, Topic,
    client::Listener,
    end_offsets::{Connection, EndOffsetPoller},
};
use crate::{
    Bookmark, BoxError, Source, millis,
    source::{Batch, Flow},
};

/// How often a partition without messages looks at what the brokers last said.
const RECHECK_EVERY: Duration = millis(250);

/// One message of a topic, as its decoder sees it.
#[derive(Clone, Copy)]
pub struct Message<'a>(&'a BorrowedMessage<'a>);

impl<'a> Message<'a> {
    /// Its value. A tombstone has none.
    pub fn payload(self) -> Option<&'a [u8]> {
        self.0.payload()
    }

    /// Its key.
    pub fn key(self) -> Option<&'a [u8]> {
        self.0.key()
    }

    /// The value of its last header of this name.
    pub fn header(self, name: &str) -> Option<&'a [u8]> {
        self.0.headers()?.iter().filter(|header| header.key == name).last()?.value
    }

    /// The time that its producer or the broker gave it, in milliseconds since the Unix epoch.
    pub fn timestamp(self) -> Option<i64> {
        self.0.timestamp().to_millis()
    }

    /// Its partition.
    pub fn partition(self) -> i32 {
        self.0.partition()
    }

    /// Its offset.
    pub fn offset(self) -> i64 {
        self.0.offset()
    }
}

impl Topic {
    /// Connects, and gives a source for each partition and each spare, for [`Job::read`].
    /// `decode` makes a record of a message, or gives `None` to pass over it.
    ///
    /// [`Job::read`]: crate::Job::read
    pub fn read<T, D>(&self, decode: D) -> Result<Vec<KafkaSource<D>>, super::KafkaError>
    where
        D: FnMut(Message<'_>) -> Result<Option<T>, BoxError> + Clone,
    {
        Ok(self.partitions()?.into_iter().map(|each| each.decode(decode.clone())).collect())
    }

    /// As [`read`](Self::read), for a decoder that differs from one partition to the next.
    pub fn partitions(&self) -> Result<Vec<Partition>, super::KafkaError> {
        Partition::all(self, usize::MAX).map_err(|cause| self.error(cause))
    }
}

/// What a checkpoint keeps of a partition.
#[derive(Serialize, Deserialize)]
struct SavedOffsets {
    topic: String,
    next: i64,
    end: Option<i64>,
}

/// One partition of a topic, or the room for one that may be added.
pub struct Partition {
    /// `None` until the partition is first polled and exists. Dropped before the consumer.
    queue: Option<PartitionQueue<Listener>>,
    poller: Arc<EndOffsetPoller>,
    number: i32,
    /// How many partitions of the topic the job has room for, with the spare ones.
    room: usize,
    /// The offsets at which it began and ended when the topic was opened.
    held: (i64, i64),
    /// The offset to read next, once that is settled.
    next: Option<i64>,
    /// The offset to stop at.
    end: Option<i64>,
    last_moved: Instant,
}

impl Partition {
    /// Takes all but the first `known` partitions for ones that do not exist yet.
    pub(super) fn all(topic: &Topic, known: usize) -> Result<Vec<Self>, Cause> {
        let connection = Connection::connect(topic)?;
        let mut ends = connection.ends();
        ends.truncate(known);
        let beginnings = connection.offsets(ends.len(), Offset::Beginning)?;
        let room = ends.len() + if topic.is_bounded { 0 } else { topic.spare.into() };
        let poller = Arc::new(EndOffsetPoller::start(connection)?);
        let held = beginnings.into_iter().zip(ends).chain(std::iter::repeat((0, 0)));
        let partition = |(number, held): (i32, (i64, i64))| Self {
            queue: None,
            poller: Arc::clone(&poller),
            number,
            room,
            held,
            next: None,
            end: topic.is_bounded.then_some(held.1),
            last_moved: Instant::now(),
        };
        Ok((0..room as i32).zip(held).map(partition).collect())
    }

    /// Makes it a source. `decode` makes a record of a message, or gives `None` to pass over it.
    pub fn decode<T, D>(self, decode: D) -> KafkaSource<D>
    where
        D: FnMut(Message<'_>) -> Result<Option<T>, BoxError>,
    {
        KafkaSource { partition: self, decode }
    }

    fn topic(&self) -> &Topic {
        &self.poller.connection.topic
    }

    fn next(&mut self) -> i64 {
        // After a restore, a partition that had no `seek` is newer than the checkpoint, so all of it
        // is unread.
        let first = match self.poller.connection.is_restored.load(Relaxed) {
            true => 0,
            false if self.topic().skips_backlog => self.held.1,
            false => self.held.0,
        };
        *self.next.get_or_insert(first)
    }

    fn lost(&self, offset: i64) -> Cause {
        Cause::Lost { partition: self.number, offset }
    }

    /// Starts fetching into a queue of its own.
    fn assign(&mut self, waker: Waker) -> Result<(), Cause> {
        let next = self.next();
        let Connection { consumer, topic, .. } = &*self.poller.connection;
        // Split off first, so that no message can reach the consumer's own queue.
        let mut queue =
            consumer.split_partition_queue(&topic.name, self.number).ok_or(Cause::Missing)?;
        queue.set_nonempty_callback(move || waker.wake_by_ref());
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(&topic.name, self.number, Offset::Offset(next))?;
        consumer.incremental_assign(&list)?;
        self.queue = Some(queue);
        Ok(())
    }

    /// Moves past the offsets that yield no message: those of transactions' markers, and of
    /// aborted transactions.
    fn pass_markers(&mut self) -> Result<(), Cause> {
        let positions = self.poller.connection.consumer.position()?;
        let own = positions.find_partition(&self.topic().name, self.number);
        if let Some(Offset::Offset(offset)) = own.map(|own| own.offset()) {
            self.next = self.next.max(Some(offset));
        }
        self.last_moved = Instant::now();
        Ok(())
    }

    /// Says why there is no message.
    fn wait(&mut self) -> Result<Flow, Cause> {
        let latest = self.poller.connection.end_offset(self.number)?;
        if self.end.is_none() && latest.partitions > self.room {
            return Err(Cause::Outgrown(latest.partitions));
        }
        let next = self.next();
        if self.end.or(latest.end).is_some_and(|end| next < end)
            && self.last_moved.elapsed() >= RECHECK_EVERY
        {
            self.pass_markers()?;
        }
        let next = self.next();
        Ok(match (self.end, latest.end) {
            (Some(end), _) if next >= end => Flow::End,
            (None, Some(end)) if next >= end => Flow::Quiet(Some(RECHECK_EVERY)),
            _ => Flow::Stalled(Some(RECHECK_EVERY)),
        })
    }
}

/// A [`Partition`] with its decoder.
pub struct KafkaSource<D> {
    partition: Partition,
    decode: D,
}

impl<T, D: FnMut(Message<'_>) -> Result<Option<T>, BoxError>> KafkaSource<D> {
    fn fill(&mut self, batch: &mut Batch<'_, T>) -> Result<Flow, Cause> {
        let Self { partition, decode } = self;
        let mut next = partition.next();
        if partition.queue.is_none() {
            if partition.poller.connection.end_offset(partition.number)?.partitions
                <= partition.number as usize
            {
                return Ok(Flow::Idle(Some(RECHECK_EVERY)));
            }
            partition.assign(batch.waker().clone())?;
        }
        let (queue, end) = (partition.queue.as_ref(), partition.end.unwrap_or(i64::MAX));
        let (room, mut taken) = (batch.room(), 0);
        while taken < room
            && next < end
            && let Some(polled) = queue.and_then(|queue| queue.poll(Duration::ZERO))
        {
            let message = polled.map_err(|error| match error {
                KafkaError::MessageConsumption(RDKafkaErrorCode::AutoOffsetReset) => {
                    partition.lost(next)
                }
                error => error.into(),
            })?;
            let offset = message.offset();
            if offset < end {
                let refused = |cause| Cause::Message { partition: partition.number, offset, cause };
                batch.extend(decode(Message(&message)).map_err(refused)?);
            }
            (next, taken) = (end.min(offset + 1), taken + 1);
        }
        if taken > 0 {
            (partition.next, partition.last_moved) = (Some(next), Instant::now());
        }
        match () {
            () if next >= end => Ok(Flow::End),
            () if taken == room => Ok(Flow::More),
            () => partition.wait(),
        }
    }
}

impl<T: Send + 'static, D> Source for KafkaSource<D>
where
    D: FnMut(Message<'_>) -> Result<Option<T>, BoxError> + Send + 'static,
{
    type Record = T;

    fn poll(&mut self, batch: &mut Batch<'_, T>) -> Result<Flow, BoxError> {
        self.fill(batch).map_err(|cause| self.partition.topic().error(cause).into())
    }

    fn is_paced(&self) -> bool {
        true
    }

    fn is_live(&self) -> bool {
        self.partition.end.is_none()
    }

    fn may_gain_partitions(&self) -> bool {
        true
    }

    fn position(&mut self) -> Result<Option<Bookmark>, BoxError> {
        let partition = &mut self.partition;
        let (next, end) = (partition.next(), partition.end);
        Bookmark::of(&SavedOffsets { topic: partition.topic().name.clone(), next, end }).map(Some)
    }

    fn seek(&mut self, position: &Bookmark) -> Result<(), BoxError> {
        let (partition, SavedOffsets { topic, next, end }) =
            (&mut self.partition, position.read()?);
        if topic != partition.topic().name {
            return Err(partition.topic().error(Cause::OtherTopic(topic)).into());
        }
        let is_finished = end.is_some_and(|end| next >= end);
        if is_finished && partition.end.is_none() {
            return Err(partition.topic().error(Cause::Finished).into());
        }
        if !is_finished && !(partition.held.0..=partition.held.1).contains(&next) {
            return Err(partition.topic().error(partition.lost(next)).into());
        }
        partition.poller.connection.is_restored.store(true, Relaxed);
        (partition.next, partition.end) = (Some(next), partition.end.map(|now| end.unwrap_or(now)));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use rdkafka::mocking::MockCluster;

    use super::*;
    use crate::{Error, Job, Sink, Watermarks, kafka::Outgoing};

    /// The mock cannot add partitions, so the source is told of only the first of three.
    fn read_a_grown_topic(spare: u16) -> (Vec<(i32, i64)>, Result<(), Error>) {
        let cluster = MockCluster::new(1).unwrap();
        cluster.create_topic("grown", 3, 1).unwrap();
        let topic = Topic::new(&cluster.bootstrap_servers(), "grown").spare_partitions(spare);
        let mut sink = topic.sink().unwrap();
        sink.write(&mut Vec::from_iter((0..6).map(|n| Outgoing::new("").partition(n % 3))))
            .unwrap();
        while sink.close().is_err() {}

        let place = |message: Message<'_>| Ok(Some((message.partition(), message.offset())));
        let sources = Partition::all(&topic, 1).unwrap().into_iter().map(|it| it.decode(place));
        let job = Job::new();
        let places = job.read(sources, Watermarks::at_end(|_| 0)).results();
        let running = job.spawn().unwrap();
        let mut places = Vec::from_iter(places.take(6));
        places.sort();
        running.stop();
        (places, running.join().map(drop))
    }

    #[test]
    fn spares_read_added_partitions_from_their_beginning() {
        let (places, result) = read_a_grown_topic(3);
        result.unwrap();
        assert_eq!(places, [(0, 0), (0, 1), (1, 0), (1, 1), (2, 0), (2, 1)]);
    }

    #[test]
    fn a_partition_without_a_spare_fails_the_job() {
        let error = read_a_grown_topic(1).1.unwrap_err().to_string();
        assert!(error.contains("grown to 3 partitions"), "{error}");
    }
}
