//! Shares a stream's partitions among source threads.

use std::sync::Arc;

use super::{
    Stream, Watermarks,
    plan::{Paced, Pacing, Port, Read, SharedPlan},
    watermarks::Strategy,
};
use crate::{
    Error, Source,
    limits::MAX_PARTITIONS,
    runtime::{Build, Partition, Reader, SavedPartition, Timing},
    status::Role,
};

type Sources<T> = Vec<Box<dyn Source<Record = T>>>;

pub(super) fn read<S: Source, M>(
    shared: &SharedPlan,
    partitions: impl IntoIterator<Item = S>,
    watermarks: Watermarks<S::Record>,
) -> Stream<S::Record, M> {
    let partitions = partitions.into_iter().take(MAX_PARTITIONS as usize + 1);
    let sources: Sources<S::Record> = partitions.map(|source| Box::new(source) as _).collect();
    let mut plan = shared.lock();
    let (node, port) = (plan.node("source"), Port::default());
    let threaded = sources.iter().filter(|source| source.has_thread()).count();
    plan.reads
        .insert(node, Read { partitions: sources.len(), threaded, group: node, staged: false });
    if let Some(strategy) = plan.check(watermarks.check()) {
        plan.settings.immediate |= strategy.is_immediate();
        let port = port.clone();
        plan.threads.push(Box::new(move |build: &mut Build, pacing: &Pacing| {
            threads(build, node, sources, &strategy, &pacing[&node], &port)
        }));
    }
    Stream::new(Arc::clone(shared), port, node, [node].into())
}

fn threads<T: Send + 'static>(
    build: &mut Build,
    node: usize,
    sources: Sources<T>,
    strategy: &Strategy<T>,
    paced: &Paced,
    port: &Port<T>,
) -> Result<(), Error> {
    let seats = (0..paced.threads.len()).map(|index| build.seat(node, Role::Source, index));
    let seats = seats.collect::<Result<Vec<_>, _>>()?;
    let control = Arc::clone(&build.control);
    let shape = match sources.first() {
        Some(source) if source.may_gain_partitions() => "a growing number of partitions".into(),
        _ => format!("{} partitions", sources.len()),
    };
    let saved = build.archive.as_mut().map(|archive| archive.claim_entries(node, shape));
    let mut saved: Vec<SavedPartition> = saved.transpose()?.unwrap_or_default();
    saved.sort_by_key(|partition| partition.index);
    if let Some(archive) = build.archive.as_ref().filter(|_| saved.len() > sources.len()) {
        let counts = format!("it was {} partitions, and is now {}", saved.len(), sources.len());
        return Err(archive.mismatch(node, counts));
    }

    let mut shares: Vec<_> = seats.iter().map(|_| Vec::new()).collect();
    for (index, source) in sources.into_iter().enumerate() {
        let thread = index % seats.len();
        let (gauge, number) = control.board.partition(&seats[thread].meter, index);
        build.has_moving_start |= source.is_live() && source.is_paced();
        let timeline = strategy.timeline(number as u32, source.is_live());
        let mut partition = Partition::new(source, timeline, gauge, Arc::clone(&build.pool));
        if let Some(archive) = &build.archive {
            partition.restore(saved.get(index), archive, &control)?;
        }
        shares[thread].push(partition);
    }
    for ((seat, partitions), number) in seats.into_iter().zip(shares).zip(paced.threads.clone()) {
        let outlet = port.outlet(build, &seat)?;
        let timing =
            (Arc::clone(&strategy.timestamps), Timing { pauses: paced.pauses, ..strategy.timing });
        let pacer = (Arc::clone(&paced.pacer), number);
        build.thread(seat.clone(), move || {
            Reader::new(seat, partitions, timing, pacer, outlet).run()
        });
    }
    Ok(())
}
