//! Faults that stream engines are prone to, each cut down to a small job with the right result.

mod flow;
mod quiet;
mod times;

use std::sync::mpsc::{Receiver, Sender, channel};

use weirline::{Sink, SinkError};

/// A sink that stalls at its first write until its [`Keeper`] lets it go on.
struct Gate {
    entered: Sender<()>,
    opened: Receiver<()>,
    written: Sender<usize>,
}

struct Keeper {
    entered: Receiver<()>,
    open: Sender<()>,
    written: Receiver<usize>,
}

fn gate() -> (Gate, Keeper) {
    let (entered, open, written) = (channel(), channel(), channel());
    (
        Gate { entered: entered.0, opened: open.1, written: written.0 },
        Keeper { entered: entered.1, open: open.0, written: written.1 },
    )
}

impl<T> Sink<T> for Gate {
    fn write(&mut self, batch: &mut Vec<T>) -> Result<(), SinkError> {
        _ = self.entered.send(());
        _ = self.opened.recv();
        Ok(self.written.send(batch.len())?)
    }
}

impl Keeper {
    fn await_stall(&self) {
        self.entered.recv().unwrap();
    }

    /// Opens the gate for good. The result counts what is written until the job is over.
    fn open(self) -> impl FnOnce() -> usize {
        drop(self.open);
        move || self.written.iter().sum()
    }
}
