//! The one consumer behind a topic's partitions, and the thread that keeps asking where they end.
//!
//! An empty queue looks the same whether nobody writes or the broker is gone. Only a recent answer
//! from the brokers tells the two apart.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rdkafka::{
    Offset, TopicPartitionList,
    consumer::{BaseConsumer, Consumer},
};

use super::{Cause, Topic, client::Listener};
use crate::{millis, secs, source::SideThread};

/// The time between two requests for the end offsets.
const INTERVAL: Duration = secs(1);
/// For how long an answer is believed.
const FRESH: Duration = secs(3);

const DEFAULTS: &[(&str, &str)] = &[
    // librdkafka assigns nothing without a group's name, though no group is joined.
    ("group.id", "weirline"),
    // This bounds each partition's queue. A full one is not fetched for, which is how it pauses.
    ("queued.max.messages.kbytes", "4096"),
    ("fetch.queue.backoff.ms", "10"),
    ("fetch.wait.max.ms", "100"),
];
const FIXED: &[(&str, &str)] = &[
    ("auto.offset.reset", "error"),
    ("enable.auto.commit", "false"),
    ("enable.partition.eof", "false"),
];

pub(super) struct Connection {
    pub topic: Topic,
    pub consumer: Arc<BaseConsumer<Listener>>,
    /// Whether the job goes on from a checkpoint.
    pub is_restored: AtomicBool,
    is_over: AtomicBool,
    answer: Mutex<Answer>,
}

/// The last that was heard from the brokers.
struct Answer {
    at: Instant,
    ends: Vec<i64>,
    /// The last error since that answer.
    trouble: Option<String>,
}

/// What the brokers last said of one partition.
pub(super) struct EndOffset {
    /// How many partitions the topic has.
    pub partitions: usize,
    /// The offset after its last message, if the answer is recent enough to be trusted.
    pub end: Option<i64>,
}

impl Connection {
    pub fn connect(topic: &Topic) -> Result<Self, Cause> {
        let consumer = topic.config(DEFAULTS, FIXED).create_with_context(Listener::default())?;
        let connection = Self {
            topic: topic.clone(),
            consumer: Arc::new(consumer),
            is_restored: false.into(),
            is_over: false.into(),
            answer: Mutex::new(Answer { at: Instant::now(), ends: Vec::new(), trouble: None }),
        };
        connection.ask().map_err(|cause| match cause {
            Cause::Unreachable { waited, reason } => {
                connection.listen(millis(100));
                connection.consumer.context().unreachable(waited, reason)
            }
            cause => cause,
        })?;
        Ok(connection)
    }

    /// Where each partition ended at the last answer.
    pub fn ends(&self) -> Vec<i64> {
        self.answer.lock().ends.clone()
    }

    /// Asks where each of the first `count` partitions begins or ends.
    pub fn offsets(&self, count: usize, edge: Offset) -> Result<Vec<i64>, Cause> {
        let mut list = TopicPartitionList::with_capacity(count);
        for partition in 0..count as i32 {
            list.add_partition_offset(&self.topic.name, partition, edge)?;
        }
        let list = self.consumer.offsets_for_times(list, self.topic.timeout())?;
        let mut offsets = vec![0; count];
        for each in list.elements() {
            each.error()?;
            let Offset::Offset(offset) = each.offset() else {
                return Err(Cause::Client(format!("partition {} is offline", each.partition())));
            };
            offsets[each.partition() as usize] = offset;
        }
        Ok(offsets)
    }

    /// Fails once an outage has outlasted the topic's patience.
    pub fn end_offset(&self, partition: i32) -> Result<EndOffset, Cause> {
        let Answer { at, ends, trouble } = &*self.answer.lock();
        if let Some(trouble) = trouble
            && at.elapsed() > self.topic.patience
        {
            return Err(self.consumer.context().unreachable(self.topic.patience, trouble));
        }
        let is_true = trouble.is_none() && at.elapsed() < FRESH;
        let end = ends.get(partition as usize).copied().filter(|_| is_true);
        Ok(EndOffset { partitions: ends.len(), end })
    }

    fn ask(&self) -> Result<(), Cause> {
        let ends = self.offsets(self.topic.count(self.consumer.client())?, Offset::End)?;
        *self.answer.lock() = Answer { at: Instant::now(), ends, trouble: None };
        Ok(())
    }

    /// Serves the consumer's own queue, which is where a broken connection is reported.
    fn listen(&self, duration: Duration) {
        let start = Instant::now();
        while start.elapsed() < duration && !self.is_over.load(Relaxed) {
            if let Some(Err(error)) = self.consumer.poll(millis(50)) {
                self.answer.lock().trouble = Some(error.to_string());
            }
        }
    }

    fn keep_asking(&self) {
        loop {
            self.listen(INTERVAL);
            if self.is_over.load(Relaxed) {
                return;
            }
            if let Err(cause) = self.ask() {
                self.answer.lock().trouble = Some(cause.to_string());
            }
        }
    }
}

/// A [`Connection`] with its thread, which ends when this is dropped.
pub(super) struct EndOffsetPoller {
    pub connection: Arc<Connection>,
    _thread: SideThread,
}

impl EndOffsetPoller {
    pub fn start(connection: Connection) -> Result<Self, Cause> {
        let connection = Arc::new(connection);
        let shared = Arc::clone(&connection);
        let _thread = SideThread::spawn("weirline-kafka", move || shared.keep_asking())
            .map_err(|error| Cause::Client(format!("cannot start a thread: {error}")))?;
        Ok(Self { connection, _thread })
    }
}

impl Drop for EndOffsetPoller {
    fn drop(&mut self) {
        self.connection.is_over.store(true, Relaxed);
    }
}
