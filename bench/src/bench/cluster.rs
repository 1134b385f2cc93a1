//! `weirline bench --hosts`: one process's share of each workload.

use std::{
    io::{Write, stdout},
    net::{SocketAddr, ToSocketAddrs},
    panic,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Instant,
};

use anyhow::{Context, Result};
use compact_str::CompactString;
use serde_json::json;
use weirline::{Aggregate, Contents, Count, Source, Sum, source};
use weirline_cluster::{Cluster, Data, Report};

use super::{
    BenchArgs, Events, Setup,
    workload::{Event, EventKey, checksum, median},
};
use crate::{args::Mode, run::messages::bad_usage};

pub fn main(args: &BenchArgs, process: usize) -> Result<()> {
    if args.flags.checkpoint_every.is_some() {
        bad_usage("--hosts takes no checkpoints: the processes have no way to agree on one");
    }
    hush_timely();
    let resolve = |host: &String| -> Result<SocketAddr> {
        let mut found = host.to_socket_addrs().with_context(|| format!("the host {host:?}"))?;
        found.next().with_context(|| format!("the host {host:?} has no address"))
    };
    let hosts = args.hosts.iter().map(resolve).collect::<Result<Vec<_>>>()?;
    let modes = if args.watermarks.is_empty() { &[Mode::Punctuated] } else { &args.watermarks[..] };
    for workload in args.workloads() {
        for &mode in modes {
            let setup = args.flags.setup(workload, mode);
            let cluster = Cluster::new(hosts.clone(), process)
                .workers(setup.workers)
                .pre_aggregate(setup.pre_aggregate)
                .named(format!("{setup:?}"));
            let start = Instant::now();
            let (Report { records, results, late, .. }, checksum) = if workload.text_keys {
                run::<CompactString>(cluster, setup)?
            } else {
                run::<u64>(cluster, setup)?
            };
            let (name, seconds) = (workload.name, start.elapsed().as_secs_f64());
            let checksum = format!("{checksum:016x}");
            let line = if args.outputs.json {
                json!({
                    "engine": "weirline", "workload": name, "process": process, "events": records,
                    "results": results, "checksum": checksum, "late": late, "seconds": seconds,
                })
                .to_string()
            } else {
                format!(
                    "{name}, process {process}: {records} events, {results} results, \
                     checksum {checksum}, {seconds:.2} s"
                )
            };
            writeln!(stdout(), "{line}")?;
        }
    }
    Ok(())
}

/// timely reports a broken link by panicking, which the cluster then returns as an error.
fn hush_timely() {
    let show = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if !panic.location().is_some_and(|at| at.file().contains("timely_communication")) {
            show(panic);
        }
    }));
}

fn run<K: EventKey>(cluster: Cluster, setup: Setup) -> Result<(Report, u64)> {
    let value = |event: &Event<K>| event.value;
    if setup.workload.median {
        share(cluster, setup, Contents::of(value, median))
    } else {
        share(cluster, setup, (Count, Sum::of(value)))
    }
}

/// This process's counts, and its part of the checksum.
fn share<K: EventKey>(
    cluster: Cluster,
    setup: Setup,
    aggregate: impl Aggregate<Event<K>, State: Data, Output = (u64, u64)>,
) -> Result<(Report, u64)> {
    let (events, sum) = (Events::of(setup), AtomicU64::new(0));
    let partitions = (0..setup.partitions).map(|partition| -> Box<dyn Source<Record = Event<K>>> {
        match events.are_plain() {
            true => Box::new(source::collection(events.plain(partition))),
            false => Box::new(source::collection(events.shaped(partition))),
        }
    });
    let report = cluster
        .read(partitions, setup.mode.apply(setup.conditions.watermarks(setup.workload.disorder)))
        .key_by(|event| event.key.clone())
        .window(setup.workload.windows()?)
        .aggregate(aggregate)
        .run(|rows| {
            let terms = rows.iter().map(|row| checksum(&row.key, row.window, row.value));
            sum.fetch_add(terms.fold(0, u64::wrapping_add), Relaxed);
            Ok(())
        })?;
    Ok((report, sum.into_inner()))
}
