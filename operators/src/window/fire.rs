//! Turns states into results.

use super::{Firing, Window, Windowed};
use crate::{Emit, aggregate::Aggregate};

/// Emits one result.
#[inline]
pub(super) fn fire<K, T, A: Aggregate<T>>(
    aggregate: &A,
    (key, state): (K, A::State),
    window: Window,
    firing: Firing,
    out: &mut dyn Emit<Windowed<K, A::Output>>,
) {
    let value = aggregate.finish(state);
    out.emit(window.last(), Windowed { key, window, value, firing });
}

/// As `fire`, for all that a rise of the watermark ends, which it emits some at a time.
pub(super) struct ResultBatch<'a, K, T, A: Aggregate<T>> {
    aggregate: &'a A,
    firing: Firing,
    ready: Vec<Windowed<K, A::Output>>,
    times: Vec<i64>,
    out: &'a mut dyn Emit<Windowed<K, A::Output>>,
}

impl<'a, K, T, A: Aggregate<T>> ResultBatch<'a, K, T, A> {
    const AT_ONCE: usize = 256;

    pub fn new(
        aggregate: &'a A,
        firing: Firing,
        out: &'a mut dyn Emit<Windowed<K, A::Output>>,
    ) -> Self {
        Self { aggregate, firing, ready: Vec::new(), times: Vec::new(), out }
    }

    #[inline(always)]
    pub fn push(&mut self, key: K, state: A::State, window: Window) {
        let (value, firing) = (self.aggregate.finish(state), self.firing);
        self.ready.push(Windowed { key, window, value, firing });
        if self.ready.len() == Self::AT_ONCE {
            self.flush();
        }
    }

    /// Must follow the last result.
    pub fn flush(&mut self) {
        if !self.ready.is_empty() {
            self.times.clear();
            self.times.extend(self.ready.iter().map(|result| result.window.last()));
            self.out.emit_all(&self.times, &mut self.ready);
        }
    }
}
