//! Durations as people type them.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

use crate::error::ParseError;

const UNITS: [(&str, u64); 5] =
    [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];
const EXPECTED: &str = "expected a duration such as 10s, 5min, 1h30m or \"1 minute\"";

/// Reads a whole number of milliseconds, written as `200ms`, `1.5s`, `1h30m`, `1 minute` or `PT1M`.
/// A day is 24 hours.
pub fn parse(text: &str) -> Result<Duration, ParseError> {
    let millis = u64::try_from(parse_signed(text)?);
    millis.map(weirline::millis).map_err(|_| ParseError::new("a duration cannot be negative"))
}

/// As [`parse`], for one that cannot be zero.
pub fn parse_positive(text: &str) -> Result<Duration, ParseError> {
    Some(parse(text)?)
        .filter(|duration| !duration.is_zero())
        .ok_or_else(|| ParseError::new("the duration must be greater than zero"))
}

/// As [`parse`], in milliseconds that may be negative.
pub fn parse_signed(text: &str) -> Result<i64, ParseError> {
    let duration = span(text)?
        .to_duration(SpanRelativeTo::days_are_24_hours())
        .map_err(|_| ParseError::new("months and years have no fixed length; give days"))?;
    if duration.subsec_nanos() % 1_000_000 != 0 {
        return Err(ParseError::new("a duration must be a whole number of milliseconds"));
    }
    // A span is at most 20,000 years of each unit.
    Ok(duration.as_millis() as i64)
}

/// The units that `text` names, which may be those of the calendar.
pub(crate) fn span(text: &str) -> Result<Span, ParseError> {
    let text = text.trim();
    if text.strip_suffix('M').is_some_and(|count| count.trim().parse::<f64>().is_ok()) {
        return Err(ParseError::new("M may be minutes or months; write min or mo"));
    }
    let text = text.to_ascii_lowercase();
    // jiff takes no fraction of a day or a week, and wants a digit before the point.
    let (count, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let fractional = || {
        let one = format!("1{unit}").parse::<Span>().ok()?;
        let one = one.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
        let nanos = count.trim().parse::<f64>().ok()? * one.as_nanos() as f64;
        Span::new().try_microseconds((nanos / 1000.0).round() as i64).ok()
    };
    match text.parse() {
        Ok(span) => Ok(span),
        Err(_) if text == "0" => Ok(Span::new()),
        Err(_) => fractional().ok_or_else(|| ParseError::new(EXPECTED)),
    }
}

/// Writes a duration as [`parse`] reads it, in one unit.
pub fn show(duration: Duration) -> String {
    let millis = duration.as_millis() as u64;
    let fits = |&(_, scale): &(&str, u64)| millis >= scale && millis.is_multiple_of(scale);
    let (unit, scale) = UNITS.into_iter().find(fits).unwrap_or(("ms", 1));
    format!("{}{unit}", millis / scale)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_people_type_them() {
        for (texts, ms) in [
            (&["0", "0s"][..], 0),
            (&["200ms", "0.2s", ".2s", "200 millis"], 200),
            (&["1.1s"], 1100),
            (&["5m", "5min", "5 minutes", "5 Mins", "PT5M", "00:05:00"], 300_000),
            (&["1h30m", "1.5h", "1.5H", "1 hour 30 minutes", "90 min"], 5_400_000),
            (&["1.5d", "36h", "1d12h", "P1DT12H"], 129_600_000),
            (&["1w", "7 days"], 604_800_000),
        ] {
            for text in texts {
                assert_eq!(parse(text), Ok(weirline::millis(ms)), "{text}");
            }
        }
        for text in ["10", "-1s", "0.5ms", "s", "1mo", "5M", "NaNs", "99999999999999999999d"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
