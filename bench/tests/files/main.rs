//! `weirline run` and `weirline profile`, as their users meet them.

mod bad_input;
mod cases;
#[cfg(feature = "cluster")]
mod cluster;
mod first_release;
mod formats;
mod forms;
#[cfg(all(unix, feature = "kafka"))]
mod kafka;
#[cfg(unix)]
mod live;
mod manual;
mod measuring;
mod outputs;
mod profile;
mod queries;
#[cfg(unix)]
mod restart;
#[cfg(unix)]
mod rotation;
mod scratch;
mod storage;
mod times;
mod values;
