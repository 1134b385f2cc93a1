//! What a window computes. Tuples of aggregates are aggregates.

mod approx_distinct;
mod compare;
mod distinct;
mod filtered;
mod min_max_by;
mod net;
mod number;
mod quantiles;
mod sum;
mod top_n;
mod variance;

use std::marker::PhantomData;

pub use approx_distinct::{ApproxDistinct, DistinctSketch};
use compare::is_nan;
pub use distinct::Distinct;
pub use filtered::Filtered;
pub use min_max_by::{First, Last, MaxBy, MinBy};
pub use net::{Balance, FloatBalance, Multiset, Net, NetNumber};
pub use number::{LAYOUT_OF, Number, SignedTotal, Total};
pub use quantiles::{ApproxQuantiles, QuantileSketch};
pub use sum::Sum;
pub use top_n::{Scored, TopN};
pub use variance::{Spread, Variance};

use crate::ConfigError;
pub use crate::state::ChunkedVec;

/// Folds a window's records into a result.
///
/// Records may be folded on several threads and the states merged in any order, so the result
/// should not depend on order. To fail the job from here, call [`fail`](crate::fail).
pub trait Aggregate<T>: Send + Sync + 'static {
    /// What is kept for each key and window.
    type State: Clone + Send + 'static;
    /// The result.
    type Output: Send + 'static;
    /// Whether the state grows with each record. Sliding windows then keep no copies of it.
    const GROWS: bool = false;

    /// The state of a window that holds one record. No window is ever empty.
    fn create(&self, first: &T) -> Self::State;
    /// Adds a record.
    fn add(&self, state: &mut Self::State, record: &T);
    /// Adds all the records of `other`.
    fn merge(&self, state: &mut Self::State, other: Self::State);
    /// The result.
    fn finish(&self, state: Self::State) -> Self::Output;

    /// The result so far, of a state that goes on. Give this where a state is costly to clone.
    fn peek(&self, state: &Self::State) -> Self::Output {
        self.finish(state.clone())
    }

    /// Whether it covers nothing, as when every row that was inserted has been retracted. A running
    /// aggregate then forgets the key.
    fn is_empty(&self, _state: &Self::State) -> bool {
        false
    }

    /// Checks its settings, before any thread starts.
    fn check(&self) -> Result<(), ConfigError> {
        Ok(())
    }

    /// The settings that its state depends on, in words such as `", with 10 buckets"`. A job refuses
    /// a checkpoint that was taken with others.
    fn state_settings(&self) -> String {
        String::new()
    }

    /// Whether a state for each record costs little. Where keys seldom repeat, a sender then ships
    /// such states in place of whole records, which is quicker. By default this is true of a state
    /// that owns no memory and takes at most 128 bytes.
    fn is_cheap_to_create(&self) -> bool {
        !std::mem::needs_drop::<Self::State>() && size_of::<Self::State>() <= 128
    }
}

/// Merges `other` into a state that may not exist yet.
pub(crate) fn absorb<T, A: Aggregate<T>>(by: &A, state: &mut Option<A::State>, other: A::State) {
    match state {
        Some(state) => by.merge(state, other),
        None => *state = Some(other),
    }
}

/// Merges states in order.
pub(crate) fn merged<'a, T, A: Aggregate<T>>(
    by: &A,
    states: impl IntoIterator<Item = &'a A::State>,
) -> Option<A::State> {
    let mut total = None;
    states.into_iter().for_each(|state| absorb(by, &mut total, state.clone()));
    total
}

/// The number of records.
#[derive(Clone, Copy, Debug)]
pub struct Count;

impl<T> Aggregate<T> for Count {
    type State = u64;
    type Output = u64;

    fn create(&self, _: &T) -> u64 {
        1
    }

    fn add(&self, count: &mut u64, _: &T) {
        *count += 1;
    }

    fn merge(&self, count: &mut u64, other: u64) {
        *count += other;
    }

    fn finish(&self, count: u64) -> u64 {
        count
    }
}

/// A way to make one value of two. Any `Fn(&mut V, V)` is one.
pub trait Reducer<V>: Send + Sync + 'static {
    /// Folds `other` into `value`.
    fn reduce(&self, value: &mut V, other: V);
}

impl<V, F: Fn(&mut V, V) + Send + Sync + 'static> Reducer<V> for F {
    #[inline]
    fn reduce(&self, value: &mut V, other: V) {
        self(value, other);
    }
}

/// Takes a value from each record and reduces the values to one.
#[derive(Clone, Copy, Debug)]
pub struct Reduce<F, R> {
    value: F,
    reducer: R,
}

impl<F, R> Reduce<F, R> {
    /// `reducer` folds its second argument into its first.
    pub fn of<T, V>(value: F, reducer: R) -> Self
    where
        F: Fn(&T) -> V,
        R: Fn(&mut V, V),
    {
        Self { value, reducer }
    }
}

impl<T, V, F, R> Aggregate<T> for Reduce<F, R>
where
    V: Clone + Send + 'static,
    F: Fn(&T) -> V + Send + Sync + 'static,
    R: Reducer<V>,
{
    type State = V;
    type Output = V;

    #[inline]
    fn create(&self, first: &T) -> V {
        (self.value)(first)
    }

    #[inline]
    fn add(&self, value: &mut V, record: &T) {
        self.merge(value, self.create(record));
    }

    #[inline]
    fn merge(&self, value: &mut V, other: V) {
        self.reducer.reduce(value, other);
    }

    fn finish(&self, value: V) -> V {
        value
    }
}

macro_rules! reducer {
    ($(#[$doc:meta])* $name:ident<$bound:path>, |$value:ident, $other:ident| $body:expr) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        impl $name {
            /// Over the value that `value` takes from each record.
            pub fn of<T, V: $bound, F: Fn(&T) -> V>(value: F) -> Reduce<F, Self> {
                Reduce { value, reducer: Self }
            }
        }

        impl<V: $bound> Reducer<V> for $name {
            #[inline]
            fn reduce(&self, $value: &mut V, $other: V) {
                $body
            }
        }
    };
}

reducer! {
    /// The smallest value. NaN counts only where there is nothing else.
    Min<PartialOrd>, |least, other| if other < *least && !is_nan(&other) || is_nan(least) { *least = other }
}

reducer! {
    /// The largest value. NaN counts only where there is nothing else.
    Max<PartialOrd>, |most, other| if other > *most && !is_nan(&other) || is_nan(most) { *most = other }
}

/// The arithmetic mean, as a float.
#[derive(Clone, Copy, Debug)]
pub struct Mean<F>(F);

impl<F> Mean<F> {
    /// Over the value that `value` takes from each record.
    pub fn of<T, V: Number>(value: F) -> Self
    where
        F: Fn(&T) -> V,
    {
        Self(value)
    }
}

impl<T, V: Number, F: Fn(&T) -> V + Send + Sync + 'static> Aggregate<T> for Mean<F> {
    type State = (f64, u64);
    type Output = f64;

    #[inline]
    fn create(&self, first: &T) -> (f64, u64) {
        ((self.0)(first).to_f64(), 1)
    }

    #[inline]
    fn add(&self, state: &mut (f64, u64), record: &T) {
        self.merge(state, self.create(record));
    }

    #[inline]
    fn merge(&self, state: &mut (f64, u64), (sum, count): (f64, u64)) {
        *state = (state.0 + sum, state.1 + count);
    }

    fn finish(&self, (sum, count): (f64, u64)) -> f64 {
        sum / count as f64
    }
}

/// A function of a window's whole contents, such as a median. Every value is kept until then.
#[derive(Clone, Copy, Debug)]
pub struct Contents<F, G, O> {
    value: F,
    function: G,
    output: PhantomData<fn() -> O>,
}

impl<F, G, O> Contents<F, G, O> {
    /// Keeps what `value` takes from each record, and gives `function` all of them, in no
    /// particular order unless the stream is in time order.
    pub fn of<T, V>(value: F, function: G) -> Self
    where
        F: Fn(&T) -> V,
        G: Fn(Vec<V>) -> O,
    {
        Self { value, function, output: PhantomData }
    }
}

impl<T, V, O, F, G> Aggregate<T> for Contents<F, G, O>
where
    V: Clone + Send + 'static,
    O: Send + 'static,
    F: Fn(&T) -> V + Send + Sync + 'static,
    G: Fn(Vec<V>) -> O + Send + Sync + 'static,
{
    type State = ChunkedVec<V>;
    type Output = O;
    const GROWS: bool = true;

    fn create(&self, first: &T) -> ChunkedVec<V> {
        ChunkedVec::of((self.value)(first))
    }

    #[inline]
    fn add(&self, values: &mut ChunkedVec<V>, record: &T) {
        values.push((self.value)(record));
    }

    fn merge(&self, values: &mut ChunkedVec<V>, other: ChunkedVec<V>) {
        values.append(other);
    }

    fn finish(&self, values: ChunkedVec<V>) -> O {
        (self.function)(values.into_vec())
    }
}

macro_rules! tuple {
    ($($part:ident $n:tt),*) => {
        impl<T, $($part: Aggregate<T>),*> Aggregate<T> for ($($part,)*) {
            type State = ($($part::State,)*);
            type Output = ($($part::Output,)*);
            const GROWS: bool = $($part::GROWS)||*;

            #[inline]
            fn create(&self, first: &T) -> Self::State {
                ($(self.$n.create(first),)*)
            }

            #[inline]
            fn add(&self, state: &mut Self::State, record: &T) {
                $(self.$n.add(&mut state.$n, record);)*
            }

            #[inline]
            fn merge(&self, state: &mut Self::State, other: Self::State) {
                $(self.$n.merge(&mut state.$n, other.$n);)*
            }

            #[inline]
            fn finish(&self, state: Self::State) -> Self::Output {
                ($(self.$n.finish(state.$n),)*)
            }

            fn peek(&self, state: &Self::State) -> Self::Output {
                ($(self.$n.peek(&state.$n),)*)
            }

            fn is_empty(&self, state: &Self::State) -> bool {
                $(self.$n.is_empty(&state.$n))&&*
            }

            fn check(&self) -> Result<(), ConfigError> {
                $(self.$n.check()?;)*
                Ok(())
            }

            fn state_settings(&self) -> String {
                [$(self.$n.state_settings()),*].concat()
            }

            fn is_cheap_to_create(&self) -> bool {
                $(self.$n.is_cheap_to_create())&&*
            }
        }
    };
}
tuple!(A 0, B 1);
tuple!(A 0, B 1, C 2);
tuple!(A 0, B 1, C 2, D 3);
tuple!(A 0, B 1, C 2, D 3, E 4);
tuple!(A 0, B 1, C 2, D 3, E 4, F 5);
