//! Sums that numbers can be taken out of again.

use serde::{Deserialize, Serialize};

use crate::aggregate::Number;

/// A number whose sum can be reduced as well as added to: a float, or an integer of up to 64 bits.
pub trait NetNumber: Number {
    /// The numbers that were inserted, less those that were retracted.
    type Balance: Balance;

    /// The balance of this number times `weight`, which is 1 or -1.
    fn weighted(self, weight: i64) -> Self::Balance;
    /// The balance as a number, unless it is out of range.
    fn from_balance(balance: Self::Balance) -> Option<Self>;
}

/// See [`NetNumber::Balance`].
pub trait Balance: Copy + Send + 'static {
    /// Adds `other`.
    fn merge(&mut self, other: Self);
    /// The nearest float.
    fn to_float(self) -> f64;
}

/// It would take 2^63 changes to overflow this.
impl Balance for i128 {
    #[inline]
    fn merge(&mut self, other: i128) {
        *self += other;
    }

    fn to_float(self) -> f64 {
        self as f64
    }
}

/// The balance of some floats. Subtraction cannot undo an infinity or a NaN, so those are counted.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct FloatBalance {
    sum: f64,
    /// What rounding has dropped from `sum`. Without it, a large number would take the digits of
    /// the small ones with it when it is retracted.
    rounding: f64,
    infinities: i64,
    negative_infinities: i64,
    nans: i64,
}

impl FloatBalance {
    #[inline]
    fn of(number: f64, weight: i64) -> Self {
        let zero = Self::default();
        match number {
            f64::INFINITY => Self { infinities: weight, ..zero },
            f64::NEG_INFINITY => Self { negative_infinities: weight, ..zero },
            _ if number.is_nan() => Self { nans: weight, ..zero },
            _ => Self { sum: number * weight as f64, ..zero },
        }
    }
}

impl Balance for FloatBalance {
    #[inline]
    fn merge(&mut self, other: Self) {
        // Neumaier's compensated sum.
        let (a, b) = (self.sum, other.sum);
        let (large, small) = if a.abs() >= b.abs() { (a, b) } else { (b, a) };
        self.sum = large + small;
        if self.sum.is_finite() {
            self.rounding += other.rounding + ((large - self.sum) + small);
        }
        self.infinities += other.infinities;
        self.negative_infinities += other.negative_infinities;
        self.nans += other.nans;
    }

    fn to_float(self) -> f64 {
        let times = |count: i64, number: f64| if count == 0 { 0.0 } else { count as f64 * number };
        (self.sum + self.rounding)
            + times(self.infinities, f64::INFINITY)
            + times(self.negative_infinities, f64::NEG_INFINITY)
            + times(self.nans, f64::NAN)
    }
}

macro_rules! integers {
    ($($integer:ty)*) => {$(
        impl NetNumber for $integer {
            type Balance = i128;

            #[inline]
            fn weighted(self, weight: i64) -> i128 {
                self as i128 * i128::from(weight)
            }

            fn from_balance(balance: i128) -> Option<Self> {
                balance.try_into().ok()
            }
        }
    )*};
}
integers!(i8 i16 i32 i64 isize u8 u16 u32 u64 usize);

macro_rules! floats {
    ($($float:ty)*) => {$(
        impl NetNumber for $float {
            type Balance = FloatBalance;

            #[inline]
            fn weighted(self, weight: i64) -> FloatBalance {
                FloatBalance::of(self.into(), weight)
            }

            fn from_balance(balance: FloatBalance) -> Option<Self> {
                Some(balance.to_float() as Self)
            }
        }
    )*};
}
floats!(f32 f64);
