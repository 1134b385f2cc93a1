//! The value of a window's earliest or latest record.

use std::cmp::Ordering;

use super::{Aggregate, Max, Min, Reducer};

macro_rules! by_time {
    ($(#[$doc:meta])* $name:ident, $wins:path, $tie:expr) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name<G, F> {
            time: G,
            value: F,
        }

        impl<G, F> $name<G, F> {
            /// Over the value that `value` takes from each record. `time` may give anything with
            /// an order, such as a time and then a sequence number that settles ties.
            pub fn of<T, O: Ord, V: PartialOrd>(time: G, value: F) -> Self
            where
                G: Fn(&T) -> O,
                F: Fn(&T) -> V,
            {
                Self { time, value }
            }
        }

        impl<T, O, V, G, F> Aggregate<T> for $name<G, F>
        where
            O: Ord + Clone + Send + 'static,
            V: PartialOrd + Clone + Send + 'static,
            G: Fn(&T) -> O + Send + Sync + 'static,
            F: Fn(&T) -> V + Send + Sync + 'static,
        {
            type State = (O, V);
            type Output = V;

            #[inline]
            fn create(&self, first: &T) -> (O, V) {
                ((self.time)(first), (self.value)(first))
            }

            #[inline]
            fn add(&self, state: &mut (O, V), record: &T) {
                let time = (self.time)(record);
                // Taking the value may allocate, so a record that loses is spared it.
                if time.cmp(&state.0) != $wins.reverse() {
                    self.merge(state, (time, (self.value)(record)));
                }
            }

            #[inline]
            fn merge(&self, state: &mut (O, V), other: (O, V)) {
                match other.0.cmp(&state.0) {
                    $wins => *state = other,
                    Ordering::Equal => $tie.reduce(&mut state.1, other.1),
                    _ => {}
                }
            }

            fn finish(&self, (_, value): (O, V)) -> V {
                value
            }
        }
    };
}

by_time! {
    /// The value of the earliest record. Of several at that time it is the [`Min`], so that the
    /// order of arrival never matters.
    First, Ordering::Less, Min
}

by_time! {
    /// The value of the latest record. Of several at that time it is the [`Max`], so that the
    /// order of arrival never matters.
    Last, Ordering::Greater, Max
}
