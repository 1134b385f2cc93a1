//! Exact numbers of any length.

use std::fmt;

use num_bigint::BigInt;
use serde::{Deserialize, Serialize};

use super::decimal::{Decimal, write_scaled};

/// An exact decimal number. It displays without an exponent or trailing zeros.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Number(Digits);

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Digits {
    /// The digits and scale of a [`Decimal`].
    Short(i64, i32),
    Long(Box<Large>),
}

impl Number {
    /// The nearest double.
    pub fn to_f64(&self) -> f64 {
        self.to_string().parse().expect("a number displays as digits and a point")
    }

    /// The number as an integer, if it is one that fits.
    #[inline]
    pub fn to_i64(&self) -> Option<i64> {
        match self.0 {
            Digits::Short(digits, 0) => Some(digits),
            _ => self.to_string().parse().ok(),
        }
    }

    /// Appends what it displays as.
    #[inline]
    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        match self.0 {
            Digits::Short(digits, 0) => out.extend(itoa::Buffer::new().format(digits).as_bytes()),
            // Writing to memory cannot fail.
            _ => _ = std::io::Write::write_fmt(out, format_args!("{self}")),
        }
    }
}

impl From<Decimal> for Number {
    #[inline]
    fn from(number: Decimal) -> Self {
        match i64::try_from(number.digits) {
            Ok(digits) => Self(Digits::Short(digits, number.scale)),
            Err(_) => Large::from(number).into(),
        }
    }
}

impl From<Large> for Number {
    fn from(number: Large) -> Self {
        Self(Digits::Long(Box::new(number)))
    }
}

impl From<i64> for Number {
    fn from(number: i64) -> Self {
        Self(Digits::Short(number, 0))
    }
}

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        self.to_string() == other.to_string()
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Digits::Short(digits, scale) => {
                write_scaled(itoa::Buffer::new().format(*digits), *scale, f)
            }
            Digits::Long(number) => write_scaled(&number.digits.to_string(), number.scale, f),
        }
    }
}

/// A [`Decimal`] of any length.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Large {
    pub digits: BigInt,
    pub scale: i32,
}

impl Large {
    pub fn add(&mut self, other: &Self) {
        let scale = self.scale.max(other.scale);
        let at =
            |number: &Self| &number.digits * BigInt::from(10).pow((scale - number.scale) as u32);
        *self = Self { digits: at(self) + at(other), scale };
    }
}

impl From<Decimal> for Large {
    fn from(Decimal { digits, scale }: Decimal) -> Self {
        Self { digits: digits.into(), scale }
    }
}
