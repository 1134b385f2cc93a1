//! Finds the fields that serde's `skip_serializing_if` leaves out.
//!
//! bincode writes no names, so it would read the next field's bytes in place of the missing one's,
//! and not always with an error.

use serde::{
    Serialize, Serializer,
    de::value::Error,
    ser::{self, Error as _},
};

/// Fails if serializing `value` skips a field.
pub(super) fn refuse_skipped_fields(value: &impl Serialize) -> Result<(), Error> {
    value.serialize(Walk)
}

/// A serializer that visits every part of a value and writes nothing.
struct Walk;

/// Methods that are given a value with no parts, or that begin one with parts.
macro_rules! ignore {
    ($result:ty = $value:expr; $($method:ident($($argument:ty),*))*) => {$(
        fn $method(self, $(_: $argument),*) -> Result<$result, Error> {
            Ok($value)
        }
    )*};
}

/// Methods that are given one part.
macro_rules! visit {
    ($receiver:ty; $($method:ident($($argument:ty),*))*) => {$(
        fn $method<T: Serialize + ?Sized>(
            self: $receiver,
            $(_: $argument,)*
            part: &T,
        ) -> Result<(), Error> {
            part.serialize(Walk)
        }
    )*};
}

type Name = &'static str;

impl Serializer for Walk {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    ignore! { () = ();
        serialize_bool(bool) serialize_char(char) serialize_f32(f32) serialize_f64(f64)
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64)
        serialize_i128(i128) serialize_u128(u128) serialize_str(&str) serialize_bytes(&[u8])
        serialize_none() serialize_unit() serialize_unit_struct(Name)
        serialize_unit_variant(Name, u32, Name)
    }

    ignore! { Self = Walk;
        serialize_seq(Option<usize>) serialize_map(Option<usize>) serialize_tuple(usize)
        serialize_tuple_struct(Name, usize) serialize_tuple_variant(Name, u32, Name, usize)
        serialize_struct(Name, usize) serialize_struct_variant(Name, u32, Name, usize)
    }

    visit! { Self;
        serialize_some() serialize_newtype_struct(Name) serialize_newtype_variant(Name, u32, Name)
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

/// The traits that take the parts of a value, each with the methods that it needs.
macro_rules! parts {
    ($($kind:ident { $($methods:tt)* })*) => {$(
        impl ser::$kind for Walk {
            type Ok = ();
            type Error = Error;

            $($methods)*

            ignore! { () = (); end() }
        }
    )*};
}

macro_rules! named_fields {
    () => {
        visit! { &mut Self; serialize_field(Name) }

        fn skip_field(&mut self, name: Name) -> Result<(), Error> {
            Err(Error::custom(format!(
                "`skip_serializing_if` leaves out the field `{name}`, which could not be read back"
            )))
        }
    };
}

parts! {
    SerializeSeq { visit! { &mut Self; serialize_element() } }
    SerializeTuple { visit! { &mut Self; serialize_element() } }
    SerializeTupleStruct { visit! { &mut Self; serialize_field() } }
    SerializeTupleVariant { visit! { &mut Self; serialize_field() } }
    SerializeMap { visit! { &mut Self; serialize_key() serialize_value() } }
    SerializeStruct { named_fields!(); }
    SerializeStructVariant { named_fields!(); }
}
