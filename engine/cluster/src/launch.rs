//! Starts timely's workers, and turns whatever ends one early into an error of the whole job.

use std::{
    net::{Shutdown, TcpStream},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::OnceLock,
    thread,
};

use timely::{
    WorkerConfig,
    communication::{
        Allocator, Hooks,
        allocator::{
            ProcessBuilder,
            zero_copy::{allocator::TcpBuilder, initialize::initialize_networking_from_sockets},
        },
    },
    worker::Worker,
};

use crate::{Cluster, Error, Report, meet::meet};

/// This process's first error, and the links to cut when there is one.
pub(crate) struct Halt {
    error: OnceLock<Error>,
    sockets: Vec<TcpStream>,
}

impl Halt {
    pub fn is_halted(&self) -> bool {
        self.error.get().is_some()
    }

    /// A worker that has failed is never stepped again, so nobody hears that its input is gone and
    /// takes that for the end. Cutting the links is what tells the other processes.
    fn halt(&self, error: Error) {
        _ = self.error.set(error);
        self.sockets.iter().for_each(|socket| _ = socket.shutdown(Shutdown::Both));
    }

    fn guard<R>(&self, work: impl FnOnce() -> Result<R, Error>) -> Option<R> {
        let result = catch_unwind(AssertUnwindSafe(work)).map_err(Error::unwound).flatten();
        result.map_err(|error| self.halt(error)).ok()
    }
}

type Work<'a, S> = dyn Fn(&mut Worker, S, &Halt) -> Result<Report, Error> + Sync + 'a;

/// Runs `work` on a thread for each share, once the processes have agreed on `shape`.
pub(crate) fn launch<S: Send>(
    cluster: &Cluster,
    shape: &str,
    shares: Vec<S>,
    work: &Work<'_, S>,
) -> Result<Vec<Report>, Error> {
    let sockets = meet(cluster, shape)?;
    let copies = sockets.iter().flatten().map(TcpStream::try_clone).collect::<Result<_, _>>()?;
    let halt = Halt { error: OnceLock::new(), sockets: copies };
    let (&Cluster { process, workers, .. }, hooks) = (cluster, Hooks::default());
    let local = ProcessBuilder::new_typed_vector(workers, hooks.refill.clone(), None);
    let (builders, network) =
        initialize_networking_from_sockets(local, sockets, process, workers, hooks)?;

    let reports = thread::scope(|scope| {
        let halt = &halt;
        let spawn = |(builder, share): (_, S)| {
            let run = move || {
                let allocator = Allocator::Tcp(TcpBuilder::build(builder));
                let mut worker = Worker::new(WorkerConfig::default(), allocator, None);
                // The links are cut before the worker is dropped, which would close them cleanly.
                Ok(halt.guard(|| work(&mut worker, share, halt)))
            };
            let thread = thread::Builder::new().name("weirline-cluster".into());
            thread.spawn_scoped(scope, || halt.guard(run)).map_err(|e| halt.halt(e.into())).ok()
        };
        let threads = Vec::from_iter(builders.into_iter().zip(shares).filter_map(spawn));
        threads.into_iter().filter_map(|thread| thread.join().ok()??).collect()
    });
    // This waits until every peer has finished too.
    halt.guard(|| catch_unwind(AssertUnwindSafe(|| drop(network))).map_err(|_| Error::PeerLost));
    halt.error.into_inner().map_or(Ok(reports), Err)
}
