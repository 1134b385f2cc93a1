//! Starting a job's threads.

use std::{sync::Arc, thread};

use super::ThreadContext;
use crate::{Error, queue::thread_waker, status::Role};

/// A thread that has not started.
pub(super) struct Unstarted {
    pub context: ThreadContext,
    pub work: Box<dyn FnOnce() + Send>,
}

pub(super) fn spawn(
    name: String,
    work: impl FnOnce() + Send + 'static,
) -> Result<thread::JoinHandle<()>, Error> {
    thread::Builder::new().name(name).spawn(work).map_err(|error| Error::Thread(Arc::new(error)))
}

impl Unstarted {
    pub fn is_source(&self) -> bool {
        self.context.meter.role == Role::Source
    }

    /// Starts the thread, which holds the `lease` on the checkpoint folder until it exits.
    pub fn start(self, lease: impl Send + 'static) -> Result<thread::JoinHandle<()>, Error> {
        let Self { context: ThreadContext { control, meter, .. }, work } = self;
        let role = if meter.role == Role::Source { "source" } else { "worker" };
        spawn(format!("weirline-{role}-{}", meter.index), move || {
            control.subscribe(thread_waker());
            control.guard(meter.node, work);
            meter.finish();
            drop(lease);
            control.update(|state| state.exited_threads += 1);
        })
    }
}
