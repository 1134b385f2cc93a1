//! Results as lines of text.

use std::io::Write;

use weirline::{
    BoxError, Window,
    files::{Csv, Encode},
};

use crate::{
    query::Query,
    value::{Value, WindowResult},
    zone::Zone,
};

/// The format of results.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Fields between commas, under a header.
    #[default]
    Csv,
    /// Fields between tabs, under a header.
    Tsv,
    /// One JSON object a line.
    Jsonl,
}

/// How results are written as text.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Style {
    /// The format.
    pub format: Format,
    /// Times are milliseconds since 1970, and not RFC 3339.
    pub epoch_ms: bool,
    /// No apostrophe goes before text that a spreadsheet would run as a formula.
    pub verbatim: bool,
}

pub struct Writer {
    /// The keys, the two bounds and the measures.
    names: Vec<String>,
    keys: usize,
    style: Style,
    zone: Zone,
    /// What comes before each field.
    leads: Vec<Vec<u8>>,
    /// The last window and its two fields, which as a rule the next result shares.
    window: Option<(Window, Vec<u8>)>,
}

impl Writer {
    pub fn new(query: &Query, style: Style) -> Self {
        let lead = |(index, name): (usize, &String)| match (style.format, index) {
            (Format::Csv | Format::Tsv, 0) => String::new(),
            (Format::Csv, _) => ",".into(),
            (Format::Tsv, _) => "\t".into(),
            (Format::Jsonl, 0) => format!("{{{}:", serde_json::json!(name)),
            (Format::Jsonl, _) => format!(",{}:", serde_json::json!(name)),
        };
        let names = query.column_names();
        let leads = names.iter().enumerate().map(lead).map(String::into_bytes).collect();
        let (keys, zone) = (query.reading.keys.len(), query.reading.zone.clone());
        Self { names, keys, style, zone, leads, window: None }
    }

    fn write_text(&self, text: &str, out: &mut Vec<u8>) {
        if self.style.format == Format::Jsonl {
            return serde_json::to_writer(out, text).expect("a string can be written to memory");
        }
        let (csv, start) =
            (if self.style.verbatim { Csv::verbatim() } else { Csv::default() }, out.len());
        csv.write_field(text, out);
        // Tools that split at tabs know no quotes, so a comma alone does not get any.
        if self.style.format == Format::Tsv
            && out.get(start) == Some(&b'"')
            && !text.contains(['\t', '"', '\n', '\r'])
        {
            out.pop();
            out.remove(start);
        }
    }

    #[inline]
    fn write_value(&self, column: usize, value: &Value, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.leads[column]);
        match value {
            Value::Missing if self.style.format == Format::Jsonl => out.extend(b"null"),
            Value::Missing => {}
            Value::Count(count) => out.extend(itoa::Buffer::new().format(*count).as_bytes()),
            Value::Number(number) => number.write(out),
            // Writing to memory cannot fail.
            Value::Float(float) => _ = write!(out, "{float}"),
            Value::Time(time) if self.style.epoch_ms => _ = write!(out, "{time}"),
            Value::Time(time) => self.write_text(&self.zone.format(*time), out),
            Value::Text(text) => self.write_text(text, out),
        }
    }

    fn write_name_or_key(&self, column: usize, text: &str, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.leads[column]);
        self.write_text(text, out);
    }

    fn bounds(&self, window: Window) -> Vec<u8> {
        let mut out = Vec::new();
        for (bound, column) in [window.start, window.end].into_iter().zip(self.keys..) {
            // The window of all time has no bounds.
            let is_bound = bound != i64::MIN && bound != i64::MAX;
            self.write_value(
                column,
                &if is_bound { Value::Time(bound) } else { Value::Missing },
                &mut out,
            );
        }
        out
    }
}

impl Encode<WindowResult> for Writer {
    fn encode(
        &mut self,
        results: &[WindowResult],
        is_first: bool,
        out: &mut Vec<u8>,
    ) -> Result<(), BoxError> {
        let is_json = self.style.format == Format::Jsonl;
        if is_first && !is_json {
            for (column, name) in self.names.iter().enumerate() {
                self.write_name_or_key(column, name, out);
            }
            out.push(b'\n');
        }
        for result in results {
            result.key.each_field(self.keys, |at, field| self.write_name_or_key(at, field, out));
            let known = self.window.take().filter(|(window, _)| *window == result.window);
            let window = known.unwrap_or_else(|| (result.window, self.bounds(result.window)));
            out.extend_from_slice(&self.window.insert(window).1);
            for (value, column) in result.value.iter().zip(self.keys + 2..) {
                self.write_value(column, value, out);
            }
            out.extend_from_slice(if is_json { b"}\n" } else { b"\n" });
        }
        Ok(())
    }
}
