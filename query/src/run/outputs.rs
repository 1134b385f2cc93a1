//! Where a run's results, and the rows that it sets aside, go.

use weirline::{Checkpoints, Firing, Sink, SinkError, Window, files::Output};

use super::writer::Style;
use crate::value::{Value, WindowResult};

/// Everything that a run writes.
#[non_exhaustive]
pub struct Outputs {
    /// The results, in order of end, start and key.
    pub results: Results,
    /// Late rows, as JSON Lines. Without it they are only counted.
    pub late: Option<Output>,
    /// Rows that cannot be read, as JSON Lines. Without it the first fails the run.
    pub rejects: Option<Output>,
    /// Checkpoints to take, and to go on from.
    pub checkpoints: Option<Checkpoints>,
    /// Whether the run goes on when an output is a pipe whose reader has gone, so that the other
    /// outputs can be completed. A checkpoint keeps what the pipe has not taken. Off by default.
    pub outlives_pipe: bool,
}

impl Outputs {
    /// Results alone.
    pub fn new(results: Results) -> Self {
        Self { results, late: None, rejects: None, checkpoints: None, outlives_pipe: false }
    }
}

/// What takes the results.
#[non_exhaustive]
pub enum Results {
    /// Standard output, as text.
    Stdout(Style),
    /// A file, as text.
    File(Output, Style),
    /// A function. After a restart it gets again those since the last checkpoint.
    Each(Box<dyn FnMut(ResultRow) + Send>),
}

/// The result of one key's window.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ResultRow {
    /// The text of each key field.
    pub keys: Vec<String>,
    /// The window.
    pub window: Window,
    /// The value of each measure.
    pub values: Vec<Value>,
    /// Why the window fired.
    pub firing: Firing,
}

/// The sink behind [`Results::Each`].
pub struct Callback {
    pub keys: usize,
    pub take: Box<dyn FnMut(ResultRow) + Send>,
}

impl Sink<WindowResult> for Callback {
    fn write(&mut self, batch: &mut Vec<WindowResult>) -> Result<(), SinkError> {
        for WindowResult { key, window, value, firing } in batch.drain(..) {
            let mut keys = Vec::new();
            key.each_field(self.keys, |_, field| keys.push(field.to_owned()));
            (self.take)(ResultRow { keys, window, values: value.into_vec(), firing });
        }
        Ok(())
    }
}
