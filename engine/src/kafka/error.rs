//! What can go wrong with a topic.

use std::time::Duration;

use crate::BoxError;

/// Why a topic could not be read or written. It never holds the value of a client property.
#[derive(Debug, thiserror::Error)]
#[error("topic {topic:?}: {cause}")]
#[non_exhaustive]
pub struct KafkaError {
    /// The topic's name.
    pub topic: String,
    /// What went wrong.
    pub cause: Cause,
}

/// The kinds of [`KafkaError`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// librdkafka refuses the property of this name.
    #[error("the client property {0:?} is unknown, or cannot have the value given")]
    Property(String),
    /// The brokers did not answer in time.
    #[error("no answer from the brokers in {waited:?}: {reason}")]
    Unreachable {
        /// How long they were given.
        waited: Duration,
        /// The last thing that went wrong.
        reason: String,
    },
    /// The brokers know no such topic.
    #[error("there is no such topic")]
    Missing,
    /// The next message to read is gone.
    #[error(
        "partition {partition} has no offset {offset}: retention has deleted messages that were \
         not yet read, or the topic was replaced"
    )]
    Lost {
        /// The partition.
        partition: i32,
        /// The offset.
        offset: i64,
    },
    /// The checkpoint was taken while reading the topic of this name.
    #[error("the checkpoint is of the topic {0:?}")]
    OtherTopic(String),
    /// A partition that has ended stays so, which would leave an unbounded read waiting for ever.
    #[error(
        "the checkpoint is of a bounded read that reached its end, and cannot go on from there"
    )]
    Finished,
    /// More partitions were added than there is [room](super::Topic::spare_partitions) for.
    #[error(
        "it has grown to {0} partitions, more than the job has room for; restart the job to read \
         them all"
    )]
    Outgrown(usize),
    /// The decoder refused a message.
    #[error("partition {partition}, offset {offset}: {cause}")]
    Message {
        /// The message's partition.
        partition: i32,
        /// Its offset.
        offset: i64,
        /// The decoder's error.
        cause: BoxError,
    },
    /// Anything else, in librdkafka's words.
    #[error("{0}")]
    Client(String),
}

impl From<rdkafka::error::KafkaError> for Cause {
    fn from(error: rdkafka::error::KafkaError) -> Self {
        match error {
            // Both the description and the error's own text repeat the value, which may be secret.
            rdkafka::error::KafkaError::ClientConfig(_, _, name, _) => Self::Property(name),
            error => Self::Client(error.to_string()),
        }
    }
}
