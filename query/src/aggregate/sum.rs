//! Sums that are exact, and so the same in whatever order threads add them.

use num_bigint::BigInt;
use serde::{Deserialize, Serialize};

use crate::value::{
    decimal::{Decimal, TOO_MANY_DIGITS},
    number::{Large, Number},
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sum {
    small: Decimal,
    /// What did not fit in `small`.
    spilt: Option<Box<Large>>,
    terms: u64,
}

/// The digits that a quotient gets beyond those of its dividend, far more than a double holds.
const PLACES: u32 = 40;

impl Sum {
    /// The sum of one term, unless that would have to be rescaled.
    #[inline(always)]
    pub fn of_one(term: Decimal) -> Option<Self> {
        (term.scale >= 0).then_some(Self { small: term, spilt: None, terms: 1 })
    }

    #[inline(always)]
    pub fn add(&mut self, term: Decimal) {
        self.add_terms(term, 1);
    }

    #[inline]
    pub fn merge(&mut self, other: &Self) {
        self.add_terms(other.small, other.terms);
        if let Some(spilt) = &other.spilt {
            self.spilt.get_or_insert_default().add(spilt);
        }
    }

    #[inline(always)]
    fn add_terms(&mut self, total: Decimal, terms: u64) {
        self.terms += terms;
        match { self.small.digits }.checked_add(total.digits) {
            Some(digits) if total.scale == self.small.scale => self.small.digits = digits,
            _ => self.absorb(total),
        }
    }

    fn absorb(&mut self, term: Decimal) {
        let scale = self.small.scale.max(term.scale);
        let both = self.small.digits_at(scale).zip(term.digits_at(scale));
        match both.and_then(|(a, b)| a.checked_add(b)) {
            Some(digits) => self.small = Decimal { digits, scale },
            None => self.spill(term),
        }
    }

    #[cold]
    fn spill(&mut self, term: Decimal) {
        self.spilt.get_or_insert_default().add(&std::mem::replace(&mut self.small, term).into());
    }

    fn total(&self) -> Large {
        let mut total = Large::from(self.small);
        self.spilt.iter().for_each(|spilt| total.add(spilt));
        total
    }

    #[inline]
    pub fn number(&self) -> Number {
        match self.spilt {
            None => self.small.into(),
            Some(_) => self.total().into(),
        }
    }

    /// Whether the sum is larger than any number that is read.
    pub fn overflows(&self) -> bool {
        let whole_digits =
            |total: Large| total.digits.magnitude().to_string().len() as i32 - total.scale;
        (self.spilt.is_some() || self.small.scale < 0)
            && whole_digits(self.total()) >= TOO_MANY_DIGITS
    }

    /// The mean, rounded once to a double.
    pub fn mean(&self) -> Option<f64> {
        let Large { digits, scale } = self.total();
        let quotient = (digits * BigInt::from(10).pow(PLACES)).checked_div(&self.terms.into())?;
        format!("{quotient}e{}", -scale - PLACES as i32).parse().ok()
    }
}

/// The sums of some numbers and of their squares. Unlike a variance in floats, what they give does
/// not depend on the order of merging.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Moments {
    numbers: Sum,
    squares: Sum,
}

impl Moments {
    pub fn add(&mut self, number: Decimal) {
        self.numbers.add(number);
        let (digits, scale) = (number.digits, 2 * number.scale);
        match digits.checked_mul(digits) {
            Some(digits) => self.squares.absorb(Decimal { digits, scale }),
            None => {
                let square = Large { digits: BigInt::from(digits).pow(2), scale };
                self.squares.spilt.get_or_insert_default().add(&square);
            }
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.numbers.merge(&other.numbers);
        self.squares.merge(&other.squares);
    }

    /// The standard deviation of a sample, rounded once to a double. One number has none.
    pub fn std_dev(&self) -> Option<f64> {
        let (count, sum, squares) =
            (self.numbers.terms, self.numbers.total(), self.squares.total());
        // The variance is this over count * (count - 1). Its scale is even, as those of squares are.
        let mut spread = Large { digits: squares.digits * count, scale: squares.scale };
        spread.add(&Large { digits: -sum.digits.pow(2), scale: 2 * sum.scale });
        let pairs = BigInt::from(count) * count.checked_sub(1)?;
        let variance = (spread.digits * BigInt::from(10).pow(2 * PLACES)).checked_div(&pairs)?;
        format!("{}e{}", variance.sqrt(), -spread.scale / 2 - PLACES as i32).parse().ok()
    }
}

/// The number halfway between two.
pub fn midpoint(a: Decimal, b: Decimal) -> Large {
    let mut sum = Large::from(a);
    sum.add(&b.into());
    Large { digits: sum.digits * 5, scale: sum.scale + 1 }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn sum(terms: &[Decimal]) -> Sum {
        let mut sum = Sum::default();
        terms.iter().for_each(|&term| sum.add(term));
        sum
    }

    proptest! {
        #[test]
        fn any_split_gives_the_sum_of_long_arithmetic(
            terms in prop::collection::vec((any::<i128>(), 0..127u32, -30..30i32), 0..12),
            split in any::<prop::sample::Index>(),
        ) {
            let terms = Vec::from_iter(terms.iter().map(|&(digits, shift, scale)| Decimal { digits: digits >> shift, scale }));
            let long = terms.iter().map(|term| BigInt::from(term.digits) * BigInt::from(10).pow((30 - term.scale) as u32));
            let (first, second) = terms.split_at(split.index(terms.len() + 1));
            let mut merged = sum(second);
            merged.merge(&sum(first));
            prop_assert_eq!(merged.number(), Large { digits: long.sum(), scale: 30 }.into());
        }
    }

    #[test]
    fn a_small_spread_of_large_numbers_keeps_its_digits() {
        let std_dev = |texts: &[&str]| {
            let mut moments = Moments::default();
            for text in texts {
                moments.add(Decimal::parse(text, crate::Mark::Point).unwrap());
            }
            moments.std_dev()
        };
        let large = ["0.5", "1", "1.5"].map(|end| format!("1{}{end}", "0".repeat(30)));
        assert_eq!(std_dev(&large.each_ref().map(String::as_str)), Some(0.5));
        assert_eq!(std_dev(&["1e3", "3e3"]), Some(2e6_f64.sqrt()));
        assert_eq!([std_dev(&["7", "7"]), std_dev(&["7"]), std_dev(&[])], [Some(0.0), None, None]);
    }

    #[test]
    fn a_mean_is_rounded_once() {
        let tenths = [1, 2, 3].map(|digits| Decimal { digits, scale: 1 });
        assert_eq!(sum(&tenths).mean(), Some(0.2));
        assert_eq!(sum(&[]).mean(), None);
    }
}
