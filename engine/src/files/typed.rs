//! Rows as the user's own serde types.

use std::marker::PhantomData;

use serde::de::{self, DeserializeOwned, Visitor};

use super::{BadRow, Decode, RawRow, RowError};

/// Decodes each row as a `T`. A bad row fails the read.
pub struct Typed<T> {
    fields: Vec<String>,
    record: PhantomData<fn() -> T>,
}

impl<T: DeserializeOwned> Typed<T> {
    /// The decoder. In CSV, the fields of a struct find the header, in any letter case. For a
    /// tuple or a map it is the first row of the table.
    pub fn new() -> Self {
        let mut fields = Vec::new();
        // The probe makes no value: it only hears which fields are asked for.
        drop(T::deserialize(FieldLister(&mut fields)));
        fields.truncate(64);
        Self { fields, record: PhantomData }
    }
}

impl<T: DeserializeOwned> Default for Typed<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: DeserializeOwned + Send + 'static> Decode for Typed<T> {
    type Record = T;

    fn fields(&self) -> &[String] {
        &self.fields
    }

    fn requires_fields(&self) -> bool {
        false
    }

    fn exact_json_names(&self) -> bool {
        true
    }

    fn decode(&self, row: &RawRow<'_>) -> Result<T, RowError> {
        row.deserialize()
    }
}

/// Wraps a decoder so that a bad row becomes an `Err` record and the read goes on.
pub struct Tolerant<D>(pub D);

impl<D: Decode> Decode for Tolerant<D> {
    type Record = Result<D::Record, BadRow>;

    fn fields(&self) -> &[String] {
        self.0.fields()
    }

    fn requires_fields(&self) -> bool {
        self.0.requires_fields()
    }

    fn exact_json_names(&self) -> bool {
        self.0.exact_json_names()
    }

    fn preview(&self, row: &RawRow<'_>) {
        self.0.preview(row);
    }

    fn decode(&self, row: &RawRow<'_>) -> Result<Self::Record, RowError> {
        self.0.decode(row).map(Ok)
    }

    fn recover(&self, row: BadRow) -> Option<Self::Record> {
        Some(Err(row))
    }
}

struct FieldLister<'a>(&'a mut Vec<String>);

impl<'de> de::Deserializer<'de> for FieldLister<'_> {
    type Error = de::value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom("a probe has no value"))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        self.0.extend(fields.iter().map(|&field| field.to_owned()));
        self.deserialize_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}
