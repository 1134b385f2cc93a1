//! A time by the calendar and the clock, and the instant that it stands for.

use jiff::{
    SignedDuration,
    civil::DateTime,
    tz::{AmbiguousOffset, Offset, TimeZone},
};

/// The year that stands in for one that is not written. It has a 29 February.
pub const ANY_YEAR: i16 = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Civil {
    pub datetime: DateTime,
    pub offset: Option<Offset>,
    pub lack: Option<MissingPart>,
}

/// What a time leaves out. [`ANY_YEAR`] and its first day stand in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MissingPart {
    Year,
    Date,
}

/// Milliseconds since 1970, as far as a zone's clock tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Instant {
    One(i64),
    /// A clock change skips the time. This is by the clock from before the change.
    Skipped(i64),
    /// A clock change repeats the time: its first and its second occurrence.
    Repeated(i64, i64),
}

impl Instant {
    pub fn first(self) -> i64 {
        let (Self::One(first) | Self::Skipped(first) | Self::Repeated(first, _)) = self;
        first
    }
}

impl Civil {
    pub fn new(datetime: DateTime, offset: Option<Offset>) -> Self {
        Self { datetime, offset, lack: None }
    }

    /// `None` beyond the year 9999.
    #[inline]
    pub fn instant(self, zone: &TimeZone) -> Option<Instant> {
        let at = |offset: Offset| {
            let instant = offset.to_timestamp(self.datetime).ok()?;
            let millis = instant.subsec_nanosecond().div_euclid(1_000_000);
            Some(instant.as_second() * 1000 + i64::from(millis))
        };
        let known = self.offset.map(|offset| AmbiguousOffset::Unambiguous { offset });
        Some(match known.unwrap_or_else(|| zone.to_ambiguous_timestamp(self.datetime).offset()) {
            AmbiguousOffset::Unambiguous { offset } => Instant::One(at(offset)?),
            AmbiguousOffset::Gap { before, .. } => Instant::Skipped(at(before)?),
            AmbiguousOffset::Fold { before, after } => Instant::Repeated(at(before)?, at(after)?),
        })
    }

    /// The same time in the zone called `name`. An abbreviation such as `CST` means several zones,
    /// so it must be one that `zone` uses in that year.
    pub fn in_named_zone(self, name: &str, zone: &TimeZone) -> Option<Self> {
        let offset = if let Some(offset) = self.offset {
            offset
        } else if matches!(name, "UTC" | "GMT") {
            Offset::UTC
        } else if name.contains('/') {
            let named = crate::zone::by_name(name).ok().filter(|_| self.lack.is_none())?;
            named.to_offset(named.to_timestamp(self.datetime).ok()?)
        } else {
            let near = Offset::UTC.to_timestamp(self.datetime).ok()?;
            [-1, 1, -120, 120].into_iter().find_map(|days| {
                let then = near.checked_add(SignedDuration::from_hours(24 * days)).ok()?;
                let info = zone.to_offset_info(then);
                (info.abbreviation() == name).then(|| info.offset())
            })?
        };
        Some(Self { offset: Some(offset), ..self })
    }
}
