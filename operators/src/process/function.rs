//! What a user writes.

use std::marker::PhantomData;

use super::context::Context;
use crate::timer::Timer;

/// Reacts to each record and timer of a key. Flink calls this a `KeyedProcessFunction`.
///
/// It sees a key's records in the order of the canonical run, with the key's timers in their places
/// between them. `B` is the state of its [broadcast](Context::broadcast), if it has one.
pub trait KeyedFunction<K, T, B = ()>: Send + Sync + 'static {
    /// What is kept for each key. It starts as `None`; set it to `None` again to free it.
    /// In a job with checkpoints it must also be `Clone`, `Serialize` and `Deserialize`.
    type State: Send + 'static;
    /// What it emits.
    type Output: Send + 'static;

    /// Takes a record.
    fn on_record(
        &self,
        record: T,
        state: &mut Option<Self::State>,
        cx: &mut Context<K, Self::Output, B>,
    );

    /// A timer of this key fired.
    fn on_timer(
        &self,
        _timer: Timer,
        _state: &mut Option<Self::State>,
        _cx: &mut Context<K, Self::Output, B>,
    ) {
    }

    /// The key's state has outlived the stage's time to live, and is dropped after this.
    fn on_expiry(&self, _state: Self::State, _cx: &mut Context<K, Self::Output, B>) {}

    /// The input has ended or was drained, the last timers have fired, and this key still has
    /// state: the moment to emit what it holds. No timer that is set here fires.
    ///
    /// State that is left as `Some` is dropped, and counted in the job's report as discarded.
    fn on_end(&self, _state: &mut Option<Self::State>, _cx: &mut Context<K, Self::Output, B>) {}

    /// Whether a record of this `time` that meets `watermark` goes to the late output, and not to
    /// [`on_record`](Self::on_record). By default none does.
    fn is_late(&self, _time: i64, _watermark: i64) -> bool {
        false
    }
}

/// A closure as a [`KeyedFunction`] that has only `on_record`.
pub struct OnRecord<F, S, O>(F, PhantomData<fn(S) -> O>);

impl<F, S, O> OnRecord<F, S, O> {
    /// Calls `on_record` for each record.
    pub fn new(on_record: F) -> Self {
        Self(on_record, PhantomData)
    }
}

impl<K, T, B, S: Send + 'static, O: Send + 'static, F> KeyedFunction<K, T, B> for OnRecord<F, S, O>
where
    F: Fn(T, &mut Option<S>, &mut Context<K, O, B>) + Send + Sync + 'static,
{
    type State = S;
    type Output = O;

    #[inline]
    fn on_record(&self, record: T, state: &mut Option<S>, cx: &mut Context<K, O, B>) {
        (self.0)(record, state, cx);
    }
}
