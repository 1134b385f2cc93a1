//! The three outputs of a run, each with the tally that the summary needs of it.

use std::{iter, sync::Arc};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use weirline::{
    Bookmark, BoxError, Firing, Late, Sink, SinkError,
    files::{Encode, JsonLines},
};

use super::{outputs::Results, writer::Style};
use crate::{
    duration::show,
    query::Query,
    read::{MaxJump, row::Row, schema::Schema},
    value::WindowResult,
    window::Windowing,
};

/// What is counted of a stream of `T`. It is kept in checkpoints.
pub trait Tally<T>: Send + 'static {
    type Counts: Clone + Default + Serialize + DeserializeOwned + Send + 'static;

    fn count(&self, counts: &mut Self::Counts, record: &T);

    /// Whether this run may go on from the one that left the `earlier` counts.
    fn resume(&self, earlier: &Self::Counts, had_file: bool, has_file: bool) -> Result<(), String>;

    /// A last chance to fail the run before its output replaces an earlier one.
    fn check(&self) -> Result<(), String> {
        Ok(())
    }

    /// Whether the run has nothing that is worth replacing an earlier output with.
    fn has_nothing_to_write(&self) -> bool {
        false
    }
}

/// Tallies a stream, and writes it if it has a file.
pub struct Tallied<T, A: Tally<T>> {
    tally: A,
    counts: Arc<Mutex<A::Counts>>,
    file: Option<Box<dyn Sink<T>>>,
}

impl<T, A: Tally<T>> Tallied<T, A> {
    pub fn new(tally: A, counts: &Arc<Mutex<A::Counts>>, file: Option<Box<dyn Sink<T>>>) -> Self {
        Self { tally, counts: counts.clone(), file }
    }
}

impl<T: 'static, A: Tally<T>> Sink<T> for Tallied<T, A> {
    fn open(&mut self, restored: Option<&Bookmark>) -> Result<(), SinkError> {
        let mut position = None;
        if let Some(restored) = restored {
            let counts;
            (counts, position) = restored.read::<(A::Counts, Option<Bookmark>)>()?;
            self.tally.resume(&counts, position.is_some(), self.file.is_some())?;
            *self.counts.lock() = counts;
        }
        self.file.iter_mut().try_for_each(|file| file.open(position.as_ref()))
    }

    fn write(&mut self, batch: &mut Vec<T>) -> Result<(), SinkError> {
        let mut counts = self.counts.lock();
        batch.iter().for_each(|record| self.tally.count(&mut counts, record));
        drop(counts);
        self.file.iter_mut().try_for_each(|file| file.write(batch))
    }

    fn watermark(&mut self, watermark: i64) -> Result<(), SinkError> {
        self.file.iter_mut().try_for_each(|file| file.watermark(watermark))
    }

    fn flush(&mut self) -> Result<(), SinkError> {
        self.file.iter_mut().try_for_each(|file| file.flush())
    }

    fn prepare(&mut self) -> Result<Option<Bookmark>, SinkError> {
        self.tally.check()?;
        let position = self.file.as_mut().map(|file| file.prepare()).transpose()?.flatten();
        Ok(Some(Bookmark::of(&(self.counts.lock().clone(), position))?))
    }

    fn can_rewind(&self) -> bool {
        true
    }

    fn close(&mut self) -> Result<(), SinkError> {
        self.tally.check()?;
        self.file
            .iter_mut()
            .filter(|_| !self.tally.has_nothing_to_write())
            .try_for_each(|file| file.close())
    }
}

/// Each flag that results depend on, with its value.
pub type Settings = Vec<(String, String)>;

/// What a run that goes on from a checkpoint must have in common with the run that took it.
pub fn settings(query: &Query, results: &Results) -> Settings {
    let on = |is_on| if is_on { "on" } else { "off" }.into();
    let or_off = |value: Option<String>| value.unwrap_or(on(false));
    let style = match *results {
        Results::Stdout(style) | Results::File(_, style) => style,
        Results::Each(_) => Style::default(),
    };
    let reading = &query.reading;
    let max_jump = match reading.max_jump {
        MaxJump::Default => "365d".into(),
        MaxJump::Set(jump) => or_off(jump.map(show)),
    };
    let list =
        |items: &[String]| items.iter().map(|it| format!("{it:?}")).reduce(|a, b| a + ", " + &b);
    [
        ("--time", list(&reading.time).unwrap_or_default()),
        ("--key", format!("{:?}", reading.keys)),
        ("--window", query.window.to_string()),
        ("--agg", format!("{:?}", Vec::from_iter(query.measures.iter().map(|it| it.name())))),
        ("--max-delay", or_off(query.max_delay.map(show))),
        ("--allowed-lateness", show(query.allowed_lateness)),
        ("--max-jump", max_jump),
        ("--partition-by", or_off(query.partition_by.as_ref().map(|by| by.field.clone()))),
        ("--zone", reading.zone.to_string()),
        ("--format", format!("{:?}", style.format).to_lowercase()),
        ("--epoch-ms", on(style.epoch_ms)),
        ("--verbatim", on(style.verbatim)),
        ("--output", on(matches!(results, Results::File(..)))),
        ("--where", or_off(list(&Vec::from_iter(reading.filters.iter().map(ToString::to_string))))),
        ("--null", or_off(list(&reading.nulls))),
        ("--date", or_off(reading.date.map(|date| date.to_string()))),
        ("--offset", or_off((query.offset_ms != 0).then(|| format!("{}ms", query.offset_ms)))),
        ("--fill", on(query.fill)),
    ]
    .map(|(flag, value)| (flag.to_owned(), value))
    .into()
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ResultCounts {
    pub settings: Settings,
    pub partial: u64,
    pub updates: u64,
}

pub struct ResultTally {
    pub settings: Settings,
    pub schema: Arc<Schema>,
}

impl Tally<WindowResult> for ResultTally {
    type Counts = ResultCounts;

    fn count(&self, counts: &mut ResultCounts, result: &WindowResult) {
        counts.partial += u64::from(result.firing == Firing::Partial);
        counts.updates += u64::from(result.firing == Firing::LateUpdate);
    }

    fn resume(&self, earlier: &ResultCounts, _: bool, _: bool) -> Result<(), String> {
        // A flag that is newer than the checkpoint was off.
        let values =
            earlier.settings.iter().map(|(_, value)| value.as_str()).chain(iter::repeat("off"));
        match values.zip(&self.settings).find(|(then, (_, now))| then != now) {
            Some((then, (flag, now))) => Err(format!(
                "the checkpoint is of another query: {flag} was {then} and is now {now}; \
                 to start afresh, use an empty --checkpoint folder"
            )),
            None => Ok(()),
        }
    }

    fn check(&self) -> Result<(), String> {
        self.schema.unseen_field().map_or(Ok(()), Err)
    }

    fn has_nothing_to_write(&self) -> bool {
        self.schema.has_only_bad_rows()
    }
}

/// A file that is first asked for after rows have passed would lack them.
fn resume_side(flag: &str, rows: u64, had_file: bool, has_file: bool) -> Result<(), String> {
    match (had_file, has_file) {
        (false, true) if rows > 0 => Err(format!(
            "the checkpoint is of a run without {flag}, which passed over {rows} such rows"
        )),
        (true, false) => Err(format!("the checkpoint is of a run with {flag}; give it again")),
        _ => Ok(()),
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct LateCounts {
    pub rows: u64,
    /// How much more delay the watermark would have needed for no row to be late.
    pub shortfall: i64,
    /// A streak is a count of consecutive late rows that met one watermark, and that watermark.
    /// This is the current streak, and the next field the longest.
    streak: (u64, i64),
    pub longest_streak: (u64, i64),
}

pub struct LateTally {
    pub window: Windowing,
    pub allowed_lateness: i64,
}

impl Tally<Late<Row>> for LateTally {
    type Counts = LateCounts;

    fn count(&self, counts: &mut LateCounts, late: &Late<Row>) {
        let closed = self.window.last_end(late.time).saturating_add(self.allowed_lateness);
        counts.rows += 1;
        counts.shortfall =
            counts.shortfall.max(late.watermark.saturating_sub(closed).saturating_add(1));
        let before = if counts.streak.1 == late.watermark { counts.streak.0 } else { 0 };
        counts.streak = (before + 1, late.watermark);
        counts.longest_streak = counts.longest_streak.max(counts.streak);
    }

    fn resume(&self, earlier: &LateCounts, had_file: bool, has_file: bool) -> Result<(), String> {
        resume_side("--late", earlier.rows, had_file, has_file)
    }
}

pub struct RejectTally;

impl Tally<Row> for RejectTally {
    type Counts = u64;

    fn count(&self, rows: &mut u64, _: &Row) {
        *rows += 1;
    }

    fn resume(&self, &rows: &u64, had_file: bool, has_file: bool) -> Result<(), String> {
        resume_side("--rejects", rows, had_file, has_file)
    }
}

/// Writes late and bad rows, whole, with where they come from.
pub struct SetAside(pub Arc<Schema>);

#[derive(Serialize)]
struct Entry<'a> {
    file: &'a str,
    line: u64,
    reason: String,
    row: &'a str,
}

impl SetAside {
    fn write(
        &self,
        row: &Row,
        reason: impl FnOnce() -> String,
        out: &mut Vec<u8>,
    ) -> Result<(), BoxError> {
        let whole = row
            .whole()
            .ok_or("the checkpoint is of a run without --late, which kept no rows whole")?;
        let (file, line) = (self.0.input_name(row.origin.file()), row.origin.line());
        let entry = Entry {
            file,
            line,
            reason: whole.fault.clone().unwrap_or_else(reason),
            row: &whole.text,
        };
        JsonLines.encode(&[entry], false, out)
    }
}

impl Encode<Row> for SetAside {
    fn encode(&mut self, rows: &[Row], _: bool, out: &mut Vec<u8>) -> Result<(), BoxError> {
        rows.iter().try_for_each(|row| self.write(row, String::new, out))
    }
}

impl Encode<Late<Row>> for SetAside {
    fn encode(&mut self, rows: &[Late<Row>], _: bool, out: &mut Vec<u8>) -> Result<(), BoxError> {
        rows.iter().try_for_each(|late| {
            let [time, watermark] =
                [late.time, late.watermark].map(|at| self.0.reading.zone.format(at));
            self.write(
                &late.record,
                || format!("late: its time is {time} and the watermark was {watermark}"),
                out,
            )
        })
    }
}
