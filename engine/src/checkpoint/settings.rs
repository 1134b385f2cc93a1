//! Where and how a job keeps its checkpoints.

use std::{collections::BTreeMap, fmt, path::PathBuf, sync::Arc, time::Duration};

use serde::{Serialize, de::DeserializeOwned};
use weirline_operators::{ConfigError, Key};

use super::{
    Codec,
    state::{Migration, migration},
};

/// Where and how often a job takes checkpoints.
///
/// ```
/// # use weirline::{Checkpoints, Job, secs};
/// let checkpoints = Checkpoints::in_dir("state").every(secs(1)).wait_for_folder(secs(30));
/// let job = Job::new().checkpoints(checkpoints);
/// ```
#[derive(Clone)]
#[must_use]
pub struct Checkpoints {
    pub(super) dir: PathBuf,
    pub(super) interval: Duration,
    pub(super) keep: usize,
    pub(super) lock_timeout: Duration,
    pub(super) allows_unseekable: bool,
    /// By operator and old version.
    pub(super) migrations: BTreeMap<(String, u32), Arc<Migration>>,
}

impl Checkpoints {
    /// Keeps them in `dir`, which is created if need be, and takes one every 10 seconds.
    pub fn in_dir(dir: impl Into<PathBuf>) -> Self {
        Self {
            dir: dir.into(),
            interval: Duration::from_secs(10),
            keep: 3,
            lock_timeout: Duration::ZERO,
            allows_unseekable: false,
            migrations: BTreeMap::new(),
        }
    }

    /// Takes one `interval` after the last was stored. With [`Duration::MAX`] there are only those
    /// [asked for](crate::Handle::checkpoint), and the one at the end.
    pub fn every(self, interval: Duration) -> Self {
        Self { interval, ..self }
    }

    /// Keeps the last `count`. By default 3.
    pub fn keep(self, count: usize) -> Self {
        Self { keep: count, ..self }
    }

    /// If another job has the folder, waits up to `limit` for it to let go. By default the job is
    /// refused at once.
    pub fn wait_for_folder(self, limit: Duration) -> Self {
        Self { lock_timeout: limit, ..self }
    }

    /// Accepts sources that cannot seek, which are otherwise refused. After a restart such a source
    /// yields whatever it then has: what it gave after the last checkpoint is lost, and whatever it
    /// gives again counts twice.
    pub fn allow_unseekable(self) -> Self {
        Self { allows_unseekable: true, ..self }
    }

    /// Restores the operator [named](crate::Stream::named) `operator` from a checkpoint in which it
    /// had [version](crate::Stream::version) `from`, by converting each key, state and record
    /// straight to today's type. The old types must have the layout that was stored, keys must stay
    /// distinct, and the windows must be the same.
    ///
    /// ```
    /// # use weirline::Checkpoints;
    /// let checkpoints = Checkpoints::in_dir("state").migrate(
    ///     "totals",
    ///     0,
    ///     |shop: u32| format!("shop-{shop}"),
    ///     |count: u64| count,
    ///     |(shop, time): (u32, i64)| (format!("shop-{shop}"), time),
    /// );
    /// ```
    pub fn migrate<K0, S0, T0, K, S, T>(
        mut self,
        operator: impl Into<String>,
        from: u32,
        key: impl Fn(K0) -> K + Send + Sync + 'static,
        state: impl Fn(S0) -> S + Send + Sync + 'static,
        record: impl Fn(T0) -> T + Send + Sync + 'static,
    ) -> Self
    where
        K0: Serialize + DeserializeOwned + Key,
        S0: Serialize + DeserializeOwned + Send + 'static,
        T0: Serialize + DeserializeOwned + Clone + Send + 'static,
        K: Serialize + DeserializeOwned + Key,
        S: Serialize + DeserializeOwned + Send,
        T: Serialize + DeserializeOwned + Send,
    {
        let migration = migration(Codec::new(), key, state, record);
        self.migrations.insert((operator.into(), from), migration.into());
        self
    }

    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        if self.interval.is_zero() {
            return Err(ConfigError::Zero("the checkpoint interval"));
        }
        ConfigError::check_count("the number of checkpoints kept", self.keep as u64, u64::MAX)
    }
}

impl fmt::Debug for Checkpoints {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Checkpoints")
            .field("dir", &self.dir)
            .field("interval", &self.interval)
            .finish_non_exhaustive()
    }
}
