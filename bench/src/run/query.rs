//! The job that `run` builds, whatever its rows come from.

use std::{fmt, sync::Arc, time::Duration};

use jiff::{Timestamp, tz::TimeZone};
use weirline::{
    Aggregate, ConfigError, Days, Late, Sessions, Sliding, Stream, Tumbling, Watermarks,
    checkpoint::Keeps,
    window::{WindowOperator, WindowOptions, Windows},
};

use super::{
    jumps::Jumps,
    key::Key,
    results::Outcome,
    row::Row,
    totals::{Growing, State, Totals},
};
use crate::args::{Mode, WindowSpec};

/// The name of the window operator.
pub const WINDOWS: &str = "windows";

/// A job with checkpoints or without.
pub trait JobKind:
    Keeps<Key, State, Row> + Keeps<(), (), Outcome> + Keeps<(), (), Late<Row>> + Keeps<(), (), Row>
{
}

impl JobKind for weirline::Volatile {}
impl JobKind for weirline::Durable {}

pub struct Query {
    pub window: Windowing,
    pub totals: Totals,
    pub max_delay: Option<Duration>,
    pub allowed_lateness: Duration,
    pub idle_timeout: Option<Duration>,
    pub max_jump: Option<Duration>,
    pub mode: Mode,
}

impl Query {
    pub fn watermarks(&self, jumps: &Jumps) -> Watermarks<Row> {
        let time = |row: &Row| row.time;
        let watermarks = match self.max_delay {
            Some(delay) => Watermarks::custom(time, jumps.generator(delay)),
            None => Watermarks::at_end(time),
        };
        let watermarks = self.mode.apply(watermarks.max_jump(self.max_jump));
        self.idle_timeout.into_iter().fold(watermarks, Watermarks::idle_after)
    }

    /// The results, in no order, and the late rows.
    pub fn apply<M: JobKind>(
        &self,
        rows: Stream<Row, M>,
    ) -> (Stream<Outcome, M>, Stream<Late<Row>, M>) {
        let keyed = rows.key_by_ref(|row| &row.key);
        let mut windows = keyed.window(self.window.clone()).allowed_lateness(self.allowed_lateness);
        let late = windows.late();
        let results = match self.totals.clone() {
            totals if totals.grows() => windows.aggregate(Growing(totals)),
            totals => windows.aggregate(totals),
        };
        (results.named(WINDOWS), late)
    }
}

/// A window as the command line gives it.
#[derive(Clone)]
pub struct Windowing {
    pub spec: WindowSpec,
    pub zone: TimeZone,
}

impl Windowing {
    /// The end of the last window that holds `time`: a row is late once the watermark is there.
    /// A session may end later, where other rows extend it.
    pub fn last_end(&self, time: i64) -> i64 {
        let millis = |duration: Duration| duration.as_millis() as i64;
        let even = |size, slide| time - time.rem_euclid(millis(slide)) + millis(size);
        match self.spec {
            WindowSpec::Tumbling(size) => even(size, size),
            WindowSpec::Sliding(size, slide) => even(size, slide).max(time + 1),
            WindowSpec::Session(gap) => time + millis(gap),
            WindowSpec::Day => self.next_midnight(time).unwrap_or(i64::MAX),
        }
    }

    fn next_midnight(&self, time: i64) -> Result<i64, jiff::Error> {
        let today = self.zone.to_datetime(Timestamp::from_millisecond(time)?).date();
        Ok(self.zone.to_timestamp(today.tomorrow()?.into())?.as_millisecond())
    }
}

impl fmt::Display for Windowing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.spec {
            WindowSpec::Day => Days::in_zone(self.zone.clone()).fmt(f),
            spec => spec.fmt(f),
        }
    }
}

impl Windows for Windowing {
    fn operator<K: weirline::Key, T: Send + 'static, A: Aggregate<T>>(
        &self,
        aggregate: Arc<A>,
        options: &WindowOptions,
    ) -> Result<WindowOperator<K, T, A>, ConfigError> {
        match self.spec {
            WindowSpec::Tumbling(size) => Tumbling::of(size).operator(aggregate, options),
            WindowSpec::Sliding(size, slide) => {
                Sliding::of(size, slide).operator(aggregate, options)
            }
            WindowSpec::Session(gap) => Sessions::with_gap(gap).operator(aggregate, options),
            WindowSpec::Day => Days::in_zone(self.zone.clone()).operator(aggregate, options),
        }
    }
}
