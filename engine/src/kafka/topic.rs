//! Where a topic is, and how it is to be read.

use std::{collections::BTreeMap, fmt, time::Duration};

use rdkafka::ClientConfig;

use super::{Cause, KafkaError};
use crate::minutes;

/// A topic to [`read`](Self::read), or to write to as a [`sink`](Self::sink).
#[derive(Clone)]
#[must_use]
pub struct Topic {
    pub(super) name: String,
    properties: BTreeMap<String, String>,
    pub(super) is_bounded: bool,
    pub(super) skips_backlog: bool,
    pub(super) spare: u16,
    pub(super) patience: Duration,
}

impl Topic {
    /// The topic `name` at `brokers`, which are `HOST:PORT` with commas between.
    pub fn new(brokers: &str, name: &str) -> Self {
        Self {
            name: name.into(),
            properties: [("bootstrap.servers".into(), brokers.into())].into(),
            is_bounded: false,
            skips_backlog: false,
            spare: 32,
            patience: minutes(5),
        }
    }

    /// Sets one of librdkafka's client properties. The few that would let records be lost keep
    /// their safe values: `auto.offset.reset`, `enable.auto.commit`, `enable.partition.eof`
    /// and `acks`.
    pub fn set(mut self, property: impl Into<String>, value: impl Into<String>) -> Self {
        self.properties.insert(property.into(), value.into());
        self
    }

    /// Ends each partition at the offset that it had reached when the job first started.
    pub fn bounded(self) -> Self {
        Self { is_bounded: true, ..self }
    }

    /// With no checkpoint to go on from, reads only what is written from now on. By default all
    /// that the topic holds is read.
    pub fn skip_backlog(self) -> Self {
        Self { skips_backlog: true, ..self }
    }

    /// How many partitions may be added while the job runs, by default 32. One more fails the job,
    /// and a restart reads them all.
    pub fn spare_partitions(self, count: u16) -> Self {
        Self { spare: count, ..self }
    }

    /// How long an outage may last before it fails the job, by default 5 minutes. To start, the
    /// brokers have this long or 10 seconds, whichever is less.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// The user's properties, over `defaults` and under `fixed`.
    pub(super) fn config(&self, defaults: &[(&str, &str)], fixed: &[(&str, &str)]) -> ClientConfig {
        // librdkafka takes a topic's property with or without the prefix, in no set order.
        let is_free = |name: &str| {
            fixed.iter().all(|(fixed, _)| *fixed != name.strip_prefix("topic.").unwrap_or(name))
        };
        let own = self.properties.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let free = defaults.iter().copied().chain(own).filter(|(name, _)| is_free(name));
        free.chain(fixed.iter().copied()).map(|(name, value)| (name.into(), value.into())).collect()
    }

    pub(super) fn error(&self, cause: impl Into<Cause>) -> KafkaError {
        KafkaError { topic: self.name.clone(), cause: cause.into() }
    }
}

/// Shows the names of the properties, and not their values.
impl fmt::Debug for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Topic")
            .field("name", &self.name)
            .field("properties", &self.properties.keys())
            .finish_non_exhaustive()
    }
}
