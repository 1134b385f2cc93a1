//! Results as lines of CSV or JSON.

use compact_str::CompactString;
use jiff::tz::TimeZone;
use weirline::{
    BoxError,
    files::{Csv, Encode},
    window::{Window, Windowed},
};

use super::{key::Key, time};

pub type Outcome = Windowed<Key, CompactString>;

pub struct Results {
    /// The keys, the two bounds and the measures.
    names: Vec<String>,
    keys: usize,
    /// `None` for JSON.
    csv: Option<Csv>,
    /// `None` for epoch milliseconds.
    zone: Option<TimeZone>,
    /// What comes before each field.
    leads: Vec<Vec<u8>>,
    /// The last window and its two fields, which as a rule the next result shares.
    window: Option<(Window, Vec<u8>)>,
}

impl Results {
    pub fn new(names: Vec<String>, keys: usize, csv: Option<Csv>, zone: Option<TimeZone>) -> Self {
        let lead = |(index, name): (usize, &String)| match (csv, index) {
            (Some(_), 0) => String::new(),
            (Some(_), _) => ",".into(),
            (None, 0) => format!("{{{}:", serde_json::json!(name)),
            (None, _) => format!(",{}:", serde_json::json!(name)),
        };
        let leads = names.iter().enumerate().map(lead).map(String::into_bytes).collect();
        Self { names, keys, csv, zone, leads, window: None }
    }

    fn write_text(&self, column: usize, text: &str, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.leads[column]);
        match self.csv {
            Some(csv) => csv.write_field(text, out),
            None => serde_json::to_writer(out, text).expect("a string can be written to memory"),
        }
    }

    fn write_number(&self, column: usize, number: &str, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.leads[column]);
        let is_null = number.is_empty() && self.csv.is_none();
        out.extend_from_slice(if is_null { "null" } else { number }.as_bytes());
    }

    fn bounds(&self, window: Window) -> Vec<u8> {
        let mut out = Vec::new();
        for (bound, column) in [window.start, window.end].into_iter().zip(self.keys..) {
            match &self.zone {
                Some(zone) => self.write_text(column, &time::format(bound, zone), &mut out),
                None => self.write_number(column, itoa::Buffer::new().format(bound), &mut out),
            }
        }
        out
    }
}

impl Encode<Outcome> for Results {
    fn encode(
        &mut self,
        results: &[Outcome],
        is_first: bool,
        out: &mut Vec<u8>,
    ) -> Result<(), BoxError> {
        if is_first && self.csv.is_some() {
            self.names
                .iter()
                .enumerate()
                .for_each(|(column, name)| self.write_text(column, name, out));
            out.push(b'\n');
        }
        for result in results {
            result.key.each_field(self.keys, |column, field| self.write_text(column, field, out));
            let known = self.window.take().filter(|(window, _)| *window == result.window);
            let window = known.unwrap_or_else(|| (result.window, self.bounds(result.window)));
            out.extend_from_slice(&self.window.insert(window).1);
            for (number, column) in result.value.split(',').zip(self.keys + 2..) {
                self.write_number(column, number, out);
            }
            out.extend_from_slice(if self.csv.is_some() { b"\n" } else { b"}\n" });
        }
        Ok(())
    }
}
