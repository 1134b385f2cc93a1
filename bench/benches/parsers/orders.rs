//! The records, and the files that hold them.

use std::{
    fs::File,
    io::{self, BufWriter, Write},
    path::Path,
};

use compact_str::{CompactString, format_compact};
use serde::Deserialize;
use weirline::files::Format;

pub const ROWS: u64 = 4_000_000;
const SHOPS: u64 = 1000;

#[derive(Deserialize)]
pub struct Order {
    pub time: i64,
    pub shop: CompactString,
    pub cents: i64,
}

impl Order {
    pub fn add_to_checksum(&self, sum: i64) -> i64 {
        let last_letter = self.shop.bytes().next_back().map_or(0, i64::from);
        sum.rotate_left(1).wrapping_add(self.time + self.cents + last_letter)
    }
}

/// Five orders a millisecond, in order of time.
pub fn orders() -> impl Iterator<Item = Order> {
    (0..ROWS).map(|row| {
        let mixed = (row + 1).wrapping_mul(0xD134_2543_DE82_EF95);
        let random = (mixed ^ mixed >> 29).wrapping_mul(0xAF25_1AF3_B0F0_25B5);
        Order {
            time: 1_700_000_000_000 + (row / 5) as i64,
            shop: format_compact!("shop-{}", (random >> 40) % SHOPS),
            cents: (random >> 16 & 0xFFFF) as i64,
        }
    })
}

/// Reads up to 18 digits.
#[inline]
pub fn number(digits: &[u8]) -> Option<i64> {
    if !(1..=18).contains(&digits.len()) {
        return None;
    }
    let add = |number: i64, digit: &u8| {
        digit.is_ascii_digit().then(|| 10 * number + i64::from(digit - b'0'))
    };
    digits.iter().try_fold(0, add)
}

#[derive(Clone, Copy)]
pub enum Width {
    /// The three fields that are read.
    Narrow,
    /// Those, and seven that are not.
    Wide,
}

pub fn write_file(path: &Path, format: Format, width: Width) -> io::Result<()> {
    let mut out = BufWriter::new(File::create(path)?);
    match (format, width) {
        (Format::Csv, Width::Narrow) => writeln!(out, "time,shop,cents")?,
        (Format::Csv, Width::Wide) => {
            writeln!(out, "time,shop,cents,id,customer,item,quantity,weight,paid,note")?;
        }
        _ => {}
    }
    for (id, Order { time, shop, cents }) in orders().enumerate() {
        let (customer, quantity) = (cents * 7, cents % 12);
        let item = ["tea", "coffee beans", "a set of six cups"][cents as usize % 3];
        let note = ["none", "ring twice, then wait"][usize::from(cents % 10 == 0)];
        if format == Format::Csv {
            write!(out, "{time},{shop},{cents}")?;
            if let Width::Wide = width {
                let quote = if note.contains(',') { "\"" } else { "" };
                write!(out, ",{id},c{customer},{item},{quantity},{quantity}.25,true,")?;
                write!(out, "{quote}{note}{quote}")?;
            }
            writeln!(out)?;
        } else {
            write!(out, r#"{{"time":{time},"shop":"{shop}","cents":{cents}"#)?;
            if let Width::Wide = width {
                write!(out, r#","id":{id},"customer":"c{customer}","item":"{item}""#)?;
                write!(out, r#","quantity":{quantity},"weight":{quantity}.25"#)?;
                write!(out, r#","paid":true,"note":"{note}""#)?;
            }
            writeln!(out, "}}")?;
        }
    }
    // Otherwise the system would write the file out during the timed runs.
    out.into_inner()?.sync_all()
}
