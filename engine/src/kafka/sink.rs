//! Writing to a topic.

use std::time::Duration;

use rdkafka::{
    error::{KafkaError, RDKafkaErrorCode},
    producer::{BaseRecord, Producer, ThreadedProducer},
};

use super::{Cause, Topic, client::Listener};
use crate::{Bookmark, Sink, SinkError, millis};

/// A message for a [`KafkaSink`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Outgoing {
    payload: Vec<u8>,
    key: Option<Vec<u8>>,
    timestamp: Option<i64>,
    partition: Option<i32>,
}

impl Outgoing {
    /// A message with this value.
    pub fn new(payload: impl Into<Vec<u8>>) -> Self {
        Self { payload: payload.into(), key: None, timestamp: None, partition: None }
    }

    /// Gives it a key, which chooses its partition as in Kafka's Java client.
    pub fn key(self, key: impl Into<Vec<u8>>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Gives it a timestamp, in milliseconds since the Unix epoch. By default, and for 0, it gets
    /// the time of writing.
    pub fn at(self, timestamp: i64) -> Self {
        Self { timestamp: Some(timestamp), ..self }
    }

    /// Chooses its partition.
    pub fn partition(self, partition: i32) -> Self {
        Self { partition: Some(partition), ..self }
    }
}

impl Topic {
    /// Connects, and gives a sink that writes each message at least once.
    pub fn sink(&self) -> Result<KafkaSink, super::KafkaError> {
        KafkaSink::new(self).map_err(|cause| self.error(cause))
    }
}

/// Writes each message at least once: no checkpoint is stored, and no job ends well, until the
/// brokers have acknowledged all that came before.
pub struct KafkaSink {
    topic: Topic,
    producer: ThreadedProducer<Listener>,
}

impl KafkaSink {
    pub(super) fn new(topic: &Topic) -> Result<Self, Cause> {
        let patience = topic.patience.as_millis().clamp(10, i32::MAX as u128).to_string();
        let defaults = [
            ("allow.auto.create.topics", "false"),
            ("enable.idempotence", "true"),
            ("message.timeout.ms", &patience),
            ("partitioner", "murmur2_random"),
        ];
        let config = topic.config(&defaults, &[("acks", "all"), ("request.required.acks", "all")]);
        let producer: ThreadedProducer<_> = config.create_with_context(Listener::default())?;
        topic.count(producer.client())?;
        Ok(Self { topic: topic.clone(), producer })
    }

    fn check(&self) -> Result<(), SinkError> {
        let listener = self.producer.context();
        let cause = match listener.undelivered.lock().clone() {
            None => return Ok(()),
            Some(error @ KafkaError::MessageProduction(RDKafkaErrorCode::MessageTimedOut)) => {
                listener.unreachable(self.topic.patience, error)
            }
            Some(error) => error.into(),
        };
        Err(self.topic.error(cause).into())
    }

    /// Waits a little for every acknowledgement, and asks for a retry if that was not enough.
    fn settle(&self) -> Result<(), SinkError> {
        let flushed = self.producer.flush(millis(100));
        self.check()?;
        flushed.map_err(|_| SinkError::Retry(Duration::ZERO))
    }
}

impl Sink<Outgoing> for KafkaSink {
    fn write(&mut self, batch: &mut Vec<Outgoing>) -> Result<(), SinkError> {
        self.check()?;
        let refused = batch.iter().enumerate().find_map(|(index, message)| {
            let record = BaseRecord {
                key: message.key.as_ref(),
                timestamp: message.timestamp,
                partition: message.partition,
                ..BaseRecord::to(&self.topic.name).payload(&message.payload)
            };
            self.producer.send(record).err().map(|(error, _)| (index, error))
        });
        batch.drain(..refused.as_ref().map_or(batch.len(), |refused| refused.0));
        match refused {
            None => Ok(()),
            Some((_, KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull))) => {
                Err(SinkError::Retry(millis(5)))
            }
            Some((_, error)) => Err(self.topic.error(error).into()),
        }
    }

    fn watermark(&mut self, _: i64) -> Result<(), SinkError> {
        self.check()
    }

    fn prepare(&mut self) -> Result<Option<Bookmark>, SinkError> {
        self.settle().map(|()| None)
    }

    fn close(&mut self) -> Result<(), SinkError> {
        self.settle()
    }
}
