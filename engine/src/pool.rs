//! The job's own rayon pool.

use std::sync::OnceLock;

use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};

/// Starts its threads on first use, since most jobs never need them.
#[derive(Default)]
pub(crate) struct Pool(OnceLock<ThreadPool>);

impl Pool {
    pub fn get(&self) -> Result<&ThreadPool, ThreadPoolBuildError> {
        if let Some(pool) = self.0.get() {
            return Ok(pool);
        }
        let pool = ThreadPoolBuilder::new()
            .thread_name(|index| format!("weirline-pool-{index}"))
            // Without a handler, a panic in a spawned task aborts the process.
            .panic_handler(drop)
            .build()?;
        Ok(self.0.get_or_init(|| pool))
    }
}
