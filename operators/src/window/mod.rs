//! Windows: the kinds there are, and what they give.

mod any;
mod calendar;
mod count;
mod early;
mod fire;
mod fixed;
mod grid;
mod kinds;
mod result;
mod rolling;
mod session;
mod sliding;
mod two_stacks;
mod wall_clock;

pub use any::AnyWindows;
pub use calendar::{AllTime, Calendar, Days};
pub use grid::{Grid, MAX_OVERLAP};
pub use jiff::tz::TimeZone;
pub use kinds::{
    Counted, MakeOperator, Sessions, Sliding, Tumbling, WindowOperator, WindowOptions, Windows,
};

use fire::{ResultBatch, fire};
pub use result::{Firing, Window, Windowed};
pub use rolling::{RollingRows, RollingState, RollingTime};
