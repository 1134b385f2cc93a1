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
    runtime::{Build, Partition, Reader, Timing, restore_partitions},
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
    let (partitions, stages) = (sources.len(), Vec::new());
    plan.reads.insert(node, Read { partitions, threaded, group: node, staged: false, stages });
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
    let mut partitions = Vec::new();
    for (index, source) in sources.into_iter().enumerate() {
        let (gauge, number) = control.board.partition(&seats[index % seats.len()].meter, index);
        build.has_moving_start |= source.is_live() && source.is_paced();
        let timeline = strategy.timeline(number as u32, &source);
        partitions.push(Partition::new(source, timeline, gauge, Arc::clone(&build.pool)));
    }
    if let Some(archive) = &mut build.archive {
        restore_partitions(&mut partitions, node, &paced.stages, archive, &control)?;
    }
    let mut shares: Vec<_> = seats.iter().map(|_| Vec::new()).collect();
    for (index, partition) in partitions.into_iter().enumerate() {
        shares[index % seats.len()].push(partition);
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
