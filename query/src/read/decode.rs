//! Makes a [`Row`] of a row's fields, and never guesses how they are meant.

use std::{
    borrow::Cow,
    sync::{Arc, atomic::Ordering},
};

use unicode_normalization::UnicodeNormalization;
use weirline::files::{BadRow, Decode, Field, FileSource, Preview, RawRow, Reader, RowError};

use super::{
    inferred::{Inferred, InferredFormat, Spelling},
    reading::TimeFormat,
    row::{Cell, Origin, Row, Whole},
    schema::{Kind, Schema, Wanted},
    time::{self, Civil, Order, Unit, Written},
};
use crate::value::{
    decimal::{Decimal, Mark},
    key::{Key, KeyBuilder},
};

/// The time's place in [`Schema::fields`]. The keys follow it, and then the columns.
const TIME: usize = 0;

/// Makes the rows of one partition.
#[derive(Clone)]
pub struct Decoder {
    schema: Arc<Schema>,
    file: usize,
}

impl Decoder {
    /// The decoder for the input at `file`.
    pub(crate) fn new(schema: &Arc<Schema>, file: usize) -> Self {
        Self { schema: schema.clone(), file }
    }

    /// A partition for each of the inputs that the schema was made for.
    pub(crate) fn sources(schema: &Arc<Schema>) -> Vec<FileSource<Self>> {
        let inputs = schema.inputs.iter().enumerate();
        FileSource::each(inputs.map(|(file, (input, _))| (input.clone(), Self::new(schema, file))))
    }
}

impl Decode for Decoder {
    type Record = Row;

    fn fields(&self) -> &[String] {
        &self.schema.fields
    }

    fn exact_json_names(&self) -> bool {
        self.schema.reading.exact_names
    }

    fn preview(&self, raw: &RawRow<'_>) {
        let (format, wanted) = (self.format(), &self.schema.wanted);
        for (index, seen) in self.schema.seen.iter().enumerate() {
            _ = raw.field(index) != Field::Absent && seen.learn(());
        }
        _ = match Written::parse(raw.field(TIME).as_str().trim()) {
            Some(Written::Epoch(count)) => Unit::by_size(count).map(|unit| format.unit.learn(unit)),
            Some(Written::YearLast(Some(_), None)) => Some(format.order.learn(Order::DayFirst)),
            Some(Written::YearLast(None, Some(_))) => Some(format.order.learn(Order::MonthFirst)),
            _ => None,
        };
        for (column, index) in wanted.columns.iter().zip(1 + self.schema.reading.keys.len()..) {
            if let (Kind::Number, Field::Text(text)) = (column.kind, raw.field(index))
                && let Ok(Spelling::Shows(mark, _)) = Spelling::of(text.trim())
            {
                format.mark.learn(mark);
            }
        }
    }

    fn decode(&self, raw: &RawRow<'_>) -> Result<Row, RowError> {
        let mut row = Row::default();
        self.fill(raw, &mut row).map(|()| row)
    }

    #[inline(always)]
    fn decode_into(&self, raw: &RawRow<'_>, rows: &mut Vec<Row>) -> Result<(), RowError> {
        let at = rows.len();
        rows.resize_with(at + 1, Row::default);
        self.fill(raw, &mut rows[at])
    }

    fn recover(&self, bad: BadRow) -> Option<Row> {
        self.schema
            .wanted
            .keeps_bad_rows
            .then(|| Row::bad(Origin::new(self.file, bad.line), bad.row, bad.reason))
    }
}

impl Decoder {
    /// Each part is first tried in its usual form, which is read without leaving registers.
    #[inline(always)]
    fn fill(&self, raw: &RawRow<'_>, row: &mut Row) -> Result<(), RowError> {
        let keys = &self.schema.reading.keys;
        let Wanted { columns, keeps_text, .. } = &self.schema.wanted;
        row.origin = Origin::new(self.file, raw.line());
        row.time = match self.usual_time(raw) {
            Some(time) => time,
            None => self.time(raw)?,
        };
        if keys.len() == 1
            && let Some(key) = self.plain(raw, 1).and_then(Key::short_ascii)
        {
            row.key = key;
        } else if !keys.is_empty() {
            row.key = self.key(raw)?;
        }
        for (at, column) in columns.iter().enumerate() {
            let index = 1 + keys.len() + at;
            if column.kind == Kind::Number
                && let Some(number) = self.usual_number(raw, index)
            {
                row.set(at, number.into());
            } else {
                row.set(at, self.value(raw, index, column.kind)?);
            }
        }
        if *keeps_text {
            row.keep(Whole { text: raw.text().into(), fault: None });
        }
        Ok(())
    }

    #[inline(always)]
    fn plain<'a>(&self, raw: &RawRow<'a>, index: usize) -> Option<&'a str> {
        let text = raw.plain(index)?;
        self.schema.seen[index].learn(());
        Some(text)
    }

    #[inline(always)]
    fn usual_time(&self, raw: &RawRow<'_>) -> Option<i64> {
        let stated = &self.schema.reading;
        let text = self
            .plain(raw, TIME)
            .filter(|_| !matches!(stated.time_format, Some(TimeFormat::Pattern(_))))?;
        time::rfc_3339(text.as_bytes(), self.schema.is_utc).or_else(|| {
            let count = Decimal::short(text)?;
            let by_size = || Unit::by_size(count).filter(|&unit| self.format().unit.learn(unit));
            stated.unit.or_else(by_size)?.millis(count)
        })
    }

    #[inline(always)]
    fn usual_number(&self, raw: &RawRow<'_>, index: usize) -> Option<Decimal> {
        let mark = || self.schema.reading.mark.or(self.format().mark.known());
        let number = Decimal::short(self.plain(raw, index)?)?;
        (number.scale == 0 || raw.is_number(index) || mark() == Some(Mark::Point)).then_some(number)
    }

    fn key(&self, raw: &RawRow<'_>) -> Result<Key, RowError> {
        let count = self.schema.reading.keys.len();
        let mut key = KeyBuilder::new(count);
        for index in 1..=count {
            match self.plain(raw, index) {
                Some(text) => key.push(&canonical(text)),
                None => key.push(&canonical(self.field(raw, index)?.as_str())),
            }
        }
        Ok(key.finish())
    }

    fn value(&self, raw: &RawRow<'_>, index: usize, kind: Kind) -> Result<Cell, RowError> {
        let field = self.field(raw, index)?;
        match (kind, field.as_str()) {
            (Kind::Number, _) => self.number(raw, index, &field),
            (Kind::Text, "" | "NA" | "null" | "NULL") => Ok(Cell::Missing),
            (_, text) => Ok(Cell::Text(Box::new(canonical(text).into()))),
        }
    }

    #[inline]
    fn format(&self) -> &InferredFormat {
        &self.schema.inputs[self.file].1
    }

    #[inline(always)]
    fn field<'a>(&self, raw: &RawRow<'a>, index: usize) -> Result<Field<'a>, RowError> {
        let field = raw.field(index);
        match field {
            Field::Absent => self.allow_absence(raw, index)?,
            _ => _ = self.schema.seen[index].learn(()),
        }
        Ok(field)
    }

    /// A row may lack a field that another has. Only a live input may still bring that other.
    #[cold]
    fn allow_absence(&self, raw: &RawRow<'_>, index: usize) -> Result<(), RowError> {
        let Schema { seen, inputs, present, .. } = &*self.schema;
        let is_seen = || seen[index].known().is_some();
        if seen[index]
            .known_after(|| self.each_file().for_each(|file| file.survey(is_seen)))
            .is_some()
        {
            return Ok(());
        }
        let present = present.get_or_init(|| raw.names());
        if inputs.iter().any(|(input, _)| input.is_live()) {
            return Ok(());
        }
        let field = &self.schema.fields[index];
        Err(RowError::Fatal(format!("there is no field {field:?}; the fields are {present:?}")))
    }

    fn time(&self, raw: &RawRow<'_>) -> Result<i64, RowError> {
        let (field, stated, format) = (self.field(raw, TIME)?, &self.schema.reading, self.format());
        let text = field.as_str().trim_ascii();
        let bad = |why: &str| RowError::Bad(self.blame(TIME, text, why));
        let fatal = |why: &str| RowError::Fatal(self.blame(TIME, text, why));
        let written = match &stated.time_format {
            _ if field == Field::Absent => {
                let (field, present) = (&self.schema.fields[TIME], raw.names());
                return Err(RowError::Bad(format!(
                    "there is no field {field:?}; the fields are {present:?}"
                )));
            }
            _ if text.is_empty() => return Err(bad("is not a time")),
            None | Some(TimeFormat::DayFirst | TimeFormat::MonthFirst) => Written::parse(text)
                .ok_or_else(|| bad("is not a time in a known form; give --time-format"))?,
            Some(TimeFormat::Pattern(format)) => Written::Civil(
                Civil::by_format(format, text)
                    .map_err(|error| bad(&format!("does not fit --time-format: {error}")))?,
            ),
        };
        let civil = match written {
            Written::Civil(civil) => civil,
            Written::Epoch(count) => {
                let unit = match (stated.unit, Unit::by_size(count)) {
                    (Some(unit), _) => unit,
                    (_, Some(unit)) if format.unit.learn(unit) => unit,
                    (_, Some(_)) => return Err(fatal("is in another unit than other rows; give --time-unit")),
                    (_, None) => self
                        .settle(|format| &format.unit)
                        .ok_or_else(|| fatal("could be in any unit; give --time-unit s, ms, us or ns, or --time-format"))?,
                };
                return unit.millis(count).ok_or_else(|| bad("is beyond the year 9999"));
            }
            Written::YearLast(day_first, month_first) => {
                let shown = if day_first.is_some() { Order::DayFirst } else { Order::MonthFirst };
                let stated_order = match stated.time_format {
                    Some(TimeFormat::DayFirst) => Some(Order::DayFirst),
                    Some(TimeFormat::MonthFirst) => Some(Order::MonthFirst),
                    _ => None,
                };
                let order = match (stated_order, day_first.xor(month_first)) {
                    (Some(order), _) => order,
                    (_, Some(_)) if format.order.learn(shown) => shown,
                    (_, Some(_)) => {
                        return Err(fatal(
                            "has day and month the other way round from other rows; give --time-format dmy or mdy",
                        ));
                    }
                    (_, None) => self.settle(|format| &format.order).ok_or_else(|| {
                        fatal("may have the day or the month first; give --time-format dmy or mdy")
                    })?,
                };
                let civil = if order == Order::DayFirst { day_first } else { month_first };
                civil.ok_or_else(|| bad("does not fit --time-format"))?
            }
        };
        let (millis, is_ambiguous) =
            civil.instant(&stated.zone.rules).ok_or_else(|| bad("is beyond the year 9999"))?;
        if is_ambiguous {
            self.schema.ambiguous_times.fetch_add(1, Ordering::Relaxed);
        }
        Ok(millis)
    }

    fn number(&self, raw: &RawRow<'_>, index: usize, field: &Field<'_>) -> Result<Cell, RowError> {
        let text = field.as_str().trim_ascii();
        let stated =
            if let Field::Number(_) = field { Some(Mark::Point) } else { self.schema.reading.mark };
        let spelling = match stated {
            Some(mark) => Decimal::parse(text, mark).map(Spelling::Plain),
            None => Spelling::of(text),
        };
        let (mark, number) = match spelling {
            Ok(Spelling::Plain(number)) => return Ok(number.into()),
            Ok(Spelling::Shows(mark, number)) => (mark, number),
            Ok(Spelling::Either(point, comma)) => match self.mark_of_either(raw, text) {
                Some(Mark::Point) => (Mark::Point, point),
                Some(Mark::Comma) => (Mark::Comma, comma),
                None => {
                    let why = "may have decimals or thousands; give --decimal point or comma";
                    return Err(RowError::Fatal(self.blame(index, text, why)));
                }
            },
            Err(_)
                if ["", "NA", "N/A", "null", "NaN", "\\N"]
                    .iter()
                    .any(|word| word.eq_ignore_ascii_case(text)) =>
            {
                return Ok(Cell::Missing);
            }
            Err(why) => return Err(RowError::Bad(self.blame(index, text, why))),
        };
        if !self.format().mark.learn(mark) {
            let why = "has another decimal mark than other rows; give --decimal point or comma";
            return Err(RowError::Fatal(self.blame(index, text, why)));
        }
        Ok(number.into())
    }

    /// Semicolons are how spreadsheets save where the comma is the decimal mark. Anywhere else a
    /// point is one unless the file shows otherwise.
    fn mark_of_either(&self, raw: &RawRow<'_>, text: &str) -> Option<Mark> {
        let usual = text.contains('.').then_some(Mark::Point);
        match raw.delimiter() {
            None | Some(b',') if usual.is_some() => self.format().mark.known().or(usual),
            Some(b';') => self.settle(|format| &format.mark),
            _ => self.settle(|format| &format.mark).or(usual),
        }
    }

    /// What the first telling value of this file shows, or else of any file.
    fn settle<T: Copy + PartialEq>(
        &self,
        inferred: impl Fn(&InferredFormat) -> &Inferred<T>,
    ) -> Option<T> {
        let own = |file: &Self| {
            let inferred = inferred(file.format());
            inferred.known_after(|| file.survey(|| inferred.known().is_some()))
        };
        let borrowed = inferred(&self.schema.borrowed);
        own(self).or_else(|| {
            borrowed.known_after(|| {
                _ = self.each_file().find_map(|file| own(&file)).map(|shown| borrowed.learn(shown))
            })
        })
    }

    fn each_file(&self) -> impl Iterator<Item = Self> {
        (0..self.schema.inputs.len()).map(|file| Self::new(&self.schema, file))
    }

    /// Reads the file from its start until it has shown enough. Its faults are the job's to report.
    fn survey(&self, is_done: impl Fn() -> bool) {
        let input = &self.schema.inputs[self.file].0;
        if input.is_file() && !is_done() {
            Reader::new(input.clone(), Preview(Arc::new(self.clone()))).any(|_| is_done());
        }
    }

    #[cold]
    fn blame(&self, index: usize, value: &str, why: &str) -> String {
        let shown: String = value.chars().take(80).collect();
        let more = if shown.len() < value.len() { "…" } else { "" };
        format!("field {:?}: {shown:?}{more} {why}", self.schema.fields[index])
    }
}

/// The same text whether an accent is stored with its letter or after it.
#[inline]
fn canonical(text: &str) -> Cow<'_, str> {
    if text.is_ascii() { text.into() } else { text.nfc().collect() }
}
