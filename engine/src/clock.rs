//! The clock that a job reads, which tests can replace.

use std::{
    sync::{Arc, LazyLock},
    task::Waker,
    time::{Instant, SystemTime, UNIX_EPOCH},
};

use parking_lot::Mutex;

/// Drives ingestion and processing time, periodic watermarks, idleness and the timestamp guard.
pub trait Clock: Send + Sync + 'static {
    /// Milliseconds since the Unix epoch.
    fn now(&self) -> i64;

    /// Milliseconds since any fixed moment. It never goes back, and intervals are measured on it.
    fn elapsed(&self) -> i64;

    /// A clock that does not move with real time should wake `waker` each time it moves.
    fn subscribe(&self, _waker: Waker) {}
}

/// The system's clock, and the default.
#[derive(Clone, Copy, Debug, Default)]
pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> i64 {
        SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
    }

    fn elapsed(&self) -> i64 {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        START.elapsed().as_millis() as i64
    }
}

/// A clock that moves only when it is told to. Its clones share their reading.
#[derive(Clone, Debug)]
pub struct ManualClock(Arc<Mutex<ClockReading>>);

#[derive(Debug)]
struct ClockReading {
    now: i64,
    elapsed: i64,
    subscribers: Vec<Waker>,
}

impl ManualClock {
    /// A clock that reads `now`.
    pub fn at(now: i64) -> Self {
        Self(Arc::new(Mutex::new(ClockReading { now, elapsed: 0, subscribers: Vec::new() })))
    }

    /// Sets the clock. Setting it forward lets that much time pass.
    pub fn set(&self, now: i64) {
        let mut reading = self.0.lock();
        reading.elapsed = reading.elapsed.saturating_add(now.saturating_sub(reading.now).max(0));
        reading.now = now;
        reading.subscribers.iter().for_each(Waker::wake_by_ref);
    }
}

impl Clock for ManualClock {
    fn now(&self) -> i64 {
        self.0.lock().now
    }

    fn elapsed(&self) -> i64 {
        self.0.lock().elapsed
    }

    fn subscribe(&self, waker: Waker) {
        self.0.lock().subscribers.push(waker);
    }
}
