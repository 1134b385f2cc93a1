//! A value of the record that is least or greatest by some field.

use std::cmp::Ordering;

use super::{
    Aggregate,
    compare::{ascending, descending},
};

/// The record that `$by_order` puts first wins, and of several, the one that `$tie_order` does.
macro_rules! by_field {
    ($(#[$doc:meta])* $name:ident, $by_order:ident, $tie_order:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name<G, F> {
            by: G,
            value: F,
        }

        impl<G, F> $name<G, F> {
            /// Over the value that `value` takes from each record, which may be a clone of it.
            /// `by` may give anything with an order, such as a time and then a sequence number
            /// that settles ties. NaN wins only where there is nothing else.
            pub fn of<T, O: PartialOrd, V: PartialOrd>(by: G, value: F) -> Self
            where
                G: Fn(&T) -> O,
                F: Fn(&T) -> V,
            {
                Self { by, value }
            }
        }

        impl<T, O, V, G, F> Aggregate<T> for $name<G, F>
        where
            O: PartialOrd + Clone + Send + 'static,
            V: PartialOrd + Clone + Send + 'static,
            G: Fn(&T) -> O + Send + Sync + 'static,
            F: Fn(&T) -> V + Send + Sync + 'static,
        {
            type State = (O, V);
            type Output = V;

            #[inline]
            fn create(&self, first: &T) -> (O, V) {
                ((self.by)(first), (self.value)(first))
            }

            #[inline]
            fn add(&self, state: &mut (O, V), record: &T) {
                let by = (self.by)(record);
                // Taking the value may allocate, so a record that loses is spared it.
                if $by_order(&by, &state.0) != Ordering::Greater {
                    self.merge(state, (by, (self.value)(record)));
                }
            }

            #[inline]
            fn merge(&self, state: &mut (O, V), other: (O, V)) {
                let order = $by_order(&other.0, &state.0);
                if order.then_with(|| $tie_order(&other.1, &state.1)) == Ordering::Less {
                    *state = other;
                }
            }

            fn finish(&self, (_, value): (O, V)) -> V {
                value
            }
        }
    };
}

by_field! {
    /// The value of the record with the smallest field. Of several such it is the least value, so
    /// that the order of arrival never matters.
    MinBy, ascending, ascending
}

by_field! {
    /// The value of the record with the largest field. Of several such it is the least value, as
    /// in [`TopN`](super::TopN), so that the order of arrival never matters.
    MaxBy, descending, ascending
}

by_field! {
    /// The value of the earliest record. Of several at that time it is the least value, so that
    /// the order of arrival never matters.
    First, ascending, ascending
}

by_field! {
    /// The value of the latest record. Of several at that time it is the greatest value, so that
    /// the order of arrival never matters.
    Last, descending, descending
}
