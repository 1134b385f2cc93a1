//! Reads a field as a time, and never guesses how it is meant.

use weirline::files::{Field, RowError};

use super::{fields::Fields, reading::TimeFormat, schema::TIME};
use crate::{
    time::{
        Civil, MissingPart, Numeric, Order, Unit, Written, by_format, compact_date, hour_format,
        rfc_3339,
    },
    value::decimal::Decimal,
};

/// A time that is complete, or one whose instant depends on the rows before it.
pub enum Time {
    Millis(i64),
    Civil(Civil),
}

/// Why some text gives no time, without the field and the text.
enum Refusal {
    /// This row is bad.
    Bad(String),
    /// The input cannot be read without another setting.
    Fatal(String),
}

fn bad(why: &str) -> Refusal {
    Refusal::Bad(why.into())
}

fn fatal(why: &str) -> Refusal {
    Refusal::Fatal(why.into())
}

impl Fields<'_, '_> {
    /// The row's time if it is in a usual form, which is read without leaving registers.
    #[inline(always)]
    pub fn usual_time(&self) -> Option<i64> {
        let text = self.plain(TIME).filter(|_| self.schema.may_have_usual_times)?;
        rfc_3339(text.as_bytes(), self.schema.is_utc).or_else(|| {
            let count = Decimal::short(text)?;
            let by_size = || {
                let unit = Unit::by_size(count).filter(|_| hour_format(count).is_none())?;
                // Each count of this size tells its own unit, so they need not agree.
                self.format().unit.agrees(unit);
                Some(unit)
            };
            self.schema.reading.unit.or_else(by_size)?.millis(count)
        })
    }

    /// The row's time.
    pub fn time(&self) -> Result<Time, RowError> {
        for index in self.schema.time_fields() {
            if self.field(index)? == Field::Absent {
                let (field, present) = (&self.schema.fields[index], self.raw.names());
                let why = format!("there is no field {field:?}; the fields are {present:?}");
                return Err(RowError::Bad(why));
            }
        }
        let text = self.schema.time_text(self.raw);
        let time = self.time_of(TIME, &text)?;
        let lacked = match time {
            Time::Civil(Civil { lack: Some(lack), .. }) if self.schema.reading.date.is_none() => {
                lack
            }
            _ => return Ok(time),
        };
        let why = match lacked {
            MissingPart::Year => "has no year; give the first row's date with --date",
            MissingPart::Date => {
                "has no date; give --time twice if that is another field, or else --date"
            }
        };
        Err(RowError::Bad(self.fault(TIME, &text, why)))
    }

    /// Reads `text`, which is of the field at `index`.
    pub fn time_of(&self, index: usize, text: &str) -> Result<Time, RowError> {
        let reading = &self.schema.reading;
        let is_event_time = index == TIME || reading.time == self.schema.fields[index..=index];
        let time = match &reading.time_format {
            _ if text.is_empty() => Err(bad("is not a time")),
            Some(TimeFormat::Pattern(format)) if is_event_time => self.by_pattern(format, text),
            _ => self.by_form(index, text),
        };
        time.map_err(|refusal| match refusal {
            Refusal::Bad(why) => RowError::Bad(self.fault(index, text, &why)),
            Refusal::Fatal(why) => RowError::Fatal(self.fault(index, text, &why)),
        })
    }

    fn by_pattern(&self, format: &str, text: &str) -> Result<Time, Refusal> {
        let (civil, zone) = by_format(format, text)
            .map_err(|error| Refusal::Bad(format!("does not fit --time-format: {error}")))?;
        if (0..100).contains(&civil.datetime.year())
            && !text.contains(&format!("{:04}", civil.datetime.year()))
            && !self.schema.reading.is_of_first_release
        {
            return Err(bad("has a year of two digits, which is %y in --time-format"));
        }
        self.in_zone(civil, zone)
    }

    fn by_form(&self, index: usize, text: &str) -> Result<Time, Refusal> {
        let is_of_first_release = self.schema.reading.is_of_first_release;
        let unknown = || bad("is not a time in a known form; give --time-format");
        let (written, zone) = Written::parse(text).ok_or_else(unknown)?;
        let civil = match written {
            Written::Epoch(count) => return self.epoch(count),
            Written::Rounded(count) if self.raw.is_number(index) => return self.epoch(count),
            Written::Rounded(_) => {
                return Err(bad("has lost its last digits, as when a spreadsheet saves it"));
            }
            Written::ShortYear(_, year_as_written) if is_of_first_release => year_as_written,
            Written::ShortYear(civil, _) => civil,
            Written::RangeOrOffset(Some(with_offset)) if is_of_first_release => {
                self.date(with_offset)?
            }
            Written::RangeOrOffset(_) => {
                return Err(fatal(
                    "may be a range of times or have an offset; give a --time-format that ends in \
                     %H:%M* for the start of a range, or in %H:%M%:z for an offset",
                ));
            }
            Written::Numeric(numeric) => self.date(numeric)?,
        };
        self.in_zone(civil, zone)
    }

    fn in_zone(&self, civil: Civil, name: Option<&str>) -> Result<Time, Refusal> {
        let Some(name) = name else { return Ok(Time::Civil(civil)) };
        civil.in_named_zone(name, &self.schema.reading.zone.rules).map(Time::Civil).ok_or_else(
            || {
                Refusal::Bad(format!(
                    "is in {name}; give a --zone that uses that name, such as a city's"
                ))
            },
        )
    }

    fn epoch(&self, count: Decimal) -> Result<Time, Refusal> {
        let reading = &self.schema.reading;
        let shown = || self.settle(|format| &format.unit);
        let unit = match (reading.unit, Unit::by_size(count), hour_format(count)) {
            (Some(unit), ..) => unit,
            // Another file's seconds say nothing of this one, since both forms have ten digits.
            (_, Some(_), Some(format))
                if !reading.is_of_first_release && self.own(|format| &format.unit).is_none() =>
            {
                return Err(Refusal::Fatal(format!(
                    "may be a date or a count of seconds; give --time-format {format} or --time-unit s"
                )));
            }
            (_, Some(unit), _) => {
                self.format().unit.agrees(unit);
                unit
            }
            (_, None, _) => match compact_date(count) {
                Some(civil) => return Ok(Time::Civil(civil)),
                None => shown().ok_or_else(|| fatal(match count.floor(0) {
                    Some(30_000..60_000) => {
                        "may be a spreadsheet's count of days, to be saved again as a date; if it \
                         counts from 1970, give --time-unit s, ms, us or ns"
                    }
                    _ => "could be in any unit; give --time-unit s, ms, us or ns, or --time-format",
                }))?,
            },
        };
        unit.millis(count).map(Time::Millis).ok_or_else(|| bad("is beyond the year 9999"))
    }

    /// Settles the order of day and month.
    fn date(&self, numeric: Numeric) -> Result<Civil, Refusal> {
        let stated = self.schema.reading.order();
        let (day_first, month_first) = match numeric {
            Numeric::Civil(civil) => return Ok(civil),
            Numeric::ShortYear(..) if stated.is_none() => {
                return Err(bad(
                    "has a year of two digits, which may be first or last; give --time-format dmy, \
                     mdy, or one such as %y-%m-%d",
                ));
            }
            Numeric::YearLast(a, b) | Numeric::ShortYear(a, b) => (a, b),
        };
        let order = match (stated, day_first, month_first) {
            (Some(order), ..) => order,
            (_, _, None) => Order::DayFirst,
            (_, None, _) => Order::MonthFirst,
            _ => self.settle(|format| &format.order).ok_or_else(|| {
                fatal("may have the day or the month first; give --time-format dmy or mdy")
            })?,
        };
        if stated.is_none() && !self.format().order.agrees(order) {
            return Err(fatal(
                "has day and month the other way round from other rows; give --time-format dmy or mdy",
            ));
        }
        let civil = if order == Order::DayFirst { day_first } else { month_first };
        civil.ok_or_else(|| bad("does not fit --time-format"))
    }
}
