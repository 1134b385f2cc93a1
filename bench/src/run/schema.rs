//! What is wanted of the inputs, and what is known of how they are written.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicU64, Ordering},
};

use jiff::tz::TimeZone;
use weirline::files::{FileSource, Input};

use super::{
    decimal::Mark,
    decode::Decoder,
    habit::{Habit, Habits},
    row::Origin,
    time::{Order, Unit},
};

/// How values are written, as far as the user has said.
#[derive(Clone, Debug)]
pub struct Stated {
    pub unit: Option<Unit>,
    pub order: Option<Order>,
    pub time_format: Option<String>,
    pub zone: TimeZone,
    pub mark: Option<Mark>,
}

/// A field that is read into [`Row::values`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub field: String,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Number,
    Text,
    /// Text that is never missing.
    Label,
}

/// What to take from each row.
pub struct Wanted {
    pub time: String,
    pub keys: Vec<String>,
    pub columns: Vec<Column>,
    pub keeps_text: bool,
    pub keeps_bad_rows: bool,
}

/// What is wanted of the inputs, and what they have shown of themselves so far.
pub struct Schema {
    pub(super) wanted: Wanted,
    pub(super) stated: Stated,
    pub(super) is_utc: bool,
    pub(super) fields: Vec<String>,
    pub(super) inputs: Vec<(Input, Habits)>,
    /// Those of the first file that shows any, for files that show none.
    pub(super) borrowed: Habits,
    /// Whether any row has had the field. JSON has no header to say.
    pub(super) seen: Vec<Habit<()>>,
    /// The fields of the first row that lacked one.
    pub(super) present: OnceLock<Vec<String>>,
    pub(super) ambiguous_times: AtomicU64,
}

impl Schema {
    pub fn new(wanted: Wanted, stated: Stated, inputs: &[Input]) -> Arc<Self> {
        let columns = wanted.columns.iter().map(|column| &column.field);
        let fields: Vec<_> =
            [&wanted.time].into_iter().chain(&wanted.keys).chain(columns).cloned().collect();
        Arc::new(Self {
            seen: fields.iter().map(|_| Habit::default()).collect(),
            inputs: inputs.iter().map(|input| (input.clone(), Habits::default())).collect(),
            is_utc: stated.zone.to_fixed_offset().is_ok_and(|offset| offset.is_zero()),
            wanted,
            stated,
            fields,
            borrowed: Habits::default(),
            present: OnceLock::new(),
            ambiguous_times: AtomicU64::new(0),
        })
    }

    /// The decoder for the input at `file`.
    pub fn decoder(self: &Arc<Self>, file: usize) -> Decoder {
        Decoder { schema: self.clone(), file }
    }

    /// A partition for each of the inputs that the schema was made for.
    pub fn sources(self: &Arc<Self>, inputs: Vec<Input>) -> Vec<FileSource<Decoder>> {
        FileSource::each(
            inputs.into_iter().enumerate().map(|(file, input)| (input, self.decoder(file))),
        )
    }

    /// Names a row for a person.
    pub fn locate(&self, origin: Origin) -> String {
        format!("{}, line {}", self.file_name(origin), origin.line())
    }

    pub fn file_name(&self, origin: Origin) -> &str {
        self.input_name(origin.file())
    }

    pub fn input_name(&self, file: usize) -> &str {
        self.inputs[file].0.name()
    }

    /// How many times a clock change has skipped or repeated.
    pub fn ambiguous_times(&self) -> u64 {
        self.ambiguous_times.load(Ordering::Relaxed)
    }

    /// Names a field that rows have lacked and none has had.
    pub fn unseen_field(&self) -> Option<String> {
        let present = self.present.get()?;
        let (field, _) =
            self.fields.iter().zip(&self.seen).find(|(_, seen)| seen.known().is_none())?;
        Some(format!("no row has a field {field:?}; the fields are {present:?}"))
    }
}
