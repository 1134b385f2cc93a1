//! What is wanted of the inputs, and what is known of how they are written.

use std::{
    borrow::Cow,
    iter,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
};

use serde::{Deserialize, Serialize};
use weirline::files::{Field, Input, RawRow};

use super::{
    filter::{Filter, Operand},
    inferred::{Inferred, InferredFormat, SavedFormat},
    reading::{Reading, TimeFormat},
    row::{Origin, Row},
};
use crate::{
    error::Error,
    summary::Location,
    value::decimal::{Decimal, Mark},
};

/// The place in [`Schema::fields`] of the time, or of its first field.
pub const TIME: usize = 0;

/// A field that is read into a cell of the row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub field: String,
    pub kind: Kind,
}

impl Column {
    pub fn new(field: &str, kind: Kind) -> Self {
        Self { field: field.into(), kind }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Number,
    Text,
    /// A number where it is one, and otherwise text.
    Any,
    /// Text that is never missing.
    Label,
}

/// What to take from each row, beside its time and keys.
pub struct Wanted {
    pub columns: Vec<Column>,
    pub keeps_text: bool,
    pub keeps_bad_rows: bool,
}

/// What is wanted of the inputs, and what they have shown of themselves so far.
pub struct Schema {
    pub(super) wanted: Wanted,
    pub reading: Reading,
    pub(super) is_utc: bool,
    /// Whether the time is one field in any known form, which may be quick to read.
    pub(super) may_have_usual_times: bool,
    /// Whether a time may depend on the rows before it.
    pub(super) leaves_times_open: bool,
    /// The numbers among the texts that stand for a missing value.
    pub(super) null_numbers: Vec<Decimal>,
    /// The time's first field, the keys, the columns, the fields of filters, and the time's others.
    pub(super) fields: Vec<String>,
    pub(super) inputs: Vec<(Input, InferredFormat)>,
    /// For an input that shows no unit, order or mark of its own: that of the first input which does.
    pub(super) fallback: InferredFormat,
    /// Whether any row has had the field. JSON has no header to say.
    pub(super) seen: Vec<Inferred<()>>,
    /// The fields of the first row that lacked one.
    pub(super) present: OnceLock<Vec<String>>,
    /// The currency sign of each field, once a value has had one.
    pub(super) currencies: Vec<OnceLock<String>>,
    pub(super) ambiguous_times: AtomicU64,
    /// Where bad rows are kept: whether any row has not been one, and what was wrong with the first.
    pub(super) has_good_row: AtomicBool,
    first_fault: OnceLock<String>,
}

/// One input's inferred format and the fallback format, as a checkpoint holds them.
#[derive(Serialize, Deserialize)]
pub struct SavedFormats {
    own: SavedFormat,
    #[serde(rename = "borrowed")]
    fallback: SavedFormat,
    seen: Vec<bool>,
    currencies: Vec<Option<String>>,
    has_good_row: bool,
}

impl Schema {
    pub fn new(reading: Reading, wanted: Wanted, inputs: &[Input]) -> Result<Arc<Self>, Error> {
        if reading.time.is_empty() {
            return Err(Error::Invalid("no field is named as the time".into()));
        }
        let columns = wanted.columns.iter().map(|column| &column.field);
        let tested = reading.filters.iter().map(|filter| &filter.field);
        let (first, others) = (reading.time.iter().take(1), reading.time.iter().skip(1));
        let fields: Vec<_> = first
            .chain(&reading.keys)
            .chain(columns)
            .chain(tested)
            .chain(others)
            .cloned()
            .collect();
        let number = |text: &String| Decimal::parse(text, Mark::Point).ok();
        Ok(Arc::new(Self {
            seen: fields.iter().map(|_| Inferred::default()).collect(),
            inputs: inputs.iter().map(|input| (input.clone(), InferredFormat::default())).collect(),
            is_utc: reading.zone.rules.to_fixed_offset().is_ok_and(|offset| offset.is_zero()),
            may_have_usual_times: reading.time.len() == 1
                && !matches!(reading.time_format, Some(TimeFormat::Pattern(_))),
            leaves_times_open: reading.date.is_some()
                || reading.zone.rules.to_fixed_offset().is_err(),
            null_numbers: reading.nulls.iter().filter_map(number).collect(),
            currencies: fields.iter().map(|_| OnceLock::new()).collect(),
            has_good_row: AtomicBool::new(false),
            first_fault: OnceLock::new(),
            wanted,
            reading,
            fields,
            fallback: InferredFormat::default(),
            present: OnceLock::new(),
            ambiguous_times: AtomicU64::new(0),
        }))
    }

    fn first_filter(&self) -> usize {
        1 + self.reading.keys.len() + self.wanted.columns.len()
    }

    /// Each filter, with the place of its field.
    pub(super) fn filters(&self) -> impl Iterator<Item = (usize, &Filter)> {
        (self.first_filter()..).zip(&self.reading.filters)
    }

    pub(super) fn time_fields(&self) -> impl Iterator<Item = usize> {
        iter::once(TIME).chain(self.first_filter() + self.reading.filters.len()..self.fields.len())
    }

    /// The fields that are, or may be, numbers.
    pub(super) fn numeric_fields(&self) -> impl Iterator<Item = (usize, Kind)> {
        let columns =
            (1 + self.reading.keys.len()..).zip(self.wanted.columns.iter().map(|it| it.kind));
        let filters = self.filters().filter(|(_, it)| matches!(it.operand, Operand::Number(_)));
        let columns = columns.filter(|(_, kind)| matches!(kind, Kind::Number | Kind::Any));
        columns.chain(filters.map(|(index, _)| (index, Kind::Any)))
    }

    /// The time's fields, joined with a space.
    pub(super) fn time_text<'r>(&self, raw: &RawRow<'r>) -> Cow<'r, str> {
        let text = |index| match raw.field(index) {
            Field::Number(text) | Field::Text(Cow::Borrowed(text)) => text.trim_ascii().into(),
            other => Cow::Owned(other.as_str().trim_ascii().to_owned()),
        };
        // If any part is empty, so is the whole time.
        let join = |all: Cow<'_, str>, next: Cow<'_, str>| match all.is_empty() || next.is_empty() {
            true => Cow::Borrowed(""),
            false => format!("{all} {next}").into(),
        };
        self.time_fields().skip(1).map(text).fold(text(TIME), join)
    }

    pub(super) fn learnt(&self, file: usize) -> SavedFormats {
        SavedFormats {
            own: self.inputs[file].1.save(),
            fallback: self.fallback.save(),
            seen: self.seen.iter().map(|seen| seen.shown().is_some()).collect(),
            currencies: self.currencies.iter().map(|sign| sign.get().cloned()).collect(),
            has_good_row: self.has_good_row.load(Ordering::Relaxed),
        }
    }

    /// Fails if the caller now states another format than rows have been read in.
    pub(super) fn restore_formats(&self, file: usize, learnt: SavedFormats) -> Result<(), String> {
        let format = &self.inputs[file].1;
        format.restore(learnt.own);
        self.fallback.restore(learnt.fallback);
        for (seen, _) in self.seen.iter().zip(learnt.seen).filter(|(_, was_seen)| *was_seen) {
            seen.show(());
        }
        for (currency, sign) in self.currencies.iter().zip(learnt.currencies) {
            sign.into_iter().for_each(|sign| _ = currency.set(sign));
        }
        self.has_good_row.fetch_or(learnt.has_good_row, Ordering::Relaxed);

        let reading = &self.reading;
        let conflicts = [
            ("--decimal", format.mark.contradicts(reading.mark)),
            ("--time-format", format.order.contradicts(reading.order())),
            ("--time-unit", format.unit.contradicts(reading.unit)),
        ];
        conflicts.iter().find(|(_, conflicts)| *conflicts).map_or(Ok(()), |(flag, _)| {
            Err(format!(
                "the checkpoint has rows of {} that were not read as {flag} now says; to start \
                 afresh, use an empty --checkpoint folder",
                self.input_name(file)
            ))
        })
    }

    /// Takes note of rows that come before any is known to be good.
    pub(super) fn note_first_rows(&self, rows: &[Row]) {
        for row in rows {
            let Some(fault) = row.whole().and_then(|whole| whole.fault.as_ref()) else {
                return self.has_good_row.store(true, Ordering::Relaxed);
            };
            self.first_fault.get_or_init(|| format!("{}: {fault}", self.locate(row.origin)));
        }
    }

    /// Whether there have been rows, and all of them bad.
    pub fn has_only_bad_rows(&self) -> bool {
        self.first_fault.get().is_some() && !self.has_good_row.load(Ordering::Relaxed)
    }

    /// Says that no row could be read, and why one could not.
    pub fn no_row_read(&self) -> String {
        let example = self.first_fault.get().map(|fault| format!(": {fault}"));
        format!("no row could be read{}", example.unwrap_or_default())
    }

    pub fn locate(&self, origin: Origin) -> Location {
        Location { file: self.input_name(origin.file()).into(), line: origin.line() }
    }

    pub fn input_name(&self, file: usize) -> &str {
        self.inputs[file].0.name()
    }

    /// How many rows had a time that a clock change skips or repeats.
    pub fn ambiguous_times(&self) -> u64 {
        self.ambiguous_times.load(Ordering::Relaxed)
    }

    /// Names a field that rows have lacked and none has had.
    pub fn unseen_field(&self) -> Option<String> {
        let present = self.present.get()?;
        let (field, _) =
            self.fields.iter().zip(&self.seen).find(|(_, seen)| seen.shown().is_none())?;
        Some(format!("no row has a field {field:?}; the fields are {present:?}"))
    }
}
