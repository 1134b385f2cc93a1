//! Describing a job, in the words of `weirline::Job`. What a cluster cannot do has no method.

use std::{any::type_name, sync::Arc, time::Duration};

use weirline::{
    Aggregate, BoxError, ConfigError, Contents, Key, Late, Reduce, Source, Watermarks, Windowed,
    internal::Stamped, window::Windows,
};
use weirline_operators::window::WindowOptions;

use crate::{Cluster, Data, Error, Report, launch::launch, worker::ClusterStage};

impl Cluster {
    /// Reads a stream. Every process lists all partitions, in one order, and polls only its own:
    /// of `n` processes, number `i` has partitions `i`, `i + n` and so on.
    pub fn read<R: Send + 'static>(
        self,
        partitions: impl IntoIterator<Item: Source<Record = R>>,
        watermarks: Watermarks<R>,
    ) -> Stream<R, fn(R) -> Option<R>> {
        Stream { partitions: Stamped::each(partitions, watermarks), cluster: self, step: Some }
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
        let stage = ClusterStage {
            step,
            pre_aggregate: cluster.pre_aggregate,
            results: &results,
            late: &late,
        };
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
