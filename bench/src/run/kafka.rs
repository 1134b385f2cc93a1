//! `weirline run kafka://HOST:PORT/TOPIC`: each message is a row of JSON.

use std::{fs, io};

use anyhow::{Context, Result};
use weirline::{
    files::{Input, JsonMessages},
    kafka::Topic,
};

use super::{Args, Partition, Run, messages::bad_usage};

/// `address` is what follows `kafka://`.
pub fn main(args: &Args, address: &str) -> Result<()> {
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

    // These are never read. They name the partitions, and say that none can be looked through first.
    let name = |number| format!("{name}/{number}");
    let mut inputs =
        Vec::from_iter((0..partitions.len()).map(|n| Input::reader(&name(n), io::empty())));
    let run = Run { is_live: args.follow.is_some(), ..Run::new(args, &inputs) };
    let mut sources = Vec::<Partition>::new();
    for (number, partition) in partitions.into_iter().enumerate() {
        let (name, mut json) = (name(number), JsonMessages::new(run.schema.decoder(number))?);
        sources.push(Box::new(partition.decode(move |message| {
            let row = |payload| json.decode(&name, message.offset() as u64, payload);
            Ok(message.payload().map(row).transpose()?)
        })));
    }
    run.execute(sources, super::progress(args, &mut inputs))
}

/// Sets the properties of `--kafka-config`. An error never shows a line, which may hold a secret.
fn configure(mut topic: Topic, args: &Args) -> Result<Topic> {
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
