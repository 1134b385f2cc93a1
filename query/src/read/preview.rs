//! Learns from a row how its input is written.

use weirline::files::{Field, RawRow};

use super::schema::{Kind, Schema};
use crate::{
    time::{Numeric, Order, Unit, Written, hour_format},
    value::spelling::{Spelling, split_amount},
};

/// Must see the rows of the input at `file` in order, from its first.
pub fn preview(schema: &Schema, file: usize, raw: &RawRow<'_>) {
    let format = &schema.inputs[file].1;
    for (index, seen) in schema.seen.iter().enumerate() {
        if raw.field(index) != Field::Absent {
            seen.show(());
        }
    }
    if format.unit.shown().is_none() || format.order.shown().is_none() {
        match Written::parse(&schema.time_text(raw)).map(|(written, _)| written) {
            Some(Written::Epoch(count)) if hour_format(count).is_none() => {
                Unit::by_size(count).into_iter().for_each(|unit| format.unit.show(unit));
            }
            Some(Written::Numeric(Numeric::YearLast(Some(_), None))) => {
                format.order.show(Order::DayFirst);
            }
            Some(Written::Numeric(Numeric::YearLast(None, Some(_)))) => {
                format.order.show(Order::MonthFirst);
            }
            _ => {}
        }
    }
    for (index, kind) in schema.numeric_fields().filter(|_| format.mark.shown().is_none()) {
        if let Field::Text(text) = raw.field(index)
            && let Ok(Spelling::Shows(mark, _)) = Spelling::of(&split_amount(text.trim()).0, None)
            // Where a field may be text, 192.168.100.200 is not a number with thousands.
            && (kind == Kind::Number || text.contains(mark.character()))
        {
            format.mark.show(mark);
        }
    }
}
