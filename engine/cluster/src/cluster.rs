//! The processes of a job.

use std::{net::SocketAddr, time::Duration};

use weirline::{ConfigError, limits::MAX_PARALLELISM, secs};

/// The processes of a job, and which of them this is.
#[derive(Clone, Debug)]
#[must_use]
pub struct Cluster {
    pub(crate) hosts: Vec<SocketAddr>,
    pub(crate) process: usize,
    pub(crate) workers: usize,
    pub(crate) patience: Duration,
    pub(crate) pre_aggregate: bool,
    pub(crate) name: String,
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

    pub(crate) fn check(&self) -> Result<(), ConfigError> {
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
