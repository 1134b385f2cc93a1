//! Describing a job, in the words of `weirline::Job`. What a cluster cannot do has no method.

use std::{any::type_name, net::SocketAddr, sync::Arc, time::Duration};

use serde::{Serialize, de::DeserializeOwned};
use weirline::{
    Aggregate, BoxError, ConfigError, Contents, Key, Late, Reduce, Source, Watermarks, Windowed,
    internal::Stamped, limits::MAX_PARALLELISM, secs, window::Windows,
};
use weirline_operators::window::WindowOptions;

use crate::{Error, launch::launch, worker::Stage};

/// What can cross between processes: keys, records, and the states of aggregates.
pub trait Data: Clone + Send + Serialize + DeserializeOwned + 'static {}

impl<T: Clone + Send + Serialize + DeserializeOwned + 'static> Data for T {}

/// The processes of a job, and which of them this is.
#[derive(Clone, Debug)]
#[must_use]
pub struct Cluster {
    pub(crate) hosts: Vec<SocketAddr>,
    pub(crate) process: usize,
    pub(crate) workers: usize,
    pub(crate) patience: Duration,
    pre_aggregate: bool,
    name: String,
}

impl Cluster {
    /// Process number `process`, counted from 0. It listens on that one of `hosts`, and no other.
    pub fn new(hosts: impl IntoIterator<Item = SocketAddr>, process: usize) -> Self {
        let hosts = hosts.into_iter().collect();
        Self {
            hosts,
            process,
            workers: 2,
            patience: secs(60),
            pre_aggregate: true,
            name: "".into(),
        }
    }

    /// The threads of each process, which must all have the same number. By default 2.
    pub fn workers(self, workers: usize) -> Self {
        Self { workers, ..self }
    }

    /// How long to wait for all processes to join. By default a minute.
    pub fn start_within(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Whether records may be aggregated before the exchange, while that pays. On by default.
    pub fn pre_aggregate(self, pre_aggregate: bool) -> Self {
        Self { pre_aggregate, ..self }
    }

    /// Processes join only under one name. Put in it what they cannot compare for themselves: the
    /// version of your functions, and the settings of sources and watermarks.
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Reads a stream. Every process lists all partitions, in one order, and polls only its own:
    /// of `n` processes, number `i` has partitions `i`, `i + n` and so on.
    pub fn read<R: Send + 'static>(
        self,
        partitions: impl IntoIterator<Item: Source<Record = R>>,
        watermarks: Watermarks<R>,
    ) -> Stream<R, fn(R) -> Option<R>> {
        Stream { partitions: Stamped::each(partitions, watermarks), cluster: self, step: Some }
    }

    fn check(&self) -> Result<(), ConfigError> {
        let (hosts, process) = (&self.hosts, self.process);
        ConfigError::check_count("the number of hosts", hosts.len() as u64, MAX_PARALLELISM)?;
        ConfigError::check_count("the number of workers", self.workers as u64, MAX_PARALLELISM)?;
        let twice = hosts.iter().enumerate().find(|(at, host)| hosts[..*at].contains(host));
        Err(ConfigError::Invalid(match twice {
            Some((_, host)) => format!("the host {host} is listed twice"),
            None if process < hosts.len() => return Ok(()),
            None => format!("there is no process {process} among {} hosts", hosts.len()),
        }))
    }
}

/// Records of type `R` as they are read, and the function `F` that maps and filters them.
#[must_use]
pub struct Stream<R, F> {
    cluster: Cluster,
    partitions: Result<Vec<Stamped<R>>, ConfigError>,
    step: F,
}

impl<R, T, F: Fn(R) -> Option<T> + Sync> Stream<R, F> {
    /// Maps each record, and drops it where `function` gives `None`.
    pub fn filter_map<U>(
        self,
        function: impl Fn(T) -> Option<U> + Sync,
    ) -> Stream<R, impl Fn(R) -> Option<U> + Sync> {
        let Self { cluster, partitions, step } = self;
        Stream { cluster, partitions, step: move |record| step(record).and_then(&function) }
    }

    /// Maps each record.
    pub fn map<U>(
        self,
        function: impl Fn(T) -> U + Sync,
    ) -> Stream<R, impl Fn(R) -> Option<U> + Sync> {
        self.filter_map(move |record| Some(function(record)))
    }

    /// Keeps the records of which `keep` is true.
    pub fn filter(
        self,
        keep: impl Fn(&T) -> bool + Sync,
    ) -> Stream<R, impl Fn(R) -> Option<T> + Sync> {
        self.filter_map(move |record| keep(&record).then_some(record))
    }

    /// Groups records by key. Each key belongs to one worker of one process.
    pub fn key_by<K>(
        self,
        key: impl Fn(&T) -> K + Sync,
    ) -> KeyedStream<R, impl Fn(R) -> Option<(K, T)> + Sync> {
        KeyedStream(self.map(move |record| (key(&record), record)))
    }

    /// As [`key_by`](Self::key_by), for a key that is a part of the record.
    pub fn key_by_ref<K: Clone>(
        self,
        key: impl Fn(&T) -> &K + Sync,
    ) -> KeyedStream<R, impl Fn(R) -> Option<(K, T)> + Sync> {
        self.key_by(move |record| key(record).clone())
    }
}

/// A stream grouped by key.
#[must_use]
pub struct KeyedStream<R, F>(Stream<R, F>);

impl<R, F> KeyedStream<R, F> {
    /// Groups each key's records into windows.
    pub fn window<W: Windows>(self, windows: W) -> WindowedStream<R, F, W> {
        WindowedStream { stream: self.0, windows, options: WindowOptions::default() }
    }
}

/// A keyed stream cut into windows.
#[must_use]
pub struct WindowedStream<R, F, W> {
    stream: Stream<R, F>,
    windows: W,
    options: WindowOptions,
}

impl<R, F, W> WindowedStream<R, F, W> {
    /// Keeps each window for `lateness` after its end, and fires it again for each record.
    pub fn allowed_lateness(mut self, lateness: Duration) -> Self {
        self.options.allowed_lateness = lateness;
        self
    }

    /// Computes an aggregate, or a tuple of them, over each window.
    pub fn aggregate<A>(self, aggregate: A) -> Job<R, F, W, A> {
        Job { windowed: self, aggregate: Arc::new(aggregate) }
    }
}

impl<R, K, T: Data, F: Fn(R) -> Option<(K, T)>, W> WindowedStream<R, F, W> {
    /// Reduces each window to one record. `reduce` folds its second argument into its first.
    pub fn reduce(
        self,
        reduce: impl Fn(&mut T, T) + Send + Sync + 'static,
    ) -> Job<R, F, W, impl Aggregate<T, State = T, Output = T>> {
        self.aggregate(Reduce::of(T::clone, reduce))
    }

    /// Applies a function to each window's records.
    pub fn apply<V: Send + 'static>(
        self,
        function: impl Fn(Vec<T>) -> V + Send + Sync + 'static,
    ) -> Job<R, F, W, impl Aggregate<T, State: Data, Output = V>> {
        self.aggregate(Contents::of(T::clone, function))
    }
}

/// A whole job.
#[must_use = "a job does nothing until it is run"]
pub struct Job<R, F, W, A> {
    windowed: WindowedStream<R, F, W>,
    aggregate: Arc<A>,
}

/// One process's share of a job's counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// The records that it read.
    pub records: u64,
    /// The results of its keys.
    pub results: u64,
    /// The late records of its keys.
    pub late: u64,
}

impl<R, K, T, F, W, A> Job<R, F, W, A>
where
    R: Send + 'static,
    K: Key + Data,
    T: Data,
    F: Fn(R) -> Option<(K, T)> + Sync,
    W: Windows,
    A: Aggregate<T, State: Data>,
{
    /// Joins the other processes, and runs until the input of all has ended. `results` takes those
    /// of this process's keys in batches, on its workers. Late records are only counted.
    pub fn run(
        self,
        results: impl Fn(&mut Vec<Windowed<K, A::Output>>) -> Result<(), BoxError> + Sync,
    ) -> Result<Report, Error> {
        self.run_with_late(results, |_| Ok(()))
    }

    /// As [`run`](Self::run), and `late` takes the records that came after their windows closed.
    pub fn run_with_late(
        self,
        results: impl Fn(&mut Vec<Windowed<K, A::Output>>) -> Result<(), BoxError> + Sync,
        late: impl Fn(&mut Vec<Late<T>>) -> Result<(), BoxError> + Sync,
    ) -> Result<Report, Error> {
        let WindowedStream { stream: Stream { cluster, partitions, step }, windows, options } =
            self.windowed;
        let (partitions, operator) =
            (partitions?, || windows.operator(Arc::clone(&self.aggregate), &options));
        cluster.check()?;
        if !partitions.iter().all(Stamped::is_paced) {
            let reason = "a cluster holds back the partitions that are ahead, so each source must \
                          be one that is read at the engine's pace, as a file or collection is";
            return Err(ConfigError::Invalid(reason.into()).into());
        }
        let Cluster { hosts, process, workers, name, .. } = &cluster;
        let (version, types) = (env!("CARGO_PKG_VERSION"), type_name::<(K, T, A::State)>());
        let sizes = (hosts.len(), workers, partitions.len());
        let shape = format!("{version} {name:?} {sizes:?} {types} {windows} {options}");

        let share = |_| Ok((operator()?, Vec::new()));
        let mut shares = (0..*workers).map(share).collect::<Result<Vec<_>, ConfigError>>()?;
        for (number, own) in partitions.into_iter().skip(*process).step_by(hosts.len()).enumerate()
        {
            shares[number % workers].1.push(own);
        }
        let stage =
            Stage { step, pre_aggregate: cluster.pre_aggregate, results: &results, late: &late };
        let reports = launch(&cluster, &shape, shares, &|worker, (operator, partitions), halt| {
            stage.work(worker, operator, partitions, halt)
        })?;
        Ok(reports.into_iter().fold(Report::default(), |sum, each| Report {
            records: sum.records + each.records,
            results: sum.results + each.results,
            late: sum.late + each.late,
        }))
    }
}
