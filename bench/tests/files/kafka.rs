//! `weirline run kafka://…`, against librdkafka's mock cluster on loopback.

use rdkafka::{mocking::MockCluster, producer::DefaultProducerContext};
use weirline::{
    Job, Watermarks,
    kafka::{Outgoing, Topic},
    source,
};

use crate::scratch::{Scratch, eventually};

const QUERY: &str = "--time at --key shop.name --window tumbling:1s --agg count,sum:cents \
                     --max-delay 100ms --epoch-ms";

struct Broker(MockCluster<'static, DefaultProducerContext>);

impl Broker {
    fn new(partitions: i32) -> Self {
        let cluster = MockCluster::new(1).unwrap();
        cluster.create_topic("orders", partitions, 1).unwrap();
        Self(cluster)
    }

    fn run(&self, flags: &str) -> String {
        format!("run kafka://{}/orders {QUERY} {flags}", self.0.bootstrap_servers())
    }

    fn write(&self, partition: usize, rows: &[String]) {
        let message = |row: &String| Outgoing::new(row.as_str()).partition(partition as i32);
        let job = Job::new();
        job.read(
            [source::collection(Vec::from_iter(rows.iter().map(message)))],
            Watermarks::at_end(|_| 0),
        )
        .sink(Topic::new(&self.0.bootstrap_servers(), "orders").sink().unwrap());
        job.run().unwrap();
    }
}

/// So many orders in 20 seconds, of which some are late.
fn orders(count: i64) -> Vec<String> {
    let order = |n: i64| {
        let at = 1_700_000_000_000 + n * 20_000 / count - if n % 37 == 36 { 1500 } else { n % 50 };
        format!(r#"{{"at":{at},"shop":{{"name":"s{}"}},"cents":{n}}}"#, n % 3)
    };
    (0..count).map(order).collect()
}

#[test]
fn a_skewed_topic_gives_what_its_files_give_even_across_a_kill() {
    let (broker, scratch) = (Broker::new(4), Scratch::new());
    let partitions = [6000, 900, 80, 10].map(orders);
    for (number, rows) in partitions.iter().enumerate() {
        scratch.write(&format!("{number}.jsonl"), rows.join("\n"));
        broker.write(number, &rows[..rows.len() / 2]);
    }
    let expected = scratch.ok(&format!("run 0.jsonl 1.jsonl 2.jsonl 3.jsonl {QUERY}"));

    let follow = broker.run("--follow --checkpoint state --checkpoint-every 10ms --output out.csv");
    let mut killed = scratch.spawn(&follow);
    let newest = || {
        let names = scratch.path("state").read_dir().unwrap().map(|file| file.unwrap().file_name());
        names
            .filter_map(|name| name.to_str()?.strip_suffix(".checkpoint")?.parse::<u64>().ok())
            .max()
    };
    assert!(eventually(|| scratch.read("out.csv").lines().count() > 9));
    let before = newest().unwrap_or(0);
    assert!(eventually(|| newest() > Some(before + 1)));
    killed.signal("KILL");
    drop(killed);

    for (number, rows) in partitions.iter().enumerate() {
        broker.write(number, &rows[rows.len() / 2..]);
    }
    assert_eq!(scratch.ok(&broker.run("")), expected);
    // A followed topic never ends, so an order far ahead closes the windows.
    (0..4).for_each(|n| broker.write(n, &[r#"{"at":1700001000000}"#.into()]));
    let mut restarted = scratch.spawn(&follow);
    scratch.wait_for("out.csv", &expected);
    restarted.signal("TERM");
    assert!(restarted.ends(0).1.contains("going on from checkpoint"));
    assert_eq!(scratch.read("out.csv"), expected);
}

#[test]
fn a_bad_message_stops_the_run_or_is_set_aside() {
    let (broker, scratch) = (Broker::new(2), Scratch::new());
    broker.write(1, &[orders(1), vec!["[]".into()]].concat());
    scratch.fails(&broker.run(""), 1, &["orders/1, line 1: not a JSON object", "--rejects"]);
    assert_eq!(scratch.ok(&broker.run("--rejects bad")).lines().count(), 2);
    assert_eq!(scratch.json("bad").len(), 1);
}

#[test]
fn mistakes_are_named_and_secrets_are_not() {
    let (broker, scratch) = (Broker::new(1), Scratch::new());
    scratch.fails(&broker.run("").replace("/orders", "/absent"), 1, &["no such topic"]);
    scratch.fails(&broker.run("").replace("/orders", ""), 2, &["kafka://HOST:PORT/TOPIC"]);
    scratch.write("misspelt", "# A comment.\nsasl.pasword = hunter2\n");
    scratch.write("malformed", "\nsasl.password hunter2=\n");
    for (line, words) in [
        (broker.run("--kafka-config misspelt"), "\"sasl.pasword\" is unknown"),
        (broker.run("--kafka-config malformed"), "line 2: expected NAME=VALUE"),
        (broker.run("").replace("://", "://me:hunter2@"), "no user or password"),
    ] {
        let message = String::from_utf8(scratch.command(&line).output().unwrap().stderr).unwrap();
        assert!(message.contains(words) && !message.contains("hunter2"), "{message}");
    }
}
