//! Waiting for a job. Limits turn a hang into a failure; no test depends on them for order.

use std::{
    thread,
    time::{Duration, Instant},
};

use weirline::{Error, Handle, Job, Report, Running, Status};

const PATIENCE: Duration = Duration::from_secs(120);

/// Polls the job's status until `holds` is true of it, and returns that status.
#[track_caller]
pub fn eventually(job: &Handle, mut holds: impl FnMut(&Status) -> bool) -> Status {
    let start = Instant::now();
    loop {
        let (over, status) = (job.is_finished(), job.status());
        if holds(&status) {
            return status;
        }
        assert!(!over && start.elapsed() < PATIENCE, "the condition never held: {status:#?}");
        thread::sleep(Duration::from_micros(200));
    }
}

/// Waits until the job is over.
#[track_caller]
pub fn join(job: Running) -> Result<Report, Error> {
    assert!(job.wait_for(PATIENCE), "the job hangs: {:#?}", job.status());
    job.join()
}

/// Runs a job that must succeed.
#[track_caller]
pub fn finish<M>(job: Job<M>) -> Report {
    join(job.spawn().unwrap()).unwrap()
}
