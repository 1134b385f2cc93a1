//! Learns a type's layout from what its `Deserialize` asks for.
//!
//! A route leads from the whole type to one part of it. Each attempt follows one route, and makes
//! up whatever values must come before that part. A type may refuse a made-up value, so every
//! guess is a numbered choice, and the next attempt varies the last one.

use std::{
    any::type_name,
    panic::{AssertUnwindSafe, catch_unwind},
};

use serde::de::{
    self, DeserializeOwned, DeserializeSeed, Deserializer, IntoDeserializer, Visitor, value::Error,
};
use weirline_operators::aggregate::LAYOUT_OF;

const ATTEMPTS: usize = 1000;
/// One of these suits most types that parse a string.
const TEXTS: [&str; 12] = [
    "",
    "1",
    "a",
    "2000-01-01T00:00:00Z",
    "2000-01-01T00:00:00",
    "2000-01-01T00:00:00+01:00[+01:00]",
    "2000-01-01",
    "00:00:00",
    "PT1S",
    "00000000-0000-0000-0000-000000000000",
    "a://a@a.example/",
    "1.0.0",
];
const BYTE_LENGTHS: [usize; 7] = [0, 16, 4, 8, 12, 20, 32];

/// What a type asked for at the end of a route.
pub(super) enum TypeNode {
    /// Its description, and what each of its own parts adds to the path.
    Known(String, Vec<String>),
    /// Whatever comes next, which only a format that describes itself can tell.
    Any,
}

/// The part of `T` that `route` leads to, unless `T` refuses every value on the way there.
pub(super) fn describe<T: DeserializeOwned>(route: &[usize]) -> Option<TypeNode> {
    search::<T, _>(route, true, |_, attempt| attempt.found.take())
}

/// A small value of `T` that has the part which `route` leads to.
pub(super) fn sample<T: DeserializeOwned>(route: &[usize]) -> Option<T> {
    search(route, false, |value, _| value)
}

fn search<T: DeserializeOwned, R>(
    route: &[usize],
    describes: bool,
    outcome: impl Fn(Option<T>, &mut Attempt) -> Option<R>,
) -> Option<R> {
    let mut choices = Vec::new();
    for _ in 0..ATTEMPTS {
        let mut attempt =
            Attempt { describes, choices, choices_made: 0, enclosing: Vec::new(), found: None };
        let probe = Probe { attempt: &mut attempt, route: Some(route), depth: 0 };
        let value = catch_unwind(AssertUnwindSafe(|| T::deserialize(probe).ok()));
        if let Some(outcome) = outcome(value.ok().flatten(), &mut attempt) {
            return Some(outcome);
        }
        choices = attempt.choices;
        let last = choices.iter().rposition(|&(taken, options)| taken + 1 < options)?;
        choices.truncate(last + 1);
        choices[last].0 += 1;
    }
    None
}

struct Attempt {
    /// Whether to stop at the end of the route, rather than finish the value.
    describes: bool,
    /// Which option each choice takes, and of how many.
    choices: Vec<(usize, usize)>,
    choices_made: usize,
    /// The visitors of the values that hold the current one. Their names only reveal recursion, and are never stored.
    enclosing: Vec<&'static str>,
    found: Option<TypeNode>,
}

impl Attempt {
    fn choose(&mut self, options: usize) -> usize {
        if self.choices_made == self.choices.len() {
            self.choices.push((0, options));
        }
        self.choices_made += 1;
        self.choices[self.choices_made - 1].0
    }
}

struct Probe<'a> {
    attempt: &'a mut Attempt,
    /// The rest of the route, if this value is on it.
    route: Option<&'a [usize]>,
    depth: usize,
}

fn give_up<T>() -> Result<T, Error> {
    Err(de::Error::custom("the probe went no further"))
}

fn known(description: impl Into<String>, parts: &[&str]) -> TypeNode {
    TypeNode::Known(description.into(), parts.iter().map(|&part| part.into()).collect())
}

fn named(kind: &str, names: &[&str], joint: &str) -> TypeNode {
    let parts = names.iter().map(|name| format!("{joint}{name}")).collect();
    TypeNode::Known(format!("{kind} of ({})", names.join(", ")), parts)
}

impl<'a> Probe<'a> {
    /// Notes what visitor `V` asks for. Returns which of its parts the route goes on to.
    fn visit_part<V>(&mut self, part: impl FnOnce() -> TypeNode) -> Result<Option<usize>, Error> {
        let (visitor, enclosing) = (type_name::<V>(), &mut self.attempt.enclosing);
        enclosing.truncate(self.depth);
        let mut again = (1..).zip(enclosing.iter().rev()).filter(|(_, other)| **other == visitor);
        let next = match self.route {
            Some([next, ..]) => Some(*next),
            Some([]) if self.attempt.describes => {
                let again =
                    again.next().map(|(up, _)| known(format!("the type {up} levels up"), &[]));
                self.attempt.found = Some(again.unwrap_or_else(part));
                return give_up();
            }
            // The route passes a type once, and a made-up value need not hold its own type.
            _ if again.count() > 1 => return give_up(),
            _ => None,
        };
        enclosing.push(visitor);
        Ok(next)
    }

    /// Visits a value without parts, and chooses among so many `options` for it.
    fn leaf(mut self, description: &str, options: usize) -> Result<usize, Error> {
        self.visit_part::<()>(|| known(description, &[]))?;
        Ok(self.attempt.choose(options))
    }

    fn part(&mut self, index: usize) -> Probe<'_> {
        let route = self.route.and_then(|route| route.strip_prefix(&[index]));
        Probe { attempt: self.attempt, route, depth: self.depth + 1 }
    }

    fn parts(self, indices: std::ops::Range<usize>, name: Option<&'static str>) -> Parts<'a> {
        Parts { whole: self, indices, name }
    }
}

macro_rules! numbers {
    ($($method:ident $visit:ident $number:ident,)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            visitor.$visit(self.leaf(stringify!($number), 2)? as $number)
        }
    )*};
}

macro_rules! same_as {
    ($($method:ident($($unused:ty),*) $other:ident,)*) => {$(
        fn $method<V: Visitor<'de>>(self, $(_: $unused,)* visitor: V) -> Result<V::Value, Error> {
            self.$other(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Error;

    numbers! {
        deserialize_u8 visit_u8 u8, deserialize_i8 visit_i8 i8,
        deserialize_u16 visit_u16 u16, deserialize_i16 visit_i16 i16,
        deserialize_u32 visit_u32 u32, deserialize_i32 visit_i32 i32,
        deserialize_u64 visit_u64 u64, deserialize_i64 visit_i64 i64,
        deserialize_u128 visit_u128 u128, deserialize_i128 visit_i128 i128,
        deserialize_f32 visit_f32 f32, deserialize_f64 visit_f64 f64,
    }

    same_as! {
        deserialize_string() deserialize_str,
        deserialize_byte_buf() deserialize_bytes,
        deserialize_unit_struct(&'static str) deserialize_unit,
        deserialize_identifier() deserialize_any,
        deserialize_ignored_any() deserialize_any,
    }

    fn is_human_readable(&self) -> bool {
        false
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        self.attempt.found = Some(TypeNode::Any);
        give_up()
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        de::VariantAccess::unit_variant(self).and_then(|()| visitor.visit_unit())
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_bool(self.leaf("bool", 2)? == 1)
    }

    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_char(['a', '1'][self.leaf("char", 2)?])
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_borrowed_str(TEXTS[self.leaf("text", TEXTS.len())?])
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let length = BYTE_LENGTHS[self.leaf("bytes", BYTE_LENGTHS.len())?];
        visitor.visit_borrowed_bytes(&(&[1; 32])[..length])
    }

    fn deserialize_option<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Error> {
        match self.visit_part::<V>(|| known("an option", &["?"]))? {
            Some(_) => visitor.visit_some(self.part(0)),
            None => visitor.visit_none(),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        match name.strip_prefix(LAYOUT_OF) {
            Some(integer) => {
                let sample = self.leaf(integer, 2)? as i128;
                visitor.visit_newtype_struct(sample.into_deserializer())
            }
            None => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Error> {
        let next = self.visit_part::<V>(|| known("a list", &["[]"]))?;
        let length = next.map_or_else(|| self.attempt.choose(2), |_| 1);
        visitor.visit_seq(self.parts(0..length, None))
    }

    fn deserialize_map<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Error> {
        let next = self.visit_part::<V>(|| known("a map", &["[key]", "[value]"]))?;
        visitor.visit_map(self.parts(0..next.map_or(0, |_| 2), None))
    }

    fn deserialize_tuple<V: Visitor<'de>>(
        mut self,
        length: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        let parts = (0..length).map(|index| format!(".{index}"));
        self.visit_part::<V>(|| TypeNode::Known(format!("a tuple of {length}"), parts.collect()))?;
        visitor.visit_seq(self.parts(0..length, None))
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        length: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_tuple(length, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        mut self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.visit_part::<V>(|| named("a struct", fields, "."))? {
            // Most structs also take a field by name, and then those before it need no values.
            Some(next) if self.attempt.describes && self.attempt.choose(2) == 0 => {
                visitor.visit_map(self.parts(next..next + 1, Some(fields[next])))
            }
            _ => visitor.visit_seq(self.parts(0..fields.len(), None)),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        mut self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let next = self.visit_part::<V>(|| named("an enum", variants, "::"))?;
        let index = next.unwrap_or_else(|| self.attempt.choose(variants.len()));
        let Some(&name) = variants.get(index) else { return give_up() };
        visitor.visit_enum(Variant(name, self.part(index)))
    }
}

/// Some parts of a value, in order. With a name, one field of a struct.
struct Parts<'a> {
    whole: Probe<'a>,
    indices: std::ops::Range<usize>,
    name: Option<&'static str>,
}

impl<'de> de::SeqAccess<'de> for Parts<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.indices.next().map(|index| seed.deserialize(self.whole.part(index))).transpose()
    }
}

impl<'de> de::MapAccess<'de> for Parts<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        match self.name.take() {
            Some(name) => seed.deserialize(name.into_deserializer()).map(Some),
            None => de::SeqAccess::next_element_seed(self, seed),
        }
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        de::SeqAccess::next_element_seed(self, seed)?.map_or_else(give_up, Ok)
    }
}

struct Variant<'a>(&'static str, Probe<'a>);

impl<'de, 'a> de::EnumAccess<'de> for Variant<'a> {
    type Error = Error;
    type Variant = Probe<'a>;

    fn variant_seed<S: DeserializeSeed<'de>>(
        self,
        seed: S,
    ) -> Result<(S::Value, Probe<'a>), Error> {
        Ok((seed.deserialize(self.0.into_deserializer())?, self.1))
    }
}

impl<'de> de::VariantAccess<'de> for Probe<'_> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        self.leaf("nothing", 1).map(drop)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_tuple(length, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_struct("", fields, visitor)
    }
}
