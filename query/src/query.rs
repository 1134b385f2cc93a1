//! What to compute.

use std::time::Duration;

use jiff::tz::TimeZone;

use crate::{
    aggregate::Measure,
    error::Error,
    mode::Mode,
    read::Reading,
    window::{WindowSpec, Windowing},
};

/// Aggregates over windows of event time. [`spawn`](Self::spawn) or [`collect`](Self::collect)
/// runs it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Query {
    /// The time, the keys, and how they are written.
    pub reading: Reading,
    /// The windows.
    pub window: WindowSpec,
    /// How much later on the clock the windows start, in milliseconds. Earlier if negative.
    pub offset_ms: i64,
    /// Whether to give a key's empty windows between its first and its last.
    pub fill: bool,
    /// The aggregates. By default the count.
    pub measures: Vec<Measure>,
    /// How far the watermark trails the largest time. With `None`, nothing is late and every window
    /// fires at the end of input.
    pub max_delay: Option<Duration>,
    /// How long after its end a window takes rows, and fires again for each.
    pub allowed_lateness: Duration,
    /// How long a quiet partition may hold the watermark back.
    pub idle_timeout: Option<Duration>,
    /// When watermarks are sent.
    pub mode: Mode,
    /// Splits each input into partitions with their own watermarks.
    pub partition_by: Option<PartitionBy>,
    /// Worker threads. By default one for each core.
    pub workers: Option<usize>,
}

/// A field whose values are partitions, such as the devices that share a file.
#[derive(Clone, Debug)]
pub struct PartitionBy {
    /// The field.
    pub field: String,
    /// How many values it has in one input.
    pub count: usize,
}

impl Query {
    /// Counts the rows in each window.
    pub fn new(reading: Reading, window: WindowSpec) -> Self {
        Self {
            reading,
            window,
            offset_ms: 0,
            fill: false,
            measures: vec![Measure::count()],
            max_delay: None,
            allowed_lateness: Duration::ZERO,
            idle_timeout: None,
            mode: Mode::Punctuated,
            partition_by: None,
            workers: None,
        }
    }

    /// The names of a result's keys, its two bounds and its values. A key whose name is taken gets
    /// `key_` in front.
    pub fn column_names(&self) -> Vec<String> {
        let mut names = vec!["window_start".to_owned(), "window_end".to_owned()];
        names.extend(self.measures.iter().map(|measure| measure.name().to_owned()));
        for (index, key) in self.reading.keys.iter().enumerate() {
            let mut name = key.clone();
            while names.contains(&name) {
                name.insert_str(0, "key_");
            }
            names.insert(index, name);
        }
        names
    }

    pub(crate) fn windowing(&self) -> Result<Windowing, Error> {
        // In release 0.1.0, only days followed the zone.
        let ignores_zone = self.reading.is_of_first_release && self.window != WindowSpec::Day;
        let zone = if ignores_zone { TimeZone::UTC } else { self.reading.zone.rules.clone() };
        Windowing::new(self.window, zone, self.offset_ms)
            .map_err(|error| Error::Invalid(error.to_string()))
    }

    /// How many partitions each input is.
    pub(crate) fn partitions(&self) -> usize {
        self.partition_by.as_ref().map_or(1, |by| by.count)
    }
}
