//! `weirline run kafka://HOST:PORT/TOPIC`: each message is a row of JSON.

use std::{fs, io};

use anyhow::{Context, Result};
use weirline::{
    files::{Input, JsonMessages},
    kafka::Topic,
};
use weirline_query::Decoder;

use super::{
    execute::{execute, progress},
    follow::Gaps,
    messages::bad_usage,
    options::RunArgs,
};

/// `address` is what follows `kafka://`.
pub fn main(args: &RunArgs, address: &str) -> Result<()> {
    if address.contains('@') {
        bad_usage("a kafka:// address takes no user or password; put them in --kafka-config FILE");
    }
    let parts = address.split_once('/');
    let Some((brokers, name)) = parts.filter(|(at, name)| !at.is_empty() && !name.is_empty())
    else {
        bad_usage("expected kafka://HOST:PORT/TOPIC");
    };
    if args.input.files.len() > 1 {
        bad_usage("a Kafka topic must be the only input");
    }
    if args.partition_by.is_some() {
        bad_usage(
            "--partition-by is for files: each of a topic's partitions has its own watermark",
        );
    }
    args.check_outputs()?;
    let topic = configure(Topic::new(brokers, name), args)?;
    let partitions = if args.follow.is_some() { topic } else { topic.bounded() }.partitions()?;

    let names = Vec::from_iter((0..partitions.len()).map(|number| format!("{name}/{number}")));
    let mut named = partitions.into_iter().zip(names.clone());
    let source = |decoder: Decoder| {
        let (partition, name) = named.next().expect("each name is that of a partition");
        let mut json = JsonMessages::new(decoder)?;
        Ok(partition.decode(move |message| {
            let row = |payload| json.decode(&name, message.offset() as u64, payload);
            Ok(message.payload().map(row).transpose()?)
        }))
    };
    // A topic has no length for a bar to go by, and neither has a reader.
    let progress = progress(args, &mut [Input::reader(name, io::empty())]);
    let is_live = args.follow.is_some();
    execute(args, is_live, progress, Gaps::default(), |query, outputs| {
        query.spawn_on(&names, source, outputs)
    })
}

/// Sets the properties of `--kafka-config`. An error never shows a line, which may hold a secret.
fn configure(mut topic: Topic, args: &RunArgs) -> Result<Topic> {
    let Some(path) = &args.kafka_config else { return Ok(topic) };
    let text = fs::read_to_string(path).with_context(|| path.display().to_string())?;
    for (line, number) in text.lines().map(str::trim).zip(1..) {
        if !line.is_empty() && !line.starts_with('#') {
            let is_name = |name: &str| !name.trim().contains([' ', '\t', ':']);
            let (name, value) = (line.split_once('=').filter(|(name, _)| is_name(name)))
                .with_context(|| {
                    format!("{}, line {number}: expected NAME=VALUE", path.display())
                })?;
            topic = topic.set(name.trim(), value.trim());
        }
    }
    Ok(topic)
}
