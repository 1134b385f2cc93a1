//! What a profile holds.

use serde::Serialize;

use super::disorder::{DELAYS, Disorder, DistantRow};
use crate::read::schema::Schema;

/// The most bars of the histogram.
const BARS: usize = 12;

/// The disorder of some inputs. A row is *behind* if its time is less than the largest before it
/// in its input.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Profile {
    /// Rows read.
    pub rows: u64,
    /// Rows that are behind.
    pub behind: u64,
    /// The median of how far those are behind, to four digits.
    pub p50_ms: u64,
    /// The 90th percentile.
    pub p90_ms: u64,
    /// The 99th percentile.
    pub p99_ms: u64,
    /// The most, exactly.
    pub max_ms: u64,
    /// Rows that could not be read.
    pub bad_rows: u64,
    /// The least and the largest time.
    #[serde(skip)]
    pub span: Option<(i64, i64)>,
    /// The number of keys, up to [`MOST_KEYS`](super::MOST_KEYS), if there are key fields.
    pub keys: Option<usize>,
    /// The exponent of the Zipf law under which the busiest key would have the share that it has.
    #[serde(skip)]
    pub skew: f64,
    /// The rows that are behind, by how far.
    pub histogram: Vec<Bar>,
    /// The rows furthest behind, and the one that jumped furthest ahead.
    #[serde(skip)]
    pub outliers: Vec<Outlier>,
    /// Some delays, up to the least that loses no row.
    pub delays: Vec<Loss>,
    /// False where the losses are upper bounds.
    pub exact: bool,
}

/// The rows that are further behind than those of the bar before.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Bar {
    /// How far they are behind at most.
    pub up_to_ms: u64,
    /// How many there are.
    pub rows: u64,
}

/// A row that is far from the largest time before it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outlier {
    /// The name of its input.
    pub file: String,
    /// The line on which it starts.
    pub line: u64,
    /// Its time.
    pub time: i64,
    /// From the largest earlier time: negative for a row that is behind it.
    pub ahead_ms: i64,
}

/// What one delay of the watermark would cost.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Loss {
    /// The delay.
    pub max_delay_ms: u64,
    /// The rows that would be late.
    pub lost: u64,
}

impl Profile {
    pub(super) fn new(
        disorder: &Disorder,
        schema: &Schema,
        bad_rows: u64,
        delays: Vec<Loss>,
        exact: bool,
    ) -> Self {
        let outlier = |distant: &DistantRow, sign: i64| Outlier {
            file: schema.input_name(distant.origin.file()).into(),
            line: distant.origin.line(),
            time: distant.time,
            ahead_ms: sign * distant.distance as i64,
        };
        let behind = disorder.furthest_behind.iter().map(|distant| outlier(distant, -1));
        // A jump matters only if rows stay behind it.
        let ahead = disorder.furthest_ahead.iter().filter(|_| disorder.behind.max > 0);
        let has_keys = !schema.reading.keys.is_empty();
        Self {
            rows: disorder.rows,
            behind: disorder.behind.above(0),
            p50_ms: disorder.percentile(0.5),
            p90_ms: disorder.percentile(0.9),
            p99_ms: disorder.percentile(0.99),
            max_ms: disorder.behind.max,
            bad_rows,
            span: disorder.span,
            keys: has_keys.then_some(disorder.keys.len()),
            skew: if has_keys && disorder.rows > 0 { disorder.skew() } else { 0.0 },
            histogram: histogram(disorder),
            outliers: behind.chain(ahead.map(|distant| outlier(distant, 1))).collect(),
            delays,
            exact,
        }
    }
}

fn histogram(disorder: &Disorder) -> Vec<Bar> {
    let delay_counts = &disorder.behind;
    let first = (0..DELAYS.len())
        .rfind(|&step| delay_counts.above(step) == delay_counts.above(0))
        .unwrap_or(0);
    let last = DELAYS.partition_point(|&delay| delay < delay_counts.max);
    let stride = last.saturating_sub(first).div_ceil(BARS).max(1);
    let bar = |from: usize| {
        let to = Some(from + stride).filter(|&to| to < last);
        let rows = delay_counts.above(from) - to.map_or(0, |to| delay_counts.above(to));
        Bar { up_to_ms: to.map_or(delay_counts.max, |to| DELAYS[to]), rows }
    };
    (first..last).step_by(stride).map(bar).collect()
}
