//! The sink: totals wait in the checkpoint until PostgreSQL has them.

use std::{
    sync::mpsc::{Receiver, RecvTimeoutError, Sender},
    time::Duration,
};

use postgres::Config;
use weirline::{Bookmark, BoxError, Sink, SinkError, millis, secs};

use crate::database::{self, Answer, Total};

/// With this many totals waiting for the database, the service takes no more requests.
const MOST_WAITING: usize = 100_000;
/// How long the service waits for the database as it starts, and as it stops.
const PATIENCE: Duration = secs(3);

pub struct Table {
    batches: Sender<Vec<Total>>,
    answers: Receiver<Answer>,
    waiting: Vec<Total>,
    /// How many of them the latest checkpoint holds.
    prepared: usize,
    /// How many of them are being written, if an answer is due.
    sent: Option<usize>,
    is_failing: bool,
}

impl Table {
    /// Fails if the database refuses totals. One that is merely away is waited for.
    pub fn connect(config: Config) -> Result<Self, BoxError> {
        let (batches, answers) = database::start(config)?;
        let mut table = Self {
            batches,
            answers,
            waiting: Vec::new(),
            prepared: 0,
            sent: None,
            is_failing: false,
        };
        table.send()?;
        table.take_answer(PATIENCE)?;
        Ok(table)
    }

    /// Has the prepared totals written, unless an answer is still due.
    fn send(&mut self) -> Result<(), BoxError> {
        if self.sent.is_none() {
            self.batches.send(self.waiting[..self.prepared].to_vec())?;
            self.sent = Some(self.prepared);
        }
        Ok(())
    }

    fn take_answer(&mut self, patience: Duration) -> Result<(), BoxError> {
        let Some(sent) = self.sent else { return Ok(()) };
        let answer = match self.answers.recv_timeout(patience) {
            Err(RecvTimeoutError::Timeout) => return Ok(()),
            answer => answer?,
        };
        self.sent = None;
        match answer {
            Answer::Written => {
                self.waiting.drain(..sent);
                (self.prepared, self.is_failing) = (self.prepared - sent, false);
            }
            // They are in the next checkpoint too, and its commit tries again.
            Answer::Unavailable(cause) => {
                if !std::mem::replace(&mut self.is_failing, true) {
                    eprintln!("totals are waiting for the database: {cause}");
                }
            }
            Answer::Refused(cause) => return Err(format!("the database refuses: {cause}").into()),
        }
        Ok(())
    }
}

impl Sink<Total> for Table {
    fn open(&mut self, restored: Option<&Bookmark>) -> Result<(), SinkError> {
        self.waiting = restored.map(Bookmark::read).transpose()?.unwrap_or_default();
        Ok(())
    }

    fn write(&mut self, batch: &mut Vec<Total>) -> Result<(), SinkError> {
        self.waiting.append(batch);
        Ok(())
    }

    fn prepare(&mut self) -> Result<Option<Bookmark>, SinkError> {
        self.prepared = self.waiting.len();
        Ok(Some(Bookmark::of(&self.waiting)?))
    }

    fn commit(&mut self) -> Result<(), SinkError> {
        self.take_answer(Duration::ZERO)?;
        if self.prepared > 0 || self.is_failing {
            self.send()?;
        }
        if self.prepared >= MOST_WAITING { Err(SinkError::Retry(millis(100))) } else { Ok(()) }
    }

    /// Gives the last totals a moment. Any that miss it are written by the next deployment.
    fn close(&mut self) -> Result<(), SinkError> {
        self.take_answer(PATIENCE)?;
        if self.prepared > 0 && self.sent.is_none() {
            self.send()?;
            self.take_answer(PATIENCE)?;
        }
        Ok(())
    }
}
