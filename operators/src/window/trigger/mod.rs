//! Windows that fire when a trigger says so. Each key keeps each of its windows whole.

mod function;
mod interface;
mod key_windows;
mod on_watermark;
mod timers;

pub(super) use function::Triggering;
pub use interface::{Action, Trigger, TriggerContext};
pub use key_windows::KeyWindows;
pub(super) use on_watermark::OnWatermark;
