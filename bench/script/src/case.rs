//! The JSON form of a script, and of what its steps cause.

use std::sync::Arc;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use weirline::{
    AnyWindows, ConfigError, Count, END_OF_TIME, Either, Sessions, Sliding, Sum, Windowed, millis,
};
use weirline_operators::{
    InputState,
    join::{Interval, IntervalJoin, JoinKind},
    window::{MakeOperator, WindowOptions},
};

use crate::{Effects, Error, Player, Record, Step};

/// An operator, and the steps that reach it. Times are in milliseconds.
#[derive(Clone, Debug, Deserialize)]
pub struct Case {
    /// What it shows.
    pub name: String,
    /// How many inputs the worker has.
    pub inputs: usize,
    /// The windows in which records are counted and summed, unless it is a join.
    pub window: Option<WindowKind>,
    /// How long after its end a window still takes records.
    #[serde(default)]
    pub allowed_lateness: u64,
    /// The interval join of input 0 to input 1, unless it has windows.
    pub join: Option<Join>,
    /// The steps, in order.
    pub steps: Vec<Step>,
}

/// A kind of window, as a script writes it.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum WindowKind {
    /// Windows that follow each other.
    Tumbling {
        /// Their length.
        size: u64,
        /// The start of one of them.
        #[serde(default)]
        offset: i64,
    },
    /// Windows that start at a fixed step.
    Sliding {
        /// Their length.
        size: u64,
        /// The step.
        slide: u64,
        /// The start of one of them.
        #[serde(default)]
        offset: i64,
    },
    /// Bursts of records.
    Session {
        /// The silence that ends one.
        gap: u64,
    },
}

impl From<WindowKind> for AnyWindows {
    fn from(kind: WindowKind) -> Self {
        let (size, slide, offset) = match kind {
            WindowKind::Tumbling { size, offset } => (size, size, offset),
            WindowKind::Sliding { size, slide, offset } => (size, slide, offset),
            WindowKind::Session { gap } => return Sessions::with_gap(millis(gap)).into(),
        };
        let offset = i128::from(offset).rem_euclid(slide.max(1).into()) as u64;
        Sliding::of(millis(size), millis(slide)).offset(millis(offset)).into()
    }
}

/// Records join where the right time minus the left is within these, both included.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Join {
    /// The least difference.
    pub lower: i64,
    /// The greatest.
    pub upper: i64,
}

/// What one step caused. Rows are sorted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Outcome {
    /// Where the worker's watermark rose to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watermark: Option<Reached>,
    /// Whether the worker as a whole became idle, or active again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idle: Option<bool>,
    /// Key, start, end, count and sum; by end, start and key.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fired: Vec<(String, i64, i64, u64, i128)>,
    /// Key, left time, left value, right time and right value.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub joined: Vec<(String, i64, i64, i64, i64)>,
    /// The step's record, if it was late.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub late: Vec<Record>,
}

/// A watermark.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reached {
    /// Every input has ended.
    End,
    /// This time.
    #[serde(untagged)]
    Time(i64),
}

impl Case {
    /// The outcome of each step.
    pub fn play(&self) -> Result<Vec<Outcome>, Error> {
        self.dispatch(false)
    }

    /// As [`play`](Self::play), with a [`restart`](Player::restart) before every step.
    pub fn play_with_restarts(&self) -> Result<Vec<Outcome>, Error> {
        self.dispatch(true)
    }

    fn dispatch(&self, restarts: bool) -> Result<Vec<Outcome>, Error> {
        match (self.window, self.join) {
            (Some(kind), None) => self.windows(kind.into(), restarts),
            (None, Some(join)) if self.inputs == 2 => self.pairs(join, restarts),
            _ => {
                let problem = "a case has either a window, or a join and two inputs";
                Err(ConfigError::Invalid(problem.into()).into())
            }
        }
    }

    fn windows(&self, windows: AnyWindows, restarts: bool) -> Result<Vec<Outcome>, Error> {
        let aggregate = Arc::new((Count, Sum::of(|record: &Record| i128::from(record.2))));
        let allowed_lateness = millis(self.allowed_lateness);
        let options = WindowOptions { allowed_lateness, ..WindowOptions::default() };
        let operator = move || windows.operator(Arc::clone(&aggregate), &options);
        let player = Player::new(self.inputs, |_, record| record, operator)?;
        self.run(player, restarts, |Effects { mut results, late }| {
            results
                .sort_by_key(|result| (result.window.end, result.window.start, result.key.clone()));
            let row = |Windowed { key, window, value: (count, sum), .. }| {
                (key, window.start, window.end, count, sum)
            };
            Outcome { fired: results.into_iter().map(row).collect(), late, ..Outcome::default() }
        })
    }

    fn pairs(&self, Join { lower, upper }: Join, restarts: bool) -> Result<Vec<Outcome>, Error> {
        let pair = |left: Option<&Record>, right: Option<&Record>| {
            let (l, r) = left.zip(right).expect("an inner join gives only pairs");
            (l.0.clone(), l.1, l.2, r.1, r.2)
        };
        let side =
            |input, record| if input == 0 { Either::Left(record) } else { Either::Right(record) };
        let copy: fn(&Record) -> Record = Record::clone;
        let operator = move || {
            let interval = Interval::from(lower..=upper).millis()?;
            let kind = JoinKind::Interval { interval, keeps_left: false, keeps_right: false };
            Ok(Box::new(IntervalJoin::new(kind, Arc::new(pair), Some((copy, copy)))) as _)
        };
        self.run(Player::new(2, side, operator)?, restarts, |Effects { mut results, late }| {
            results.sort();
            let late = late.into_iter().map(Either::into_inner).collect();
            Outcome { joined: results, late, ..Outcome::default() }
        })
    }

    fn run<T: Clone + Serialize + DeserializeOwned, S: Serialize + DeserializeOwned, O>(
        &self,
        mut player: Player<T, S, O>,
        restarts: bool,
        rows: impl Fn(Effects<T, O>) -> Outcome,
    ) -> Result<Vec<Outcome>, Error> {
        let standing = |player: &Player<T, S, O>| {
            (player.task.watermark(), player.task.state() == InputState::Idle)
        };
        let mut take = |step| {
            let before = standing(&player);
            if restarts {
                player.restart()?;
            }
            let outcome = rows(player.play(step)?);
            let (watermark, idle) = standing(&player);
            let reached =
                if watermark == END_OF_TIME { Reached::End } else { Reached::Time(watermark) };
            Ok(Outcome {
                watermark: (watermark != before.0).then_some(reached),
                idle: (idle != before.1).then_some(idle),
                ..outcome
            })
        };
        let steps = self.steps.iter().zip(1..);
        steps.map(|(step, n)| take(step).map_err(|error| Error::At(n, Box::new(error)))).collect()
    }
}
