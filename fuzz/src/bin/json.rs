//! The JSON scanner against serde_json.

#![no_main]

use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use weirline::files::Format;
use weirline_fuzz::{Fields, Value, read, under_a_first_line};

const PATHS: [&str; 7] = ["a", "b", "a.b", "b.0", "b.1.a", "é", "a name of over 16 bytes"];

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [spaces, piece, body @ ..] = data else { return };
    let text = under_a_first_line(r#"{"first":1}"#, *spaces, body);
    let read = |is_exact| {
        let fields = Fields { names: PATHS.map(String::from).into(), is_exact };
        read(&text, *piece, &fields, |input| input.format(Format::JsonLines))
    };
    // serde_json has no loose names, so those are only held to be the same in any chunks.
    let [(rows, failure), _] = [true, false].map(read);
    assert_eq!(failure, None);
    let lines = (1..).zip(text.split(|&byte| byte == b'\n'));
    let lines = Vec::from_iter(lines.filter(|(_, line)| !line.trim_ascii().is_empty()));
    assert_eq!(rows.len(), lines.len());
    for (row, (number, line)) in rows.into_iter().zip(lines) {
        assert_eq!(
            (row.line, &*row.text),
            (number, &*String::from_utf8_lossy(line.trim_ascii_end()))
        );
        let json = serde_json::from_slice::<&RawValue>(line).ok();
        match (row.fields, json.filter(|json| json.get().starts_with('{'))) {
            (Ok(values), Some(object)) => {
                for (path, got) in PATHS.into_iter().zip(values) {
                    assert_eq!(got, find(object, path).map_or(Value::Absent, value), "{path}");
                }
            }
            // serde_json passes over any depth.
            (Err(reason), Some(_)) => assert!(reason.contains("128 levels"), "{reason}"),
            (Ok(_), None) => {
                let numbers = row.text.replace("NaN", "0 ").replace("Infinity", "0 ");
                serde_json::from_str::<&RawValue>(&numbers).expect("only Python's words are extra");
            }
            (Err(_), None) => {}
        }
    }
});

/// The last value at `path`, where a name may hold dots itself.
fn find<'a>(json: &'a RawValue, path: &str) -> Option<&'a RawValue> {
    let members = match serde_json::from_str::<Vec<&RawValue>>(json.get()) {
        Ok(items) => (0..).map(|index: u32| index.to_string()).zip(items).collect(),
        Err(_) => serde_json::Deserializer::from_str(json.get()).deserialize_map(Members).ok()?,
    };
    members.into_iter().rev().find_map(|(name, member)| match path.strip_prefix(&name)? {
        "" => Some(member),
        rest => find(member, rest.strip_prefix('.')?),
    })
}

fn value(json: &RawValue) -> Value {
    let text = json.get();
    match text.as_bytes()[0] {
        b'n' => Value::Null,
        b'-' | b'0'..=b'9' => Value::Number(text.into()),
        // Half a surrogate pair keeps its escapes.
        b'"' => Value::Text(serde_json::from_str(text).unwrap_or(text[1..text.len() - 1].into())),
        _ => Value::Text(text.into()),
    }
}

/// An object's members in order, with any that are repeated.
struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Vec<(String, &'de RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::new();
        while let Some((name, member)) = map.next_entry::<&RawValue, _>()? {
            members
                .extend(serde_json::from_str(name.get()).ok().map(|name: String| (name, member)));
        }
        Ok(members)
    }
}
