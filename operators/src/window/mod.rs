//! Windows: the kinds there are, and what they give.

mod any;
mod assigner;
mod calendar;
mod changes;
mod count;
mod early;
mod fire;
mod fixed;
mod function;
mod grid;
mod kinds;
mod options;
mod recent;
mod result;
mod rolling;
mod rolling_rows;
mod session;
mod sliding;
mod timed;
mod trigger;
mod triggered;
mod two_stacks;
mod wall_clock;
mod windows_of;

pub use any::AnyWindows;
pub use calendar::{AllTime, Calendar, Days};
pub use grid::{Grid, MAX_OVERLAP};
pub use jiff::tz::TimeZone;
pub use kinds::{Counted, MakeOperator, Sessions, Sliding, Tumbling, Windows};
pub use options::{WindowOperator, WindowOptions};
pub use result::{Firing, Window, Windowed};
pub use rolling::Rolling;
pub use rolling_rows::{LatestRows, RollingRows};
pub use trigger::{Action, KeyWindows, Trigger, TriggerContext};
pub use triggered::{DynamicSessions, Global, Triggered};
pub use windows_of::WindowsOf;

use fire::{ResultBatch, fire};
pub(crate) use fixed::Store;
