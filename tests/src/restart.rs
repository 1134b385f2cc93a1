//! For jobs that are run more than once on one folder of checkpoints.

use std::{
    path::Path,
    sync::{Arc, Mutex},
    time::Duration,
};

use weirline::{
    Bookmark, BoxError, Checkpoints, Count, Durable, Handle, Job, Report, Running, Sink, SinkError,
    Source, Stream, Tumbling, Watermarks, millis,
    source::{Batch, Flow},
};

use crate::{
    Setup, eventually, finish, join,
    model::{Event, Feed},
};

/// Checkpoints that are taken only on demand and at the end.
pub fn on_demand(dir: impl AsRef<Path>) -> Checkpoints {
    Checkpoints::in_dir(dir.as_ref()).every(Duration::MAX)
}

/// Watermarks for records that are their own times.
pub fn ascending() -> Watermarks<i64> {
    Watermarks::ascending(|&time: &i64| time)
}

/// The start and the count of each window of 10 ms. The stage is named `counts`.
pub fn count_tens(times: Stream<i64, Durable>) -> Stream<(i64, u64), Durable> {
    let counts = times.key_by(|_| ()).window(Tumbling::of(millis(10))).aggregate(Count);
    counts.named("counts").map(|result| (result.window.start, result.value))
}

/// How many more records some sources may yield between them.
#[derive(Clone, Default)]
pub struct Ration(Arc<Mutex<usize>>);

impl Ration {
    /// Enough for every record.
    pub fn unlimited() -> Self {
        Self(Arc::new(Mutex::new(usize::MAX)))
    }

    /// A seekable source of `records` that draws on this ration.
    pub fn source<T>(&self, records: impl Into<Vec<T>>) -> Rationed<T> {
        Rationed { records: records.into(), read: 0, ration: self.clone() }
    }

    /// Allows so many more `records`, and waits until `job` has read them or is over.
    pub fn feed(&self, job: &Handle, records: usize) {
        *self.0.lock().unwrap() += records;
        eventually(job, |_| job.is_finished() || *self.0.lock().unwrap() == 0);
    }
}

/// See [`Ration::source`].
pub struct Rationed<T> {
    records: Vec<T>,
    read: usize,
    ration: Ration,
}

impl<T: Clone + Send + 'static> Source for Rationed<T> {
    type Record = T;

    fn poll(&mut self, batch: &mut Batch<'_, T>) -> Result<Flow, BoxError> {
        let (mut ration, unread) = (self.ration.0.lock().unwrap(), &self.records[self.read..]);
        if *ration == 0 {
            return Ok(Flow::Stalled(Some(millis(1))));
        }
        // A few at a time, so that partitions share the ration.
        let count = unread.len().min(batch.room()).min(*ration).min(7);
        batch.extend(unread[..count].iter().cloned());
        (self.read, *ration) = (self.read + count, *ration - count);
        Ok(if unread.is_empty() { Flow::End } else { Flow::More })
    }

    fn position(&mut self) -> Result<Option<Bookmark>, BoxError> {
        Bookmark::of(&self.read).map(Some)
    }

    fn seek(&mut self, position: &Bookmark) -> Result<(), BoxError> {
        position.read().map(|read| self.read = read)
    }
}

/// An exactly-once sink whose rows outlive its jobs, as a file's do.
pub struct Ledger<T>(Arc<Mutex<Vec<T>>>);

impl<T> Default for Ledger<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Clone for Ledger<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> From<Vec<T>> for Ledger<T> {
    fn from(rows: Vec<T>) -> Self {
        Self(Arc::new(Mutex::new(rows)))
    }
}

impl<T: Clone> Ledger<T> {
    /// All that it holds.
    pub fn rows(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }
}

impl<T: Send + 'static> Sink<T> for Ledger<T> {
    fn open(&mut self, restored: Option<&Bookmark>) -> Result<(), SinkError> {
        let (mut rows, length) = (self.0.lock().unwrap(), restored.map_or(Ok(0), Bookmark::read)?);
        assert!(length <= rows.len(), "the checkpoint covers rows that were never written");
        rows.truncate(length);
        Ok(())
    }

    fn write(&mut self, batch: &mut Vec<T>) -> Result<(), SinkError> {
        self.0.lock().unwrap().append(batch);
        Ok(())
    }

    fn prepare(&mut self) -> Result<Option<Bookmark>, SinkError> {
        Ok(Some(Bookmark::of(&self.0.lock().unwrap().len())?))
    }

    fn can_rewind(&self) -> bool {
        true
    }
}

/// Starts a job, has it read so many `records` of its `ration`, and returns it.
pub fn start(job: Job<Durable>, ration: &Ration, records: usize) -> Running {
    let job = job.spawn().unwrap();
    ration.feed(&job, records);
    job
}

/// How a run that is not the last one ends.
#[derive(Clone, Copy, Debug)]
pub enum Mishap {
    /// It is stopped.
    Stop,
    /// It takes a checkpoint, reads so many more records, and is cancelled.
    KillAfter(usize),
    /// It is cancelled, having taken checkpoints as fast as it could.
    Kill,
}

/// The runs that it takes a job to get through its input.
#[derive(Clone, Debug)]
pub struct Restarts {
    /// Each run but the last: its settings, how many records it reads, and how it ends.
    pub cut_short: Vec<(Setup, usize, Mishap)>,
    /// The settings of the last.
    pub last: Setup,
}

/// Runs the job that `describe` makes of `feeds` once for each of `restarts`, on one folder of
/// checkpoints, and returns the last report. The job should write to [`Ledger`]s.
pub fn across_restarts<const N: usize>(
    restarts: &Restarts,
    feeds: [&Feed; N],
    describe: impl Fn([Stream<Event, Durable>; N]),
) -> Report {
    let dir = tempfile::tempdir().unwrap();
    let job = |setup: Setup, checkpoints, ration: &Ration| {
        let job = setup.job().checkpoints(checkpoints);
        describe(feeds.map(|feed| {
            let partitions = feed.partitions.iter().map(|events| ration.source(events.clone()));
            job.read(partitions, setup.watermarks(feed))
        }));
        job
    };
    for &(setup, records, mishap) in &restarts.cut_short {
        let (ration, mut checkpoints) = (Ration::default(), on_demand(&dir));
        if let Mishap::Kill = mishap {
            checkpoints = checkpoints.every(Duration::from_nanos(1));
        }
        let job = start(job(setup, checkpoints, &ration), &ration, records);
        match mishap {
            Mishap::Stop => {
                job.stop();
                join(job).unwrap();
            }
            Mishap::KillAfter(more) => {
                job.checkpoint().unwrap();
                ration.feed(&job, more);
            }
            Mishap::Kill => ration.feed(&job, 10),
        }
    }
    finish(job(restarts.last, on_demand(&dir), &Ration::unlimited()))
}
