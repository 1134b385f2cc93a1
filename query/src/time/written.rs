//! Times as people write them.

use std::ops::Range;

use jiff::{
    ToSpan,
    civil::{Date, Time},
    fmt::strtime::BrokenDownTime,
    tz::Offset,
};

use super::{
    civil::{ANY_YEAR, Civil, MissingPart},
    numeric::{Numeric, time_after_date, time_alone},
};
use crate::value::decimal::{Decimal, Mark};

/// Web servers and `date`, whose times do not simply follow their dates.
const WHOLE_FORMATS: [&str; 5] = [
    "%d/%b/%Y:%H:%M:%S %z",
    "[%d/%b/%Y:%H:%M:%S %z]",
    "%a %b %d %H:%M:%S %z %Y",
    "%a %b %d %H:%M:%S%.f %Y",
    "%a %b %d %I:%M:%S %p %Y",
];
/// Dates with the month in words, which any time may follow. Those without a year come last, since
/// they would take a year for a time.
const DATES: [&str; 13] = [
    "%a, %d %b %Y",
    "%d %b %Y",
    "%d-%b-%Y",
    "%d/%b/%Y",
    "%d %B %Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%b %d %Y",
    "%a %b %d %Y",
    "%Y-%b-%d",
    "%b %d",
    "%a %b %d",
    "%d %b",
];
/// Capitals in a time that name no zone.
const NOT_ZONES: &str = "JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER \
    NOVEMBER DECEMBER MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY SUNDAY";

/// A time as far as its own text tells.
#[derive(Clone, Copy, Debug)]
pub enum Written {
    Epoch(Decimal),
    /// A count such as `1.7E+12`, as a spreadsheet shows one whose last digits it has dropped.
    Rounded(Decimal),
    Numeric(Numeric),
    /// Such as `25-MAR-24`: in a year from 1969 to 2068, and in the year as it is written.
    ShortYear(Civil, Civil),
    /// Such as `25/03/2024 09:00-10:00`, and how it reads if that is an offset.
    RangeOrOffset(Option<Numeric>),
}

impl Written {
    /// The time, and the name of a zone if it has one.
    #[inline]
    pub fn parse(text: &str) -> Option<(Self, Option<&str>)> {
        if let Some(count) = Decimal::short(text) {
            return Some((Self::Epoch(count), None));
        }
        if let Some(numeric) = Self::numeric(text).or_else(|| Self::count(text)) {
            return Some((numeric, None));
        }
        if let Some(midnight) = end_of_day(text) {
            let written = Self::parse(&midnight)?.0.map(next_midnight)?;
            return Some((written, zone_name(text).map(|name| &text[name])));
        }
        if let Some(name) = zone_name(text) {
            let rest = without(text, name.clone());
            return Some((Self::numeric(&rest).or_else(|| Self::wordy(&rest))?, Some(&text[name])));
        }
        Self::wordy(text).map(|written| (written, None)).or_else(|| {
            // A range that cannot be taken for an offset stands for its start.
            let (start, end) = [" - ", "\u{2013}"].iter().find_map(|dash| text.split_once(dash))?;
            // In `2:00 - 3:00 PM` the start may be of either half of the day.
            let has_half = |time: &str| time.trim_end().ends_with(['M', 'm']);
            if has_half(end) && !has_half(start) {
                return None;
            }
            Self::parse(end.trim()).and(Self::parse(start.trim()))
        })
    }

    fn count(text: &str) -> Option<Self> {
        let count = Decimal::parse(text, Mark::Point).or(Decimal::parse(text, Mark::Comma)).ok()?;
        // Java writes a double with no plus sign, and drops nothing but zeros.
        let is_rounded = count.scale < -3 && text.contains('+');
        Some(if is_rounded { Self::Rounded(count) } else { Self::Epoch(count) })
    }

    #[inline]
    fn numeric(text: &str) -> Option<Self> {
        let numeric = Numeric::parse(text);
        if may_be_range(text) {
            return Some(Self::RangeOrOffset(numeric));
        }
        numeric.map(Self::Numeric).or_else(|| {
            let (time, offset) = time_alone(text)?;
            let datetime = Date::constant(ANY_YEAR, 1, 1).to_datetime(time);
            Some(Civil { datetime, offset, lack: Some(MissingPart::Date) }.into())
        })
    }

    fn wordy(text: &str) -> Option<Self> {
        let date_then_time = |format: &str| {
            let (parts, length) = BrokenDownTime::parse_prefix(format, text).ok()?;
            let rest = &text.as_bytes()[length..];
            let (time, offset) = time_after_date(rest)?;
            let date = civil(parts).ok()?;
            let civil = Civil { datetime: date.datetime.date().to_datetime(time), offset, ..date };
            let year = civil.datetime.year();
            if year >= 1000 {
                return Some(civil.into());
            }
            // Only after a day and a month are two digits surely a year.
            let is_short = (0..100).contains(&year) && format.starts_with("%d");
            let datetime = civil.datetime.with().year((year + 31) % 100 + 1969).build().ok()?;
            is_short.then_some(Self::ShortYear(Civil { datetime, ..civil }, civil))
        };
        let whole =
            |format: &str| Some(civil(BrokenDownTime::parse(format, text).ok()?).ok()?.into());
        WHOLE_FORMATS
            .into_iter()
            .find_map(whole)
            .or_else(|| DATES.into_iter().find_map(date_then_time))
    }

    fn map(self, change: impl Fn(Civil) -> Option<Civil>) -> Option<Self> {
        let each = |civil: Option<Civil>| civil.and_then(&change);
        Some(match self {
            Self::Numeric(Numeric::Civil(civil)) => change(civil)?.into(),
            Self::Numeric(Numeric::YearLast(a, b)) => {
                Self::Numeric(Numeric::YearLast(each(a), each(b)))
            }
            Self::Numeric(Numeric::ShortYear(a, b)) => {
                Self::Numeric(Numeric::ShortYear(each(a), each(b)))
            }
            Self::ShortYear(a, b) => Self::ShortYear(change(a)?, change(b)?),
            Self::Epoch(_) | Self::Rounded(_) | Self::RangeOrOffset(_) => self,
        })
    }
}

impl From<Civil> for Written {
    fn from(civil: Civil) -> Self {
        Self::Numeric(Numeric::Civil(civil))
    }
}

/// Reads `text` by a strftime `format`, with the name of a zone for `%Z`. A `*` at the end of the
/// format stands for the rest of the text.
pub fn by_format<'a>(format: &str, text: &'a str) -> Result<(Civil, Option<&'a str>), jiff::Error> {
    if format.contains("%Z") {
        let Some(name) = zone_name(text) else {
            // Zones that have no abbreviation write their offset.
            return by_format(&format.replace("%Z", "%z"), text)
                .or_else(|_| by_format(&format.replace("%Z", "%:::z"), text));
        };
        let (civil, _) = by_format(format.replace("%Z", "").trim(), &without(text, name.clone()))?;
        return Ok((civil, Some(&text[name])));
    }
    let read = |text: &str| match format.strip_suffix('*') {
        Some(start) => civil(BrokenDownTime::parse_prefix(start, text)?.0),
        None => civil(BrokenDownTime::parse(format, text)?),
    };
    let at_end_of_day = || {
        // With no minutes, the hour is the end of the text.
        let hour_alone =
            || Some(format!("{}00", text.strip_suffix("24").filter(|_| format.ends_with("%H"))?));
        next_midnight(read(&end_of_day(text).or_else(hour_alone)?).ok()?)
    };
    read(text).or_else(|error| at_end_of_day().ok_or(error)).map(|civil| (civil, None))
}

fn civil(mut parts: BrokenDownTime) -> Result<Civil, jiff::Error> {
    if parts.timestamp().is_some() || parts.iana_time_zone().is_some() {
        let instant = parts.timestamp().map_or_else(
            || parts.to_zoned_datetime().map(|it| it.timestamp()),
            |_| parts.to_timestamp(),
        )?;
        return Ok(Civil::new(Offset::UTC.to_datetime(instant), Some(Offset::UTC)));
    }
    let has_year = parts.year().or(parts.iso_week_year()).is_some();
    let has_day = parts.day().is_some() || parts.day_of_year().is_some();
    let lack = match (has_year, parts.month(), has_day) {
        (false, Some(_), true) => Some(MissingPart::Year),
        (false, None, false) if parts.hour().is_some() => Some(MissingPart::Date),
        _ => None,
    };
    if lack.is_some() {
        parts.set_year(Some(ANY_YEAR))?;
        parts.set_month(parts.month().or(Some(1)))?;
        parts.set_weekday(None);
    }
    if parts.month().is_some() && !has_day {
        parts.set_day(Some(1))?;
    }
    Ok(Civil { datetime: parts.to_datetime()?, offset: parts.offset(), lack })
}

/// `text` with 00:00 in place of 24:00, if it has that hour.
fn end_of_day(text: &str) -> Option<String> {
    let (before, after) = text.split_once("24:00")?;
    let is_hour =
        !before.ends_with(|letter: char| letter.is_ascii_digit() || "+-:".contains(letter));
    is_hour.then(|| format!("{before}00:00{after}"))
}

/// The midnight that ends the day which `start` begins.
fn next_midnight(start: Civil) -> Option<Civil> {
    let datetime = start.datetime.checked_add(1.day()).ok().filter(|it| it.time() == Time::MIN)?;
    Some(Civil { datetime, ..start })
}

/// Where `text` has an abbreviation such as `CEST`, or ends in a name such as `Europe/Paris`.
fn zone_name(text: &str) -> Option<Range<usize>> {
    let last_word = text.rsplit(' ').next()?;
    if last_word.contains('/') && !last_word.contains(|letter: char| letter.is_ascii_digit()) {
        return Some(text.len() - last_word.len()..text.len());
    }
    let name = text.rsplit(|letter: char| !letter.is_ascii_alphabetic()).find(|word| {
        (3..=5).contains(&word.len())
            && word.bytes().all(|letter| letter.is_ascii_uppercase())
            && !NOT_ZONES.split(' ').any(|name| name.starts_with(word))
    })?;
    text.rfind(name).map(|start| start..start + name.len())
}

fn without(text: &str, part: Range<usize>) -> String {
    [text[..part.start].trim_end(), &text[part.end..]].concat().trim().into()
}

/// Whether `text` ends as in `09:00-10:00`, `0900-1000` or `09:00:00-10:00:00`, and that is not
/// plainly a time and its offset.
#[inline]
fn may_be_range(text: &str) -> bool {
    let Some((date, times)) = text.rsplit_once([' ', 'T']) else { return false };
    let Some((start, end)) = times.split_once('-') else { return false };
    // An offset has no seconds, and the times of a range are written alike.
    let has_seconds = |time: &str| time.len() > 5;
    if has_seconds(start) != has_seconds(end) {
        return false;
    }
    let clock = |time: &str| match time {
        "24:00" | "2400" | "24:00:00" => Some(Time::MAX),
        _ => time_after_date(format!(" {time}").as_bytes()).map(|(time, _)| time),
    };
    let Some((from, to)) = clock(start).zip(clock(end)) else { return false };
    let is_year_first = date.bytes().take_while(u8::is_ascii_digit).count() >= 4;
    if text[date.len()..].starts_with('T') {
        // No zone is further west than this.
        to > Time::constant(12, 0, 0, 0)
    } else {
        !is_year_first || to > from || to == Time::MIN
    }
}

/// Whether `text` is a time or a count in a form that is read without a format.
pub fn is_time(text: &str) -> bool {
    Written::parse(text).is_some()
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;

    use super::*;
    use crate::time::{Unit, compact_date, hour_format, rfc_3339};

    fn read(text: &str) -> Option<String> {
        let (written, zone) = Written::parse(text)?;
        let civil = match written {
            Written::Epoch(count) => {
                match Unit::by_size(count).filter(|_| hour_format(count).is_none()) {
                    Some(unit) => {
                        return Some(crate::zone::Zone::default().format(unit.millis(count)?));
                    }
                    None => compact_date(count)?,
                }
            }
            Written::Numeric(Numeric::Civil(civil)) | Written::ShortYear(civil, _) => civil,
            Written::Numeric(Numeric::YearLast(day_first, month_first)) => {
                day_first.xor(month_first)?
            }
            _ => return None,
        };
        let civil = zone.map_or(Some(civil), |name| civil.in_named_zone(name, &TimeZone::UTC))?;
        let instant = civil.instant(&TimeZone::UTC).filter(|_| civil.lack.is_none())?;
        Some(crate::zone::Zone::default().format(instant.first()))
    }

    #[test]
    fn everyday_spellings_give_the_same_instant() {
        for text in [
            "2024-03-25T14:05:00Z",
            "2024-03-25t14:05:00z",
            "2024-03-25 14:05",
            "2024-03-25 14:05:00 UTC",
            "2024-03-25 14:05:00,000",
            "2024-03-25 15:05:00+01",
            "2024-03-25T19:35:00.0009+0530",
            "2024-03-25T15:05:00+01:00[Europe/Paris]",
            "2024-03-25 07:05:00 -0700 MST",
            "20240325T140500Z",
            "2024/3/25 2:05 pm",
            "03/25/2024, 2:05:00\u{202f}PM",
            "25.03.2024 14:05",
            "Mon, 25 Mar 2024 14:05:00 GMT",
            "25/Mar/2024:15:05:00 +0100",
            "25-MAR-24 14:05:00",
            "25 Mar 24 2:05 PM",
            "March 25, 2024 2:05 PM",
            "Mar 25 2024 14:05",
            "Mon Mar 25 14:05:00 UTC 2024",
            "Mon Mar 25 2024 15:05:00 GMT+0100 (Central European Standard Time)",
            "2024-03-25 15:05:00 Europe/Paris",
            "2024-03-25T04:05-10:00",
            "2024-03-25 09:05-05:00",
            "25.03.2024 14:05 - 25.03.2024 14:20",
            "25/03/2024 14:05\u{2013}14:20",
            "202403251405",
            "20240325140500",
            "20240325140500000",
            "1.7113755E12",
            "1711375500",
            "1711375500.0004",
            "1.7113755e9",
            "1711375500000",
            "1711375500000999",
            "1711375500000999999",
        ] {
            assert_eq!(read(text).as_deref(), Some("2024-03-25T14:05:00Z"), "{text}");
        }
    }

    #[test]
    fn edges_of_the_clock_are_read_rightly() {
        for (text, expected) in [
            ("2024-03-25", "2024-03-25T00:00:00Z"),
            ("20240325", "2024-03-25T00:00:00Z"),
            ("2024-12-31T24:00:00+01:00", "2024-12-31T23:00:00Z"),
            ("29/02/2024 24:00", "2024-03-01T00:00:00Z"),
            ("01-Jan-70", "1970-01-01T00:00:00Z"),
            ("03/03/2024 12:00 AM", "2024-03-03T00:00:00Z"),
            ("2016-12-31T23:59:60.5Z", "2016-12-31T23:59:59.500Z"),
            ("1969-12-31T23:59:59.9999Z", "1969-12-31T23:59:59.999Z"),
        ] {
            assert_eq!(read(text).as_deref(), Some(expected));
        }
    }

    proptest::proptest! {
        #[test]
        fn the_quick_way_agrees_with_the_general(
            text in "[12][09][0-9]{2}-[01][0-2]-[0-3][0-9][T ][0-2][0-9]:[0-6][0-9]:[0-5][0-9](\\.[0-9]{3,9})?(Z|[+-][0-2][0-9]:[03]0)?",
        ) {
            let quick = rfc_3339(text.as_bytes(), true).map(|millis| crate::zone::Zone::default().format(millis));
            let is_left_to_the_general = &text[5..10] == "02-29" || &text[11..13] == "24";
            proptest::prop_assert_eq!(quick, read(&text).filter(|_| !is_left_to_the_general));
        }
    }

    #[test]
    fn what_would_be_a_guess_is_refused() {
        for text in [
            "",
            "01/02/2024",
            "25/03/24",
            "20241325",
            "2023061422",
            "2306142200",
            "25/03/2024 09:00-10:00",
            "25/03/2024 22:00-06:00",
            "2024-03-25 09:00-10:00",
            "2024-03-25 23:00-00:00",
            "2024-03-25 23:00-24:00",
            "2024-03-25T14:00-15:00",
            "25/03/2024 0900-1000",
            "Jan  1 00:00:10",
            "25 Mar 14:05:00",
            "14:05:00",
            "2024-03-25T24:00:01Z",
            "86400",
            "1.7E+12",
            "2024-02-30",
            "2024-03-25 14:05 CST",
            "2024-03-25 14:05 PM",
            "2024-03-25T24:05:00Z",
            "2024-03-25T14:05:00+25:00",
        ] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
