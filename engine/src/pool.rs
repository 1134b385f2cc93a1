//! The job's own rayon pool.

use std::{
    io,
    sync::OnceLock,
    thread::{self, JoinHandle},
};

use rayon::{ThreadPool, ThreadPoolBuilder};

/// Starts its threads on first use, since most jobs never need them, and joins them when dropped.
#[derive(Default)]
pub(crate) struct Pool(OnceLock<(ThreadPool, Threads)>);

/// Dropped after the pool, which is what tells them to exit.
struct Threads(Vec<JoinHandle<()>>);

impl Drop for Threads {
    fn drop(&mut self) {
        self.0.drain(..).for_each(|thread| _ = thread.join());
    }
}

impl Pool {
    pub fn get(&self) -> io::Result<&ThreadPool> {
        if let Some((pool, _)) = self.0.get() {
            return Ok(pool);
        }
        let mut threads = Threads(Vec::new());
        let pool = ThreadPoolBuilder::new()
            .spawn_handler(|worker| {
                let thread =
                    thread::Builder::new().name(format!("weirline-pool-{}", worker.index()));
                thread.spawn(|| worker.run()).map(|thread| threads.0.push(thread))
            })
            // Without a handler, a panic in a spawned task aborts the process.
            .panic_handler(drop)
            .build()
            .map_err(io::Error::other)?;
        let started = (pool, threads);
        Ok(&self.0.get_or_init(|| started).0)
    }
}
