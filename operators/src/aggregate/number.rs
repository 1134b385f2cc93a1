//! The numbers that can be summed, and their running totals.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

/// A value that can be summed.
pub trait Number: Copy + Send + 'static {
    /// What a sum is kept as. `Self` will do unless a part of a sum can overflow where the whole
    /// does not.
    type Total: Total<Self>;

    /// The sum, or `None` if it overflows.
    fn plus(self, other: Self) -> Option<Self>;
    /// The nearest float.
    fn to_f64(self) -> f64;
}

/// The sum of some of a window's numbers.
pub trait Total<V>: Copy + Send + 'static {
    /// The total of one number.
    fn of(number: V) -> Self;
    /// The total of both, or `None` if it overflows whatever else is added.
    fn merge(self, other: Self) -> Option<Self>;
    /// The sum, or `None` if it overflows.
    fn finish(self) -> Option<V>;
}

impl<V: Number> Total<V> for V {
    #[inline]
    fn of(number: V) -> V {
        number
    }

    #[inline]
    fn merge(self, other: V) -> Option<V> {
        self.plus(other)
    }

    #[inline]
    fn finish(self) -> Option<V> {
        Some(self)
    }
}

/// A total of signed integers, which may leave their range and come back.
///
/// It is stored as one of them is. Out of their range, that of `i8` or `i128` cannot be stored.
#[derive(Clone, Copy, Debug)]
pub struct SignedTotal<V> {
    wrapped: V,
    /// How many times it has wrapped upwards, less how many downwards.
    wraps: i64,
}

/// A serde newtype of this name, followed by that of an integer type, holds an `i128` and has the
/// layout of that type. Checkpoints write a number in the same bytes at any width from 16 bits up.
#[doc(hidden)]
pub const LAYOUT_OF: &str = "$weirline::layout of ";

macro_rules! numbers {
    ($total:ty, $plus:expr, $($number:ty)*) => {$(
        impl Number for $number {
            type Total = $total;

            #[inline]
            fn plus(self, other: Self) -> Option<Self> {
                $plus(self, other)
            }

            #[inline]
            fn to_f64(self) -> f64 {
                self as f64
            }
        }
    )*};
}
numbers!(SignedTotal<Self>, Self::checked_add, i8 i16 i32 i64 i128 isize);
numbers!(Self, Self::checked_add, u8 u16 u32 u64 u128 usize);
numbers!(Self, |a, b| Some(a + b), f32 f64);

macro_rules! signed {
    ($($number:ty)*) => {$(
        impl Total<$number> for SignedTotal<$number> {
            #[inline]
            fn of(number: $number) -> Self {
                Self { wrapped: number, wraps: 0 }
            }

            #[inline]
            fn merge(self, other: Self) -> Option<Self> {
                let (wrapped, has_wrapped) = self.wrapped.overflowing_add(other.wrapped);
                let wrap = if has_wrapped { other.wrapped.signum() as i64 } else { 0 };
                Some(Self { wrapped, wraps: self.wraps + other.wraps + wrap })
            }

            #[inline]
            fn finish(self) -> Option<$number> {
                (self.wraps == 0).then_some(self.wrapped)
            }
        }
    )*};
}
signed!(i8 i16 i32 i64 i128 isize);

macro_rules! stored_as_i128 {
    ($($number:ty => $name:literal),*) => {$(const _: () = {
        #[derive(Serialize, Deserialize)]
        #[serde(rename = $name)]
        struct Stored(i128);

        impl Serialize for SignedTotal<$number> {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                let total = (i128::from(self.wraps) << <$number>::BITS) + self.wrapped as i128;
                Stored(total).serialize(serializer)
            }
        }

        impl<'de> Deserialize<'de> for SignedTotal<$number> {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let Stored(total) = Stored::deserialize(deserializer)?;
                let wrapped = total as $number;
                let wraps = (total >> <$number>::BITS) + i128::from(wrapped < 0);
                Ok(Self { wrapped, wraps: wraps.try_into().map_err(de::Error::custom)? })
            }
        }
    };)*};
}
stored_as_i128! {
    i16 => "$weirline::layout of i16",
    i32 => "$weirline::layout of i32",
    i64 => "$weirline::layout of i64",
    isize => "$weirline::layout of i64"
}

macro_rules! stored_as_itself {
    ($($number:ty)*) => {$(
        impl Serialize for SignedTotal<$number> {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                let problem = concat!("a sum so far is beyond the range of ", stringify!($number));
                self.finish().ok_or_else(|| ser::Error::custom(problem))?.serialize(serializer)
            }
        }

        impl<'de> Deserialize<'de> for SignedTotal<$number> {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                <$number>::deserialize(deserializer).map(Self::of)
            }
        }
    )*};
}
stored_as_itself!(i8 i128);
