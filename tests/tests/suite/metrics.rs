//! The figures that reach a `metrics` recorder.

use metrics_exporter_prometheus::PrometheusBuilder;
use weirline::{Count, Job, Tumbling, Watermarks, secs, source};
use weirline_tests::join;

/// What Prometheus would scrape from a finished job in which each partition has one late record.
fn scraped(partitions: usize, name: &str) -> String {
    let job = Job::new().workers(1);
    let sources = (0..partitions).map(|_| source::collection([1000, 25_000, 2000]));
    let windows = job.read(sources, Watermarks::ascending(|&time: &i64| time)).key_by(|_| ());
    windows.window(Tumbling::of(secs(10))).aggregate(Count).named(name).for_each(drop);
    let running = job.spawn().unwrap();
    let (handle, recorder) = (running.handle(), PrometheusBuilder::new().build_recorder());
    join(running).unwrap();
    // Twice, since totals must not add up.
    (0..2).for_each(|_| metrics::with_local_recorder(&recorder, || handle.record_metrics("shop")));
    recorder.handle().render()
}

#[test]
fn a_recorder_gets_the_figures_of_the_status() {
    let text = scraped(2, "a\"b\nc");
    for line in [
        r#"weirline_records_received_total{pipeline="shop",operator="a\"b\nc"} 6"#,
        r#"weirline_records_late_total{pipeline="shop",operator="a\"b\nc"} 2"#,
        r#"weirline_partition_watermark_seconds{pipeline="shop",operator="source-0",partition="1"} 25"#,
        r#"weirline_partition_late_total{pipeline="shop",operator="source-0",partition="1"} 1"#,
        r#"weirline_partitions{pipeline="shop",state="ended"} 2"#,
        r#"weirline_diagnosis{pipeline="shop",cause="hot key"} 0"#,
    ] {
        assert!(text.lines().any(|other| other == line), "{line} is not in:\n{text}");
    }
    let named = text.lines().filter(|l| l.starts_with("weirline_diagnosis") && l.ends_with(" 1"));
    assert_eq!(named.count(), 1);
}

#[test]
fn very_many_partitions_are_counted_and_not_listed() {
    let text = scraped(1001, "counts");
    assert!(text.contains(r#"state="ended"} 1001"#) && !text.contains("partition=\""));
}
