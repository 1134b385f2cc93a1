//! Backpressure from the program's readers of results, without deadlock.
//!
//! A full queue of results closes its gate, and the job waits there. But if the reader is itself
//! waiting for the job (to end, to take a record, or to give other results), neither could go on.
//! So every such wait is announced here, and opens the gates of the queues that the waiter reads.

use std::{
    ptr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Poll, Waker},
    thread::{self, Thread, ThreadId},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use crate::queue::thread_waker;

/// How long after the job's start a queue that nobody has read yet may be one whose reader is a
/// thread that is still starting.
const READER_START: Duration = Duration::from_millis(100);

/// A thread of the program, or an async task on one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Waiter {
    thread: ThreadId,
    /// The address behind the task's waker. It is only compared.
    task: Option<usize>,
}

impl Waiter {
    pub fn thread() -> Self {
        Self { thread: thread::current().id(), task: None }
    }

    #[cfg(feature = "async")]
    pub fn task(waker: &Waker) -> Self {
        Self { task: Some(waker.data().addr()), ..Self::thread() }
    }

    /// Whether `reader` cannot read while this waits. A thread that blocks holds up its tasks too.
    fn holds_up(self, reader: Self) -> bool {
        if self.task.is_some() { self.task == reader.task } else { self.thread == reader.thread }
    }
}

/// Where the job waits for the reader of one queue.
pub(crate) struct Gate(Mutex<State>);

struct State {
    is_full: bool,
    /// The thread that described the job.
    creator: ThreadId,
    started: Instant,
    /// Whoever read last.
    reader: Option<Waiter>,
    /// Each wait that holds up the reader has a clone.
    waits: Arc<()>,
    /// The job's threads that wait here.
    parked: Vec<Thread>,
}

impl State {
    fn unpark(&mut self) {
        self.parked.drain(..).for_each(|thread| thread.unpark());
    }
}

impl Gate {
    pub fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::new(State {
            is_full: false,
            creator: thread::current().id(),
            started: Instant::now(),
            reader: None,
            waits: Arc::default(),
            parked: Vec::new(),
        })))
    }

    pub fn set_full(&self, is_full: bool) {
        let mut state = self.0.lock();
        state.is_full = is_full;
        if !is_full {
            state.unpark();
        }
    }

    /// Notes who reads the queue. That reader is not held up, whoever else is waiting.
    pub fn set_reader(&self, reader: Waiter) {
        let mut state = self.0.lock();
        state.reader = Some(reader);
        if Arc::strong_count(&state.waits) > 1 {
            state.waits = Arc::default();
        }
    }

    /// Parks the thread until the gate is open, or until `give_up`. Returns whether it is open.
    pub fn wait_until_open(&self, give_up: impl Fn() -> bool) -> bool {
        loop {
            let mut state = self.0.lock();
            let patience = READER_START.checked_sub(state.started.elapsed());
            let patience = patience.filter(|_| state.reader.is_none());
            if !state.is_full || Arc::strong_count(&state.waits) > 1 && patience.is_none() {
                return true;
            }
            if !state.parked.iter().any(|parked| parked.id() == thread::current().id()) {
                state.parked.push(thread::current());
            }
            drop(state);
            match patience {
                _ if give_up() => return false,
                Some(patience) => thread::park_timeout(patience),
                None => thread::park(),
            }
        }
    }
}

/// All of a job's gates.
#[derive(Default)]
pub(crate) struct Gates {
    all: Mutex<Vec<Arc<Gate>>>,
    is_overrun: AtomicBool,
}

/// A wait for the job. It keeps gates open until it is dropped.
pub(crate) struct Wait {
    _open: Vec<Arc<()>>,
}

impl Gates {
    pub fn add(&self, gate: &Arc<Gate>) {
        gate.0.lock().started = Instant::now();
        self.all.lock().push(Arc::clone(gate));
    }

    /// Announces a wait for the job's end, or for the results behind the gate `reading`. A queue that
    /// nobody has read yet is taken to be this waiter's.
    pub fn wait(&self, waiter: Waiter, reading: Option<&Gate>) -> Wait {
        self.open(|gate, state| {
            !reading.is_some_and(|reading| ptr::eq(gate, reading))
                && state.reader.is_none_or(|reader| waiter.holds_up(reader))
        })
    }

    /// Announces a wait of one who sends records. That is mostly a thread of its own, so a queue that
    /// nobody has read yet is taken to be this waiter's only if the waiter made it.
    pub fn wait_as_sender(&self, waiter: Waiter) -> Wait {
        self.open(|_, state| {
            state.reader.map_or(state.creator == waiter.thread, |reader| waiter.holds_up(reader))
        })
    }

    fn open(&self, is_held_up: impl Fn(&Gate, &State) -> bool) -> Wait {
        let mut open = Vec::new();
        for gate in self.all.lock().iter() {
            let mut state = gate.0.lock();
            if is_held_up(gate, &state) {
                open.push(Arc::clone(&state.waits));
                state.unpark();
            }
        }
        Wait { _open: open }
    }

    /// Notes that results went past a closed gate, to let a checkpoint or an end through. The
    /// sources must then wait for the reader, or each checkpoint would leave more unread.
    pub fn set_overrun(&self) {
        self.is_overrun.store(true, Relaxed);
    }

    #[inline]
    pub fn is_overrun(&self) -> bool {
        self.is_overrun.load(Relaxed)
    }

    /// Parks the thread until every gate is open, which ends an overrun, or until `give_up`.
    pub fn wait_until_open(&self, give_up: impl Fn() -> bool) {
        let all = self.all.lock().clone();
        if all.iter().all(|gate| gate.wait_until_open(&give_up)) {
            self.is_overrun.store(false, Relaxed);
        }
    }
}

/// Parks the thread until `poll` is ready. Meanwhile it keeps what `announce` returns.
pub(crate) fn block_until<R, W>(
    mut poll: impl FnMut(&Waker) -> Poll<R>,
    announce: impl Fn(Waiter) -> W,
) -> R {
    let waker = thread_waker();
    loop {
        if let Poll::Ready(result) = poll(&waker) {
            return result;
        }
        let _wait = announce(Waiter::thread());
        thread::park();
    }
}

/// As [`block_until`], without blocking the thread.
#[cfg(feature = "async")]
pub(crate) async fn until<R, W>(
    mut poll: impl FnMut(&Waker) -> Poll<R>,
    announce: impl Fn(Waiter) -> W,
) -> R {
    let mut _wait = None;
    std::future::poll_fn(|cx| {
        let result = poll(cx.waker());
        _wait = result.is_pending().then(|| announce(Waiter::task(cx.waker())));
        result
    })
    .await
}
