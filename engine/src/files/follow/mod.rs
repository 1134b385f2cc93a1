//! Follows a log through rotation and truncation.
//!
//! A log is the series of files that have had one name, which these modules call "the name".
//! [`log`] keeps that series, from what a
//! [`listing`] of the folder shows, and holds each file open as a [`tail`]. The [`follower`] cuts
//! their text into chunks, each with the [`position`] that a checkpoint would store.

mod file;
mod fingerprint;
mod follower;
mod half_line;
mod listing;
mod log;
mod position;
mod tail;
mod upgrade;

pub(super) use follower::{Follower, Next, Step};
pub(super) use position::Position;
pub(super) use upgrade::position_after;
