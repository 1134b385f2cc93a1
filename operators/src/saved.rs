//! State on its way to or from a checkpoint.

use serde::{Deserialize, Serialize};

use crate::{
    Place, TimedState,
    process::Timer,
    window::{Firing, Window},
};

/// One entry of one key's state, as a checkpoint holds it.
///
/// The order of the variants and of their fields is part of the checkpoint format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Saved<S, T> {
    /// The aggregate of the pane that starts at this time.
    Pane(i64, S),
    /// The same, kept after firing for allowed lateness.
    Kept(i64, S),
    /// In a sliding window, the aggregate of this pane and of the later `Suffix` ones.
    Suffix(i64, S),
    /// A session or a part of one.
    Session(TimedState<S>),
    /// A count window, and how many more records fill it.
    Counted(u64, TimedState<S>),
    /// An open window, and how many records it has taken since it last fired early.
    Early(Window, u64),
    /// A keyed function's state.
    State(S),
    /// A keyed function's timer.
    Timer(Timer),
    /// A record with its time, kept by a join or a sort.
    Record(i64, T),
    /// A record waiting for its turn in time order.
    Waiting(i64, Place, T),
    /// A record waiting for its turn in the canonical run.
    Held(i64, Place, T),
    /// The last time at which a keyed function's state is alive.
    Expiry(i64),
    /// A record with its time, kept by an outer join, that has had a partner.
    Matched(i64, T),
    /// A window's latest result, which has gone out as a change and may have to be retracted.
    Inserted {
        /// The window that it had.
        window: Window,
        /// Why it fired.
        firing: Firing,
        /// Whether its session has grown since.
        is_outgrown: bool,
        /// What it was made of.
        state: S,
    },
}

impl<S, T> Saved<S, T> {
    /// The same entry, with its state or record converted.
    pub fn map<R, U>(self, state: impl Fn(S) -> R, record: impl Fn(T) -> U) -> Saved<R, U> {
        let timed = |old: TimedState<S>| TimedState {
            first: old.first,
            last: old.last,
            state: state(old.state),
        };
        match self {
            Self::Pane(start, old) => Saved::Pane(start, state(old)),
            Self::Kept(start, old) => Saved::Kept(start, state(old)),
            Self::Suffix(start, old) => Saved::Suffix(start, state(old)),
            Self::Session(old) => Saved::Session(timed(old)),
            Self::Counted(room, old) => Saved::Counted(room, timed(old)),
            Self::Early(window, records) => Saved::Early(window, records),
            Self::State(old) => Saved::State(state(old)),
            Self::Timer(timer) => Saved::Timer(timer),
            Self::Record(time, old) => Saved::Record(time, record(old)),
            Self::Waiting(time, place, old) => Saved::Waiting(time, place, record(old)),
            Self::Held(time, place, old) => Saved::Held(time, place, record(old)),
            Self::Expiry(time) => Saved::Expiry(time),
            Self::Matched(time, old) => Saved::Matched(time, record(old)),
            Self::Inserted { window, firing, is_outgrown, state: old } => {
                Saved::Inserted { window, firing, is_outgrown, state: state(old) }
            }
        }
    }
}
