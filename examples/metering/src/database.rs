//! The thread that writes to PostgreSQL, so that a server which does not answer holds nothing else up.

use std::{
    error::Error as _,
    io,
    sync::mpsc::{Receiver, Sender, channel},
    thread,
};

use postgres::{Client, Config, Error, NoTls};
use serde::{Deserialize, Serialize};
use weirline::secs;

const SETTINGS: &str = "SET statement_timeout = '10s'";
/// `CREATE TABLE IF NOT EXISTS` would need the right to create tables even when this one is there.
const EXISTS: &str = "SELECT to_regclass('usage') IS NOT NULL";
const CREATE: &str = "
    CREATE TABLE usage (
        customer text, minute timestamptz, units bigint NOT NULL, PRIMARY KEY (customer, minute)
    )";
/// A total that a checkpoint holds is final, so writing it again changes nothing.
const INSERT: &str = "
    INSERT INTO usage (customer, minute, units)
    SELECT customer, to_timestamp(minute / 1000), units
    FROM unnest($1::text[], $2::bigint[], $3::bigint[]) AS totals (customer, minute, units)
    ON CONFLICT DO NOTHING";

/// The classes of SQLSTATE that may pass by themselves: a lost connection, a read-only standby, a
/// rollback, a lack of resources, a lock, a timeout or shutdown, and a system error.
const PASSING: [&str; 7] = ["08", "25", "40", "53", "55", "57", "58"];

#[derive(Clone, Serialize, Deserialize)]
pub struct Total {
    pub customer: String,
    /// Its start, in milliseconds since the Unix epoch.
    pub minute: i64,
    pub units: i64,
}

/// What came of one batch.
pub enum Answer {
    Written,
    /// Trying again may help.
    Unavailable(String),
    /// It will not help.
    Refused(String),
}

/// Starts the thread, which gives one answer for each batch. An empty batch tests the privileges.
pub fn start(mut config: Config) -> io::Result<(Sender<Vec<Total>>, Receiver<Answer>)> {
    config.connect_timeout(secs(2)).tcp_user_timeout(secs(10)).keepalives_idle(secs(10));
    let ((sender, batches), (answers, receiver)) = (channel::<Vec<Total>>(), channel());
    thread::Builder::new().name("database".into()).spawn(move || {
        let mut client = None;
        for totals in batches {
            let result = insert(&config, &mut client, &totals);
            _ = answers.send(result.map_or_else(|error| explain(&error), |()| Answer::Written));
        }
    })?;
    Ok((sender, receiver))
}

/// A connection that fails is dropped, and the next attempt makes another.
fn insert(config: &Config, connection: &mut Option<Client>, totals: &[Total]) -> Result<(), Error> {
    let mut client = connection.take().map_or_else(|| connect(config), Ok)?;
    let customers = Vec::from_iter(totals.iter().map(|total| &total.customer));
    let minutes = Vec::from_iter(totals.iter().map(|total| total.minute));
    let units = Vec::from_iter(totals.iter().map(|total| total.units));
    client.execute(INSERT, &[&customers, &minutes, &units])?;
    *connection = Some(client);
    Ok(())
}

fn connect(config: &Config) -> Result<Client, Error> {
    let mut client = config.connect(NoTls)?;
    client.batch_execute(SETTINGS)?;
    if !client.query_one(EXISTS, &[])?.get::<_, bool>(0) {
        client.batch_execute(CREATE)?;
    }
    Ok(client)
}

fn explain(error: &Error) -> Answer {
    let may_pass = match error.code() {
        Some(code) => PASSING.iter().any(|class| code.code().starts_with(class)),
        None => error.is_closed() || error.source().is_some_and(|cause| cause.is::<io::Error>()),
    };
    let cause = error.source().map_or_else(|| error.to_string(), ToString::to_string);
    if may_pass { Answer::Unavailable(cause) } else { Answer::Refused(cause) }
}
