//! The Kafka source and sink, against librdkafka's mock cluster on loopback.

use std::{
    io::Write,
    path::Path,
    process::{Command, Stdio},
    time::Duration,
};

use rdkafka::{
    mocking::MockCluster,
    producer::DefaultProducerContext,
    types::{RDKafkaApiKey, RDKafkaRespErr},
};
use weirline::{
    BoxError, Checkpoints, Count, Durable, Firing, Job, ManualClock, Running, Status, Sum,
    Watermarks, Window,
    kafka::{Cause, Message, Outgoing, Topic},
    millis, secs,
    sink::Collected,
    source,
    status::PartitionState,
};
use weirline_tests::{
    eventually, finish, join,
    model::{self, Event, Feed, Promise, Shape},
};

type Cluster = MockCluster<'static, DefaultProducerContext>;

const BOUND: u64 = 20;
const SHAPE: Shape = Shape::Tumbling { size: 100, offset: 0 };

fn cluster(partitions: i32) -> (Cluster, Topic) {
    let cluster = MockCluster::new(1).unwrap();
    cluster.create_topic("events", partitions, 1).unwrap();
    let topic = Topic::new(&cluster.bootstrap_servers(), "events");
    (cluster, topic.set("reconnect.backoff.max.ms", "200"))
}

fn encode(partition: usize, event: &Event) -> Outgoing {
    let message = Outgoing::new(event.value.to_string()).key([event.key]);
    message.at(event.time).partition(partition as i32)
}

fn decode(message: Message<'_>) -> Result<Option<Event>, BoxError> {
    Ok(Some(Event {
        key: message.key().ok_or("no key")?[0],
        time: message.timestamp().ok_or("no time")?,
        value: str::from_utf8(message.payload().ok_or("no value")?)?.parse()?,
    }))
}

fn writer(topic: &Topic, messages: Vec<Outgoing>) -> Job {
    let job = Job::new();
    job.read([source::collection(messages)], Watermarks::at_end(|_| 0)).sink(topic.sink().unwrap());
    job
}

fn write(topic: &Topic, partitions: &[impl AsRef<[Event]>]) {
    let each = partitions.iter().enumerate();
    let all = each.flat_map(|(number, all)| all.as_ref().iter().map(move |e| encode(number, e)));
    finish(writer(topic, all.collect()));
}

fn at(time: i64) -> Event {
    Event { key: 0, time, value: 1 }
}

/// Four partitions of very different density and reach, with one record in fifty far behind.
fn skewed() -> Feed {
    let partition = |(count, first, last): (i64, i64, i64)| {
        Vec::from_iter((0..count).map(|n| {
            let mixed = ((n + count) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
            let behind = if mixed.is_multiple_of(50) { mixed >> 8 & 255 } else { mixed & 15 };
            let time = first + n * (last - first) / count - behind as i64;
            Event { key: (mixed >> 16 & 7) as u8, time, value: n }
        }))
    };
    let shapes = [(20_000, 1000, 9000), (3000, 1000, 30_000), (400, 6000, 8000), (10, 900, 20_000)];
    Feed { partitions: shapes.map(partition).into(), promise: Promise { bound: BOUND, every: 1 } }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
enum Line {
    Result(u8, Window, Firing, (u64, i64)),
    Late(Event, i64),
}

fn sorted<T: Ord>(all: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut all = Vec::from_iter(all);
    all.sort();
    all
}

fn canonical(feed: &Feed) -> Vec<Line> {
    let stage = model::windows(&feed.run(), SHAPE, 0);
    assert!(stage.late.len() > 100, "the feed should have late records");
    let results = stage.results.records().map(|result| {
        let totals = (result.value.len() as u64, result.value.iter().map(|e| e.value).sum());
        Line::Result(result.key, result.window, result.firing, totals)
    });
    sorted(results.chain(stage.late.iter().map(|late| Line::Late(late.record, late.watermark))))
}

fn durable(folder: &Path) -> Job<Durable> {
    Job::new().checkpoints(Checkpoints::in_dir(folder).every(Duration::MAX))
}

fn watermarks() -> Watermarks<Event> {
    Watermarks::bounded(|event: &Event| event.time, millis(BOUND))
}

fn windows(job: &Job<Durable>, topic: &Topic, watermarks: Watermarks<Event>) -> Collected<Line> {
    let events = job.read(topic.read(decode).unwrap(), watermarks);
    let mut windows = events.key_by(|event| event.key).window(SHAPE.windows());
    let late = windows.late().map(|late| Line::Late(late.record, late.watermark));
    let results = windows.aggregate((Count, Sum::of(|event: &Event| event.value)));
    results.map(|r| Line::Result(r.key, r.window, r.firing, r.value)).union(late).collect()
}

fn start(folder: &Path, topic: &Topic) -> (Running, Collected<Line>) {
    let job = durable(folder);
    let lines = windows(&job, topic, watermarks());
    (job.spawn().unwrap(), lines)
}

fn to_the_end(folder: &Path, topic: &Topic) -> Vec<Line> {
    let (running, lines) = start(folder, &topic.clone().bounded());
    join(running).unwrap();
    sorted(lines.take())
}

fn records(status: &Status) -> u64 {
    status.partitions.iter().map(|partition| partition.records).sum()
}

fn states(status: &Status) -> Vec<PartitionState> {
    status.partitions.iter().map(|partition| partition.state).collect()
}

fn gives_the_canonical_answer(topic: &Topic) {
    let feed = skewed();
    write(topic, &feed.partitions);
    assert_eq!(to_the_end(tempfile::tempdir().unwrap().path(), topic), canonical(&feed));
}

#[test]
fn a_skewed_topic_gives_the_canonical_answer_under_every_compression() {
    for codec in ["none", "gzip", "snappy", "lz4", "zstd"] {
        let (_cluster, topic) = cluster(4);
        gives_the_canonical_answer(&topic.set("compression.type", codec));
    }
}

#[test]
#[ignore = "needs WEIRLINE_KAFKA_BROKERS and WEIRLINE_KAFKA_TOPIC, which is empty and has four partitions"]
fn a_real_broker_gives_the_canonical_answer() {
    let [brokers, name] = ["WEIRLINE_KAFKA_BROKERS", "WEIRLINE_KAFKA_TOPIC"]
        .map(|variable| std::env::var(variable).expect(variable));
    let properties = std::env::var("WEIRLINE_KAFKA_PROPERTIES").unwrap_or_default();
    let topic = properties.split_whitespace().fold(Topic::new(&brokers, &name), |topic, each| {
        let (name, value) = each.split_once('=').expect("a property is NAME=VALUE");
        topic.set(name, value)
    });
    gives_the_canonical_answer(&topic);
}

#[test]
fn a_skewed_topic_gives_the_canonical_answer_across_a_kill() {
    let ((_cluster, topic), folder, feed) = (cluster(4), tempfile::tempdir().unwrap(), skewed());
    let topic = topic.spare_partitions(0);
    let write_third = |n: usize| {
        let third = |all: &Vec<Event>| all[n * all.len() / 3..(n + 1) * all.len() / 3].to_vec();
        write(&topic, &Vec::from_iter(feed.partitions.iter().map(third)));
        feed.partitions.iter().map(|all| ((n + 1) * all.len() / 3) as u64).sum::<u64>()
    };
    let (running, lines) = start(folder.path(), &topic);
    let written = write_third(0);
    eventually(&running, |status| records(status) == written);
    running.checkpoint().unwrap();
    let covered = lines.take();
    assert!(!covered.is_empty());
    let written = write_third(1);
    eventually(&running, |status| records(status) == written);
    drop(running);

    write_third(2);
    let rest = to_the_end(folder.path(), &topic);
    assert_eq!(sorted(covered.into_iter().chain(rest)), canonical(&feed));
}

#[test]
fn a_bounded_job_keeps_its_end_across_a_restart() {
    let ((cluster, topic), folder) = (cluster(1), tempfile::tempdir().unwrap());
    write(&topic, &[[at(1000)]]);
    let refusals = [RDKafkaRespErr::RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION; 10_000];
    cluster.request_errors(RDKafkaApiKey::Fetch, &refusals);
    let (running, _) = start(folder.path(), &topic.clone().bounded());
    running.stop();
    assert_eq!(records(&join(running).unwrap().status), 0);
    cluster.clear_request_errors(RDKafkaApiKey::Fetch);
    write(&topic, &[[at(1001)]]);
    assert_eq!(to_the_end(folder.path(), &topic), [first_window(1)]);
    assert_refused(folder.path(), &topic, "a bounded read that reached its end");
}

fn first_window(count: u64) -> Line {
    Line::Result(0, Window { start: 1000, end: 1100 }, Firing::OnTime, (count, count as i64))
}

#[test]
fn spares_hold_no_window_back_and_a_backlog_can_be_skipped() {
    let ((_cluster, topic), folder) = (cluster(1), tempfile::tempdir().unwrap());
    write(&topic, &[[at(1000)]]);
    let (running, lines) = start(folder.path(), &topic.clone().skip_backlog());
    write(&topic, &[[at(1001), at(1002), at(2000)]]);
    eventually(&running, |status| records(status) == 3);
    running.checkpoint().unwrap();
    assert_eq!(lines.take(), [first_window(2)]);
}

#[test]
fn a_restart_reads_added_partitions_whole_and_refuses_fewer() {
    let ((_small, before), (_large, after)) = (cluster(1), cluster(2));
    let [before, after] = [before, after].map(|topic| topic.spare_partitions(0).skip_backlog());
    let folder = tempfile::tempdir().unwrap();
    let (running, _) = start(folder.path(), &before);
    write(&before, &[[at(1000)]]);
    eventually(&running, |status| records(status) == 1);
    running.stop();
    join(running).unwrap();

    write(&after, &[[at(1000), at(1001)], [at(1002), at(1003)]]);
    assert_eq!(to_the_end(folder.path(), &after), [first_window(4)]);
    assert_refused(folder.path(), &before, "it was 2 partitions, and is now 1");
}

#[track_caller]
fn assert_refused(folder: &Path, topic: &Topic, words: &str) {
    let job = durable(folder);
    let _lines = windows(&job, topic, watermarks());
    let error = job.spawn().and_then(join).unwrap_err().to_string();
    assert!(error.contains(words), "{error}");
}

#[test]
fn an_outage_is_not_idleness_but_a_quiet_partition_is() {
    use PartitionState::{Idle, Quiet, Stalled};
    let ((cluster, topic), folder) = (cluster(2), tempfile::tempdir().unwrap());
    let (topic, clock) = (topic.spare_partitions(0), ManualClock::at(10_000));
    write(&topic, &[[at(1000)], [at(1001)]]);
    let job = durable(folder.path()).clock(clock.clone());
    let lines = windows(&job, &topic, watermarks().idle_after(secs(60)));
    let running = job.spawn().unwrap();
    eventually(&running, |status| records(status) == 2 && states(status) == [Quiet, Quiet]);

    cluster.broker_down(1).unwrap();
    eventually(&running, |status| states(status) == [Stalled, Stalled]);
    clock.set(1_000_000);
    cluster.broker_up(1).unwrap();
    write(&topic, &[[at(5000)]]);
    eventually(&running, |status| records(status) == 3 && states(status) == [Quiet, Quiet]);
    running.checkpoint().unwrap();
    assert_eq!(lines.take(), []);

    let mut now = 1_000_000;
    eventually(&running, |status| {
        now += 60_000;
        clock.set(now);
        states(status) == [Idle, Idle]
    });
    running.checkpoint().unwrap();
    assert_eq!(lines.take(), [first_window(2)]);
}

#[test]
fn an_outage_that_outlasts_patience_fails_source_and_sink() {
    let ((cluster, topic), folder) = (cluster(1), tempfile::tempdir().unwrap());
    let topic = topic.patience(secs(3));
    let ((reading, _), writing) =
        (start(folder.path(), &topic), writer(&topic, vec![encode(0, &at(1))]));
    cluster.broker_down(1).unwrap();
    for error in [writing.spawn().and_then(join).unwrap_err(), join(reading).unwrap_err()] {
        assert!(error.to_string().contains("no answer from the brokers in 3s"), "{error}");
    }
}

#[test]
fn a_checkpoint_waits_for_the_sink_through_an_outage() {
    let ((cluster, topic), folder) = (cluster(1), tempfile::tempdir().unwrap());
    let job = durable(folder.path());
    let (input, messages) = job.input(Watermarks::at_end(|_| 0));
    messages.sink(topic.clone().set("queue.buffering.max.messages", "64").sink().unwrap());
    let running = job.spawn().unwrap();
    cluster.broker_down(1).unwrap();
    let events = Vec::from_iter((1..=1000).map(at));
    events.iter().for_each(|event| _ = input.send(encode(0, event)).unwrap());
    eventually(&running, |status| status.operators.last().unwrap().counts.received > 0);
    cluster.broker_up(1).unwrap();
    eventually(&running, |status| records(status) == 1000);
    running.checkpoint().unwrap();
    drop(running);

    let job = Job::new();
    let read = job.read(topic.bounded().read(decode).unwrap(), watermarks()).collect();
    finish(job);
    assert_eq!(read.take(), events);
}

#[test]
fn a_message_that_the_broker_refuses_fails_the_job() {
    let (cluster, topic) = cluster(1);
    let refusal = RDKafkaRespErr::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED;
    cluster.request_errors(RDKafkaApiKey::Produce, &[refusal]);
    let error = writer(&topic.set("acks", "0"), vec![encode(0, &at(1))]).run().unwrap_err();
    assert!(error.to_string().contains("TopicAuthorizationFailed"), "{error}");
}

#[test]
fn offsets_lost_to_retention_fail_the_job() {
    let ((_cluster, topic), folder) = (cluster(1), tempfile::tempdir().unwrap());
    let topic = topic.set("auto.offset.reset", "earliest");
    let (running, _) = start(folder.path(), &topic);
    running.stop();
    join(running).unwrap();
    let opened_in_time = topic.read(decode).unwrap();
    // The mock keeps 5 MiB of a partition.
    finish(writer(&topic, vec![Outgoing::new(vec![b'1'; 500_000]); 20]));

    assert_refused(folder.path(), &topic, "partition 0 has no offset 0");
    let job = Job::new();
    let _events = job.read(opened_in_time, watermarks()).collect();
    let error = job.spawn().and_then(join).unwrap_err().to_string();
    assert!(error.contains("partition 0 has no offset 0"), "{error}");
}

#[test]
fn bad_input_gets_a_clear_error() {
    let ((cluster, topic), folder) = (cluster(1), tempfile::tempdir().unwrap());
    let named = |name| Topic::new(&cluster.bootstrap_servers(), name);
    let causes = |topic: Topic| {
        [topic.partitions().err(), topic.sink().err()].map(|error| error.unwrap().cause)
    };
    assert!(matches!(causes(named("absent")), [Cause::Missing, Cause::Missing]));

    let (running, _) = start(folder.path(), &topic);
    running.stop();
    join(running).unwrap();
    cluster.create_topic("other", 1, 1).unwrap();
    assert_refused(folder.path(), &named("other"), "the checkpoint is of the topic \"events\"");
    finish(writer(&topic, vec![encode(0, &at(1)), Outgoing::new("1")]));
    assert_refused(folder.path(), &topic, "partition 0, offset 1: no key");

    cluster.broker_down(1).unwrap();
    for cause in causes(topic.patience(secs(1))) {
        assert!(matches!(cause, Cause::Unreachable { .. }), "{cause}");
    }
}

#[test]
fn secrets_reach_no_error_and_no_checkpoint() {
    let ((_cluster, topic), folder) = (cluster(1), tempfile::tempdir().unwrap());
    let topic = topic.set("sasl.password", "hunter2");
    to_the_end(folder.path(), &topic);
    let files = folder.path().read_dir().unwrap().map(|file| file.unwrap().path());
    let stored = Vec::from_iter(files.flat_map(|file| std::fs::read(file).unwrap()));
    let stored = String::from_utf8_lossy(&stored);
    assert!(stored.contains("events") && !stored.contains("hunter2"));
    for property in ["sasl.pasword", "security.protocol"] {
        let topic = topic.clone().set(property, "hunter2");
        let error = topic.partitions().err().unwrap();
        let shown = format!("{topic:?} {error:?} {error}");
        assert!(error.to_string().contains(property) && !shown.contains("hunter2"), "{shown}");
    }
}

#[test]
#[ignore = "needs kcat"]
fn kcat_writes_what_the_source_reads_and_reads_what_the_sink_writes() {
    let (cluster, topic) = cluster(1);
    cluster.create_topic("copies", 1, 1).unwrap();
    let brokers = cluster.bootstrap_servers();
    let kcat = |arguments: &str, input: &str| {
        let mut command = Command::new("kcat");
        command.args(["-b", &brokers]).args(arguments.split(' '));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success());
        String::from_utf8(output.stdout).unwrap()
    };
    kcat("-P -t events -K: -H shop=north", "a:1\nb:2\n");
    let copies = topic.bounded().read(|message| {
        let parts = [message.header("shop"), message.payload()].map(Option::unwrap);
        let copy = Outgoing::new(parts.concat()).key(message.key().unwrap());
        Ok(Some(copy.at(1000 + message.offset())))
    });
    let job = Job::new();
    job.read(copies.unwrap(), Watermarks::at_end(|_| 0))
        .sink(Topic::new(&brokers, "copies").sink().unwrap());
    finish(job);
    assert_eq!(kcat("-C -t copies -e -q -f %k,%s,%T;", ""), "a,north1,1000;b,north2,1001;");
}
