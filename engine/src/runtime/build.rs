//! Turns a job's description into threads.

use std::{
    collections::{BTreeMap, BTreeSet},
    num::NonZero,
    sync::Arc,
    thread,
    time::Duration,
};

use weirline_operators::ConfigError;

use super::{Control, Running, Seat, coordinator::Coordinator};
use crate::{
    Checkpoints, Clock, Error, SystemClock,
    checkpoint::Archive,
    limits::{MAX_BATCH_SIZE, MAX_CHANNEL_CAPACITY, MAX_PARALLELISM, MAX_THREADS},
    pool::Pool,
    queue::thread_waker,
    status::{Board, Role},
};

#[derive(Clone)]
pub(crate) struct Settings {
    pub workers: usize,
    pub source_threads: usize,
    pub batch_size: Option<usize>,
    pub channel_capacity: Option<usize>,
    pub flush_interval: Duration,
    pub pre_aggregate: bool,
    pub arrival_rule: bool,
    pub clock: Arc<dyn Clock>,
    pub checkpoints: Option<Checkpoints>,
    /// Some stream asks for immediate delivery.
    pub immediate: bool,
    /// Some stage needs the place of every record.
    pub every_place: bool,
    /// Some stage holds a record whose time equals its stamp.
    pub holds_ties: bool,
}

impl Default for Settings {
    fn default() -> Self {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let cores = cores.min(MAX_PARALLELISM as usize);
        Self {
            workers: cores,
            source_threads: cores,
            batch_size: None,
            channel_capacity: None,
            flush_interval: Duration::from_millis(2),
            pre_aggregate: true,
            arrival_rule: false,
            clock: Arc::new(SystemClock),
            checkpoints: None,
            immediate: false,
            every_place: false,
            holds_ties: false,
        }
    }
}

impl Settings {
    pub fn check(&self) -> Result<(), ConfigError> {
        let check = |name, value: usize, limit| ConfigError::check_count(name, value as u64, limit);
        check("the number of workers", self.workers, MAX_PARALLELISM)?;
        check("the number of source threads", self.source_threads, MAX_PARALLELISM)?;
        check("the batch size", self.batch_size.unwrap_or(1), MAX_BATCH_SIZE)?;
        check("the channel capacity", self.channel_capacity.unwrap_or(1), MAX_CHANNEL_CAPACITY)?;
        self.checkpoints.iter().try_for_each(Checkpoints::check)?;
        let interval = self.flush_interval.as_millis().max(1).try_into().unwrap_or(usize::MAX);
        check("the flush interval in milliseconds", interval, 3_600_000)
    }

    /// Records in a batch. A sender fills one for each worker, so the more workers, the smaller.
    pub fn batch_size(&self, workers: usize) -> usize {
        let usual = if self.immediate { 256 } else { (32_768 / workers).clamp(256, 8192) };
        self.batch_size.unwrap_or(usual)
    }

    /// Batches in a channel. Under immediate delivery most hold one record or none.
    pub fn channel_capacity(&self) -> usize {
        let usual = if self.immediate { (16_384 / self.workers).clamp(1024, 8192) } else { 16 };
        self.channel_capacity.unwrap_or(usual)
    }

    /// Where channels are deep only because batches are expected to be tiny, how many may be ahead
    /// of one with so many `records`.
    #[inline]
    pub fn depth_for(&self, records: usize) -> Option<usize> {
        let depth = || match records {
            ..=16 => self.channel_capacity(),
            _ => self.channel_capacity().min((1 << 17) / records).max(16),
        };
        (self.immediate && self.channel_capacity.is_none()).then(depth)
    }
}

/// One operator of a job.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub name: String,
    pub version: u32,
}

/// A thread that has not started.
pub(super) struct Unstarted {
    seat: Seat,
    work: Box<dyn FnOnce() + Send>,
}

/// Gathers a job's threads. None starts until all have been checked and restored.
pub(crate) struct Build {
    pub control: Arc<Control>,
    pub pool: Arc<Pool>,
    pub archive: Option<Archive>,
    /// For each stage so far, the nodes that its watermark stems from.
    pub streams: BTreeMap<usize, BTreeSet<usize>>,
    /// Whether some source could not find its starting point again after a crash, as when a
    /// followed file is rotated meanwhile.
    pub has_moving_start: bool,
    threads: Vec<Unstarted>,
    seats: u64,
}

impl Build {
    pub fn new(settings: Settings, nodes: Vec<Node>) -> Result<Self, Error> {
        let board = Board::new(nodes.iter().map(|node| node.name.clone()).collect());
        let pool = Arc::<Pool>::default();
        let open = |checkpoints| Archive::open(checkpoints, nodes, Arc::clone(&pool));
        let archive = settings.checkpoints.clone().map(open).transpose()?;
        Ok(Self {
            control: Arc::new(Control::new(settings, board)),
            pool,
            archive,
            streams: BTreeMap::new(),
            has_moving_start: false,
            threads: Vec::new(),
            seats: 0,
        })
    }

    pub fn settings(&self) -> &Settings {
        &self.control.settings
    }

    pub fn seat(&mut self, node: usize, role: Role, index: usize) -> Result<Seat, ConfigError> {
        self.seats += 1;
        ConfigError::check_count("the number of threads", self.seats, MAX_THREADS)?;
        let meter = self.control.board.meter(node, role, index);
        Ok(Seat { control: Arc::clone(&self.control), meter, hindered: Arc::default() })
    }

    pub fn thread(&mut self, seat: Seat, work: impl FnOnce() + Send + 'static) {
        self.threads.push(Unstarted { seat, work: Box::new(work) });
    }

    /// Has `gather` make the threads, which runs the user's code to restore them, and starts them.
    pub fn start(
        mut self,
        gather: impl FnOnce(&mut Self) -> Result<(), Error>,
    ) -> Result<Running, Error> {
        let control = Arc::clone(&self.control);
        control.catch(0, || gather(&mut self))??;
        let Self { mut archive, threads, pool, has_moving_start, .. } = self;
        // The pool's threads are to end with those of the job.
        drop(pool);
        let mut is_first_run = false;
        if let Some(archive) = &mut archive {
            let (restored, mut state) = (archive.finish_restoring(&control.board)?, control.lock());
            is_first_run = restored.is_none();
            state.checkpoint = restored.as_ref().map(|restored| restored.checkpoint);
            state.restored = restored;
        }
        let coordinator = Coordinator::new(Arc::clone(&control), archive);
        if is_first_run && has_moving_start {
            coordinator.checkpoint_at_start();
        }
        let thread = spawn("weirline-coordinator".into(), move || coordinator.run(threads))?;
        Ok(Running::new(control, thread))
    }
}

fn spawn(
    name: String,
    work: impl FnOnce() + Send + 'static,
) -> Result<thread::JoinHandle<()>, Error> {
    thread::Builder::new().name(name).spawn(work).map_err(|error| Error::Thread(Arc::new(error)))
}

impl Unstarted {
    pub fn is_source(&self) -> bool {
        self.seat.meter.role == Role::Source
    }

    /// Starts the thread, which keeps `held` until it exits.
    pub fn start(self, held: impl Send + 'static) -> Result<thread::JoinHandle<()>, Error> {
        let Self { seat: Seat { control, meter, .. }, work } = self;
        let role = if meter.role == Role::Source { "source" } else { "worker" };
        spawn(format!("weirline-{role}-{}", meter.index), move || {
            control.subscribe(thread_waker());
            control.guard(meter.node, work);
            meter.finish();
            drop(held);
            control.update(|state| state.exited += 1);
        })
    }
}
