//! The fields of one row, and what the rest of its input says of how they are written.

use std::sync::Arc;

use weirline::files::{BadRow, Decode, Field, RawRow, Reader, RowError};

use super::{
    inferred::{Inferred, InferredFormat},
    preview::preview,
    schema::Schema,
};

/// A row of one of the schema's inputs.
pub struct Fields<'a, 'r> {
    pub schema: &'a Arc<Schema>,
    pub file: usize,
    pub raw: &'a RawRow<'r>,
}

impl<'r> Fields<'_, 'r> {
    #[inline(always)]
    pub fn format(&self) -> &InferredFormat {
        &self.schema.inputs[self.file].1
    }

    /// The quick way to a field's text, unless it is absent, null or has escapes to undo.
    #[inline(always)]
    pub fn plain(&self, index: usize) -> Option<&'r str> {
        let text = self.raw.plain(index)?;
        self.schema.seen[index].show(());
        Some(text)
    }

    #[inline(always)]
    pub fn field(&self, index: usize) -> Result<Field<'r>, RowError> {
        let field = self.raw.field(index);
        match field {
            Field::Absent => self.allow_absence(index)?,
            _ => self.schema.seen[index].show(()),
        }
        Ok(field)
    }

    /// A row may lack a field, provided that some row has it or the input is live and one may come.
    #[cold]
    fn allow_absence(&self, index: usize) -> Result<(), RowError> {
        let Schema { seen, inputs, present, .. } = &**self.schema;
        let is_seen = || seen[index].shown().is_some();
        let search = || (0..inputs.len()).for_each(|file| self.survey(file, is_seen));
        if seen[index].shown_after(search).is_some() {
            return Ok(());
        }
        let present = present.get_or_init(|| self.raw.names());
        if inputs.iter().any(|(input, _)| input.is_live()) {
            return Ok(());
        }
        let field = &self.schema.fields[index];
        Err(RowError::Fatal(format!("there is no field {field:?}; the fields are {present:?}")))
    }

    /// What the first unambiguous value of this input shows.
    pub fn own<T: Copy + PartialEq>(&self, pick: impl Pick<T>) -> Option<T> {
        // A followed file may have been rotated away with its unambiguous value.
        let is_file = self.schema.inputs[self.file].0.is_file();
        self.shown(self.file, pick).or(pick(self.format()).used().filter(|_| is_file))
    }

    /// What the first unambiguous value of this input shows, or else of any input.
    pub fn settle<T: Copy + PartialEq>(&self, pick: impl Pick<T>) -> Option<T> {
        let fallback = pick(&self.schema.fallback);
        let search = || {
            let first = (0..self.schema.inputs.len()).find_map(|file| self.shown(file, pick));
            first.into_iter().for_each(|shown| fallback.show(shown));
        };
        self.own(pick).or_else(|| fallback.shown_after(search))
    }

    fn shown<T: Copy + PartialEq>(&self, file: usize, pick: impl Pick<T>) -> Option<T> {
        let inferred = pick(&self.schema.inputs[file].1);
        inferred.shown_after(|| self.survey(file, || inferred.shown().is_some()))
    }

    /// Reads a file from its start until it has shown enough. Its faults are the job's to report.
    fn survey(&self, file: usize, is_done: impl Fn() -> bool) {
        let input = &self.schema.inputs[file].0;
        if input.is_file() && !is_done() {
            Reader::new(input.clone(), Survey { schema: self.schema.clone(), file })
                .any(|_| is_done());
        }
    }

    /// Says what is wrong with the value of a field.
    #[cold]
    pub fn fault(&self, index: usize, value: &str, why: &str) -> String {
        let shown: String = value.chars().take(80).collect();
        let more = if shown.len() < value.len() { "…" } else { "" };
        format!("field {:?}: {shown:?}{more} {why}", self.schema.fields[index])
    }
}

/// Selects one setting of an inferred format: its unit, order or mark.
pub trait Pick<T>: Fn(&InferredFormat) -> &Inferred<T> + Copy {}

impl<T, F: Fn(&InferredFormat) -> &Inferred<T> + Copy> Pick<T> for F {}

/// Learns from each well-formed row, and decodes none.
struct Survey {
    schema: Arc<Schema>,
    file: usize,
}

impl Decode for Survey {
    type Record = ();

    fn fields(&self) -> &[String] {
        &self.schema.fields
    }

    fn exact_json_names(&self) -> bool {
        self.schema.reading.exact_names
    }

    fn decode(&self, raw: &RawRow<'_>) -> Result<(), RowError> {
        preview(&self.schema, self.file, raw);
        Ok(())
    }

    fn recover(&self, _: BadRow) -> Option<()> {
        Some(())
    }
}
