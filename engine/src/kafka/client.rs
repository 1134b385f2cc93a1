//! What the consumer and the producer share: hearing of trouble, and asking about the topic.

use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::{
    ClientContext,
    client::Client,
    consumer::ConsumerContext,
    error::{KafkaError, RDKafkaErrorCode},
    producer::{DeliveryResult, ProducerContext},
};

use super::{Cause, Topic};
use crate::secs;

/// Keeps what librdkafka reports in the background.
#[derive(Default)]
pub(super) struct Listener {
    /// The last thing that went wrong with a connection.
    trouble: Mutex<Option<String>>,
    /// Why the first message that was not delivered was not.
    pub undelivered: Mutex<Option<KafkaError>>,
}

impl Listener {
    pub fn unreachable(&self, waited: Duration, otherwise: impl ToString) -> Cause {
        let reason = self.trouble.lock().clone().unwrap_or_else(|| otherwise.to_string());
        Cause::Unreachable { waited, reason }
    }
}

impl ClientContext for Listener {
    fn error(&self, error: KafkaError, reason: &str) {
        tracing::warn!(%error, reason, "trouble with Kafka");
        // That all brokers are down follows the reason why the last one is.
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::AllBrokersDown) {
            *self.trouble.lock() = Some(reason.into());
        }
    }
}

impl ConsumerContext for Listener {}

impl ProducerContext for Listener {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            self.undelivered.lock().get_or_insert_with(|| error.clone());
        }
    }
}

impl Topic {
    /// How long the brokers have to answer a question.
    pub(super) fn timeout(&self) -> Duration {
        self.patience.min(secs(10))
    }

    /// Asks how many partitions there are.
    pub(super) fn count(&self, client: &Client<Listener>) -> Result<usize, Cause> {
        let metadata = client
            .fetch_metadata(Some(&self.name), self.timeout())
            .map_err(|error| client.context().unreachable(self.timeout(), error))?;
        let topic = metadata.topics().first().ok_or(Cause::Missing)?;
        match topic.error().map(RDKafkaErrorCode::from) {
            None => Ok(topic.partitions().len()),
            Some(RDKafkaErrorCode::UnknownTopicOrPartition) => Err(Cause::Missing),
            Some(code) => Err(Cause::Client(code.to_string())),
        }
    }
}
