//! What is wanted of the inputs, and what is known of how they are written.

use std::{
    fmt,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
};

use weirline::files::Input;

use super::{
    inferred::{Inferred, InferredFormat},
    reading::Reading,
    row::Origin,
};

/// Where a row is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    /// The name of its input.
    pub file: String,
    /// The line on which it starts, counted from 1.
    pub line: u64,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, line {}", self.file, self.line)
    }
}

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
    pub(super) fields: Vec<String>,
    pub(super) inputs: Vec<(Input, InferredFormat)>,
    /// Those of the first file that shows any, for files that show none.
    pub(super) borrowed: InferredFormat,
    /// Whether any row has had the field. JSON has no header to say.
    pub(super) seen: Vec<Inferred<()>>,
    /// The fields of the first row that lacked one.
    pub(super) present: OnceLock<Vec<String>>,
    pub(super) ambiguous_times: AtomicU64,
}

impl Schema {
    pub fn new(reading: Reading, wanted: Wanted, inputs: &[Input]) -> Arc<Self> {
        let columns = wanted.columns.iter().map(|column| &column.field);
        let fields: Vec<_> =
            [&reading.time].into_iter().chain(&reading.keys).chain(columns).cloned().collect();
        Arc::new(Self {
            seen: fields.iter().map(|_| Inferred::default()).collect(),
            inputs: inputs.iter().map(|input| (input.clone(), InferredFormat::default())).collect(),
            is_utc: reading.zone.rules.to_fixed_offset().is_ok_and(|offset| offset.is_zero()),
            wanted,
            reading,
            fields,
            borrowed: InferredFormat::default(),
            present: OnceLock::new(),
            ambiguous_times: AtomicU64::new(0),
        })
    }

    pub fn locate(&self, origin: Origin) -> Location {
        Location { file: self.input_name(origin.file()).into(), line: origin.line() }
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
