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

/// A queue that nobody has read yet may belong to a thread that is still starting, so it stays closed
/// for this long after the job's start.
const THREAD_START: Duration = Duration::from_millis(100);
/// A task can wait for the job and read at the same time, as under `join!`. So it is taken to be held
/// up only when it has not read for this long.
const TASK_PAUSE: Duration = Duration::from_secs(1);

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
        match (self.task, reader.task) {
            (Some(task), Some(other)) => task == other,
            _ => self.thread == reader.thread,
        }
    }
}

/// Where the job waits for the reader of one queue.
pub(crate) struct Gate(Mutex<GateState>);

struct GateState {
    is_full: bool,
    /// The thread that described the job.
    creator: ThreadId,
    /// Whoever read last.
    reader: Option<Waiter>,
    /// No wait opens the gate before this moment.
    closed_until: Instant,
    /// Each [`Wait`] that holds up the reader has a clone, so they are counted until dropped.
    waits: Arc<()>,
    /// The job's threads that wait here.
    parked: Vec<Thread>,
}

impl GateState {
    fn is_reader_waiting(&self) -> bool {
        Arc::strong_count(&self.waits) > 1
    }

    fn unpark(&mut self) {
        self.parked.drain(..).for_each(|thread| thread.unpark());
    }
}

impl Gate {
    pub fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::new(GateState {
            is_full: false,
            creator: thread::current().id(),
            reader: None,
            closed_until: Instant::now(),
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
        let pause = if reader.task.is_some() { TASK_PAUSE } else { Duration::ZERO };
        state.closed_until = Instant::now() + pause;
        if state.is_reader_waiting() {
            state.waits = Arc::default();
        }
    }

    pub fn was_last_read_on(&self, thread: ThreadId) -> bool {
        self.0.lock().reader.is_some_and(|reader| reader.thread == thread)
    }

    /// Parks the thread until the gate is open, or until `give_up`. Returns whether it is open.
    pub fn wait_until_open(&self, give_up: impl Fn() -> bool) -> bool {
        loop {
            let mut state = self.0.lock();
            let closed_for = state.closed_until.checked_duration_since(Instant::now());
            let is_held_up = state.is_reader_waiting() && closed_for.is_none();
            if !state.is_full || is_held_up {
                return true;
            }
            if !state.parked.iter().any(|parked| parked.id() == thread::current().id()) {
                state.parked.push(thread::current());
            }
            drop(state);
            match closed_for {
                _ if give_up() => return false,
                Some(closed_for) => thread::park_timeout(closed_for),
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
        gate.0.lock().closed_until = Instant::now() + THREAD_START;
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

    fn open(&self, is_held_up: impl Fn(&Gate, &GateState) -> bool) -> Wait {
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

/// Parks the thread until `poll` is ready. Meanwhile it keeps the wait that `announce` gives.
pub(crate) fn block_until<R>(
    mut poll: impl FnMut(&Waker) -> Poll<R>,
    announce: impl Fn(Waiter) -> Option<Wait>,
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

/// As [`block_until`], without blocking the thread. The wait is announced only once, so a task that
/// shows it can read meanwhile has closed its gate for good.
#[cfg(feature = "async")]
pub(crate) async fn until<R>(
    mut poll: impl FnMut(&Waker) -> Poll<R>,
    announce: impl Fn(Waiter) -> Option<Wait>,
) -> R {
    let mut wait = None;
    std::future::poll_fn(|cx| {
        let result = poll(cx.waker());
        if result.is_pending() && wait.is_none() {
            wait = announce(Waiter::task(cx.waker()));
        }
        result
    })
    .await
}
