//! What a job's description gathers until it is started.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use parking_lot::Mutex;
use weirline_operators::ConfigError;

use crate::{
    Error, Running,
    limits::{MAX_INPUT_THREADS, MAX_PARTITIONS},
    runtime::{BoxOutlet, Build, Discard, Node, Pacer, Seat, Settings},
};

/// Makes the threads of a source or stage. Those upstream have been made already.
type Threads = Box<dyn FnOnce(&mut Build, &Pacing) -> Result<(), Error> + Send>;

#[derive(Default)]
pub(super) struct Plan {
    pub settings: Settings,
    pub nodes: Vec<Node>,
    kinds: BTreeMap<String, usize>,
    pub threads: Vec<Threads>,
    /// The streams that the job reads, by node.
    pub reads: BTreeMap<usize, Read>,
    /// The first thing found wrong.
    pub error: Option<ConfigError>,
}

pub(super) type SharedPlan = Arc<Mutex<Plan>>;

pub(super) struct Read {
    pub partitions: usize,
    /// How many of them have a thread of their own.
    pub threaded: usize,
    /// Shared by the streams that meet in a stage.
    pub group: usize,
    /// Whether any stage keeps state for it.
    pub staged: bool,
    /// The stages that it reaches, by node.
    pub stages: Vec<usize>,
}

/// How each stream that is read keeps in step with others, by node.
pub(super) type Pacing = BTreeMap<usize, Paced>;

pub(super) struct Paced {
    pub pacer: Arc<Pacer>,
    /// Its threads' numbers at the pacer.
    pub threads: std::ops::Range<usize>,
    pub pauses: bool,
    pub stages: Vec<usize>,
}

impl Plan {
    /// Adds an operator, named by its kind and its number among that kind.
    pub fn node(&mut self, kind: &str) -> usize {
        let count = self.kinds.entry(kind.into()).or_default();
        self.nodes.push(Node { name: format!("{kind}-{count}"), version: 0 });
        *count += 1;
        self.nodes.len() - 1
    }

    /// Keeps a place among the threads for a stage that is yet to be added, ahead of whatever
    /// consumes its late records.
    pub fn reserve(&mut self) -> usize {
        let problem = "a late output has no operator: take it once, and after `connect`";
        self.threads.push(Box::new(|_, _| Err(ConfigError::Invalid(problem.into()).into())));
        self.threads.len() - 1
    }

    /// Adds the threads of a stage, at the place that was reserved for it if there is one.
    pub fn add(&mut self, reserved: Option<usize>, threads: Threads) {
        match reserved.and_then(|place| self.threads.get_mut(place)) {
            Some(place) => *place = threads,
            None => self.threads.push(threads),
        }
    }

    pub fn check<T>(&mut self, result: Result<T, ConfigError>) -> Option<T> {
        result.map_err(|error| self.error.get_or_insert(error).clone()).ok()
    }

    /// Notes that these streams meet in a stage that keeps state.
    pub fn meet(&mut self, reads: &BTreeSet<usize>) {
        let groups: BTreeSet<_> =
            reads.iter().filter_map(|r| Some(self.reads.get(r)?.group)).collect();
        let Some(&first) = groups.first() else { return };
        for read in self.reads.values_mut().filter(|read| groups.contains(&read.group)) {
            (read.group, read.staged) = (first, true);
        }
    }

    fn pacing(&self) -> Pacing {
        let threads_of = |read: &Read| read.partitions.clamp(1, self.settings.source_threads);
        let mut pacers = BTreeMap::new();
        let paced = |(&node, read): (&usize, &Read)| {
            let (pacer, taken) = pacers.entry(read.group).or_insert_with(|| {
                let group = self.reads.values().filter(|other| other.group == read.group);
                (Arc::new(Pacer::new(group.map(threads_of).sum())), 0)
            });
            let threads = *taken..*taken + threads_of(read);
            *taken = threads.end;
            let (pauses, stages) = (read.staged, read.stages.clone());
            (node, Paced { pacer: Arc::clone(pacer), threads, pauses, stages })
        };
        self.reads.iter().map(paced).collect()
    }

    pub fn start(mut self) -> Result<Running, Error> {
        self.error.take().map_or(Ok(()), Err)?;
        self.settings.check()?;
        let check = |name, count: fn(&Read) -> usize, limit| {
            let total = self.reads.values().map(count).sum::<usize>();
            ConfigError::check_count(name, total.max(1) as u64, limit)
        };
        check("the number of partitions", |read| read.partitions, MAX_PARTITIONS)?;
        let threaded = "the number of iterators, channels, pipes and followed files";
        check(threaded, |read| read.threaded, MAX_INPUT_THREADS)?;
        let mut names = BTreeSet::new();
        if let Some(twin) = self.nodes.iter().find(|node| !names.insert(&node.name)) {
            return Err(
                ConfigError::Invalid(format!("two operators are named `{}`", twin.name)).into()
            );
        }
        let pacing = self.pacing();
        Build::new(self.settings, self.nodes)?
            .start(|build| self.threads.into_iter().try_for_each(|threads| threads(build, &pacing)))
    }
}

type MakeOutlet<T> = dyn FnMut(&mut Build, &Seat) -> Result<BoxOutlet<T>, Error> + Send;

/// The open end of a stream. Whatever consumes the stream leaves here a way to make the outlet of
/// each thread that produces it.
pub(super) struct Port<T>(Arc<Mutex<Option<Box<MakeOutlet<T>>>>>);

impl<T> Default for Port<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Clone for Port<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> Port<T> {
    pub fn connect(
        &self,
        make: impl FnMut(&mut Build, &Seat) -> Result<BoxOutlet<T>, Error> + Send + 'static,
    ) {
        *self.0.lock() = Some(Box::new(make));
    }

    pub fn outlet(&self, build: &mut Build, seat: &Seat) -> Result<BoxOutlet<T>, Error> {
        match &mut *self.0.lock() {
            Some(make) => make(build, seat),
            None => Ok(Box::new(Discard)),
        }
    }
}
