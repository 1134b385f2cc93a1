//! The sink: totals wait in the checkpoint until PostgreSQL has them.

use postgres::{Client, Config, NoTls};
use serde::{Deserialize, Serialize};
use weirline::{Bookmark, Sink, SinkError, secs};

/// With this many totals waiting for the database, the service takes no more requests.
const MOST_WAITING: usize = 100_000;

const CREATE: &str = "
    SET statement_timeout = '10s';
    CREATE TABLE IF NOT EXISTS usage (
        customer text, minute timestamptz, units bigint NOT NULL, PRIMARY KEY (customer, minute)
    )";
/// A total that a checkpoint holds is final, so writing it again changes nothing.
const INSERT: &str = "
    INSERT INTO usage
    SELECT customer, to_timestamp(minute / 1000), units
    FROM unnest($1::text[], $2::bigint[], $3::bigint[]) AS totals (customer, minute, units)
    ON CONFLICT DO NOTHING";

#[derive(Serialize, Deserialize)]
pub struct Total {
    pub customer: String,
    /// Its start, in milliseconds since the Unix epoch.
    pub minute: i64,
    pub units: i64,
}

pub struct Table {
    config: Config,
    client: Option<Client>,
    waiting: Vec<Total>,
    /// How many of them the latest checkpoint holds.
    prepared: usize,
    is_failing: bool,
}

impl Table {
    pub fn new(mut config: Config) -> Self {
        config.connect_timeout(secs(2)).tcp_user_timeout(secs(10));
        Self { config, client: None, waiting: Vec::new(), prepared: 0, is_failing: false }
    }

    /// A connection that fails is dropped, and the next attempt makes another.
    fn insert(&mut self) -> Result<(), postgres::Error> {
        let mut client = match self.client.take() {
            Some(client) => client,
            None => {
                let mut client = self.config.connect(NoTls)?;
                client.batch_execute(CREATE)?;
                client
            }
        };
        let totals = || self.waiting[..self.prepared].iter();
        let customers = Vec::from_iter(totals().map(|total| &total.customer));
        let minutes = Vec::from_iter(totals().map(|total| total.minute));
        let units = Vec::from_iter(totals().map(|total| total.units));
        client.execute(INSERT, &[&customers, &minutes, &units])?;
        self.client = Some(client);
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
        if self.prepared == 0 {
            return Ok(());
        }
        let result = self.insert();
        let was_failing = std::mem::replace(&mut self.is_failing, result.is_err());
        match result {
            Ok(()) => _ = self.waiting.drain(..self.prepared),
            Err(error) if !was_failing => {
                eprintln!("totals are waiting for the database: {error:?}")
            }
            Err(_) if self.prepared >= MOST_WAITING => return Err(SinkError::Retry(secs(1))),
            // They are in the next checkpoint too, and its commit tries again.
            Err(_) => {}
        }
        Ok(())
    }
}
