//! Makes a [`Row`] of a row's fields.

use std::{cmp::Ordering, sync::Arc};

use weirline::files::{BadRow, Decode, FileSource, RawRow, RowError};

use super::{
    fields::Fields,
    filter::{Filter, Operand},
    preview::preview,
    row::{Cell, Origin, Row, Whole},
    schema::{Kind, Schema, TIME, Wanted},
    times::Time,
    values::canonical,
};
use crate::{
    time::{Civil, Instant},
    value::key::{Key, KeyBuilder},
};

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
        preview(&self.schema, self.file, raw);
    }

    /// Files are decoded with `decode_into`. This is for messages, which come in order.
    fn decode(&self, raw: &RawRow<'_>) -> Result<Row, RowError> {
        self.preview(raw);
        let mut row = Row::default();
        Fields { schema: &self.schema, file: self.file, raw }.fill(&mut row).map(|()| row)
    }

    #[inline(always)]
    fn decode_into(&self, raw: &RawRow<'_>, rows: &mut Vec<Row>) -> Result<(), RowError> {
        let at = rows.len();
        rows.resize_with(at + 1, Row::default);
        Fields { schema: &self.schema, file: self.file, raw }.fill(&mut rows[at])
    }

    fn recover(&self, bad: BadRow) -> Option<Row> {
        let row = || Row::bad(Origin::new(self.file, bad.line), bad.row, bad.reason);
        self.schema.wanted.keeps_bad_rows.then(row)
    }
}

impl Fields<'_, '_> {
    /// A copy to pass to code that is not inlined, so that the original can stay in registers.
    #[inline(always)]
    fn copy(&self) -> Self {
        Self { ..*self }
    }

    /// Each part is first tried in its usual form.
    #[inline(always)]
    fn fill(&self, row: &mut Row) -> Result<(), RowError> {
        let Wanted { columns, keeps_text, .. } = &self.schema.wanted;
        let keys = self.schema.reading.keys.len();
        row.origin = Origin::new(self.file, self.raw.line());
        if !self.schema.reading.filters.is_empty() && !self.copy().passes()? {
            return self.copy().fill_filtered(row);
        }
        match self.usual_time() {
            Some(time) => row.time = time,
            None => self.copy().fill_time(row)?,
        }
        if keys == 1
            && let Some(key) = self.plain(1).and_then(Key::short_ascii)
        {
            row.key = key;
        } else if keys > 0 {
            row.key = self.copy().key()?;
        }
        for (at, column) in columns.iter().enumerate() {
            let index = 1 + keys + at;
            if column.kind == Kind::Number
                && let Some(number) = self.usual_number(index)
            {
                row.set(at, number.into());
            } else {
                row.set(at, self.copy().cell(index, column.kind)?);
            }
        }
        if *keeps_text {
            row.keep(Whole { text: self.raw.text().into(), fault: None });
        }
        Ok(())
    }

    #[inline(never)]
    fn fill_time(&self, row: &mut Row) -> Result<(), RowError> {
        let civil = match self.time()? {
            Time::Millis(time) => {
                row.time = time;
                return Ok(());
            }
            Time::Civil(civil) => civil,
        };
        match civil.instant(&self.schema.reading.zone.rules) {
            Some(Instant::One(time)) if civil.lack.is_none() => row.time = time,
            Some(_) => row.leave_time_open(civil),
            None => {
                let text = self.schema.time_text(self.raw);
                return Err(RowError::Bad(self.fault(TIME, &text, "is beyond the year 9999")));
            }
        }
        Ok(())
    }

    /// A row that a filter drops still moves the watermark of its partition. Nothing else of it
    /// matters, so it is not a bad row even if it has no time.
    #[inline(never)]
    fn fill_filtered(&self, row: &mut Row) -> Result<(), RowError> {
        row.origin = row.origin.filtered();
        match self.usual_time() {
            Some(time) => row.time = time,
            None => self.fill_time(row).unwrap_or_else(|_| row.time = Row::NO_TIME),
        }
        let columns = &self.schema.wanted.columns;
        if columns.last().is_some_and(|column| column.kind == Kind::Label) {
            let last = columns.len() - 1;
            (0..last).for_each(|at| row.set(at, Cell::Missing));
            row.set(last, self.cell(1 + self.schema.reading.keys.len() + last, Kind::Label)?);
        }
        Ok(())
    }

    fn key(&self) -> Result<Key, RowError> {
        let count = self.schema.reading.keys.len();
        let mut key = KeyBuilder::new(count);
        for index in 1..=count {
            match self.plain(index) {
                Some(text) => key.push(&canonical(text)),
                None => key.push(&canonical(self.field(index)?.as_str())),
            }
        }
        Ok(key.finish())
    }

    /// A row that fails one filter is dropped, even if another cannot read its field.
    #[inline(never)]
    fn passes(&self) -> Result<bool, RowError> {
        let mut outcome = Ok(true);
        let mut fails = false;
        // Each field is looked at, so that one which no row has is reported.
        for (index, filter) in self.schema.filters() {
            match self.compare(index, filter) {
                Ok(ordering) => fails |= !ordering.is_some_and(|ordering| filter.passes(ordering)),
                Err(fatal @ RowError::Fatal(_)) => return Err(fatal),
                Err(bad) => outcome = outcome.and(Err(bad)),
            }
        }
        if fails { Ok(false) } else { outcome }
    }

    /// How a field compares with a filter's value. `None` if it is missing, and so neither less
    /// nor greater.
    fn compare(&self, index: usize, filter: &Filter) -> Result<Option<Ordering>, RowError> {
        let field = self.field(index)?;
        let text = field.as_str();
        let as_text = (*canonical(text)).cmp(&filter.value);
        if filter.is_equality() {
            let is_equal = as_text.is_eq()
                || match filter.operand {
                    Operand::Number(value) => self.number_or_text(&field) == Some(value),
                    Operand::Time(value) => match self.compare_times(index, text, value) {
                        Err(RowError::Bad(_)) => false,
                        ordering => ordering?.is_eq(),
                    },
                    Operand::Text => false,
                };
            return Ok(Some(if is_equal { Ordering::Equal } else { as_text }));
        }
        Ok(match filter.operand {
            _ if self.is_null(text) => None,
            Operand::Number(value) => {
                let usual = self.usual_number(index).map(|number| Ok(Some(number)));
                usual.unwrap_or_else(|| self.number(index, &field))?.map(|it| it.cmp(&value))
            }
            Operand::Time(value) => Some(self.compare_times(index, text, value)?),
            Operand::Text => Some(as_text),
        })
    }

    fn compare_times(&self, index: usize, text: &str, value: Civil) -> Result<Ordering, RowError> {
        let millis = |civil: Civil| {
            let instant = civil.instant(&self.schema.reading.zone.rules);
            instant.filter(|_| civil.lack == value.lack).map(Instant::first)
        };
        let time = match self.time_of(index, text.trim_ascii())? {
            Time::Millis(time) => Some(time).filter(|_| value.lack.is_none()),
            Time::Civil(civil) => millis(civil),
        };
        let why = "and the value of --where must both have a year and a date, or both lack them";
        let unlike = || RowError::Bad(self.fault(index, text, why));
        time.zip(millis(value)).map(|(time, value)| time.cmp(&value)).ok_or_else(unlike)
    }
}
