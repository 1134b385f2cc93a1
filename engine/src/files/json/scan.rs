//! Finds a few fields in a JSON object, and checks the rest without building anything.
//!
//! It takes what serde_json takes, and also the `NaN` and `Infinity` that Python writes.

use wide::u8x16;

use crate::files::{
    Cause,
    field::{FieldRange, SpanKind, same_name, unescape},
    simd::{self, is},
};

/// As in serde_json.
pub(super) const MAX_DEPTH: u32 = 128;

/// What a scanner looks for. A set of these fields is a `u64` with a bit for each.
pub(super) struct Paths {
    pub fields: Vec<String>,
    /// A bit for each length, modulo 64, at which a field's name ends or has a dot.
    ends: u64,
    /// What ends a row. A message has no such byte.
    pub newline: Option<u8>,
}

impl Paths {
    pub fn new(fields: &[String], newline: Option<u8>) -> Result<Self, Cause> {
        if fields.len() > u64::BITS as usize {
            return Err(Cause::Unsupported("at most 64 fields can be picked from JSON"));
        }
        let ends = fields
            .iter()
            .flat_map(|field| field.match_indices('.').map(|(at, _)| at).chain([field.len()]));
        let ends = ends.fold(0, |ends, end| ends | 1 << (end % 64));
        Ok(Self { fields: fields.to_vec(), ends, newline })
    }

    pub fn all(&self) -> u64 {
        u64::MAX.checked_shr(u64::BITS - self.fields.len() as u32).unwrap_or(0)
    }
}

/// The fields that the path to an object could still lead to.
#[derive(Clone, Copy, Default)]
struct Candidates {
    /// One bit for each.
    fields: u64,
    /// How much of their names that path has matched.
    matched: usize,
}

/// A member's name, from its quote through its colon.
#[derive(Clone, Copy)]
struct MemberName {
    length: usize,
    /// The wanted fields that the member is, and those that lie inside it.
    whole: u64,
    inner: Candidates,
}

/// A name that an earlier row had, with its bytes and a mask that covers them.
struct KnownName {
    name: MemberName,
    bytes: u128,
    mask: u128,
}

/// Scans the rows of one text. Each private method takes the place where something starts and
/// gives where it ends, or `None` if it is not JSON.
pub(super) struct Scanner<'a> {
    text: &'a str,
    bytes: &'a [u8],
    paths: &'a Paths,
    /// Where each field lies in the last row.
    pub spans: Vec<FieldRange>,
    /// The fields that the last scan found.
    pub found: u64,
    /// Whether names match in any letter case.
    is_loose: bool,
    /// The names that earlier rows had, by their position in the outermost object.
    known: [Option<KnownName>; 16],
    /// `stops` has a bit for each quote, backslash or control character in the 64 bytes from `block`.
    block: usize,
    stops: u64,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str, paths: &'a Paths) -> Self {
        Self {
            text,
            bytes: text.as_bytes(),
            paths,
            spans: vec![FieldRange::default(); paths.fields.len()],
            found: 0,
            is_loose: false,
            known: Default::default(),
            block: usize::MAX / 2,
            stops: 0,
        }
    }

    /// Finds the fields by their exact names in the row at `start`. Gives its end, if it is one
    /// JSON object.
    #[inline]
    pub fn exact(&mut self, start: usize) -> Option<usize> {
        let all = self.paths.all();
        let end = self.row(start, all)?;
        bits(all & !self.found).for_each(|field| self.spans[field] = FieldRange::default());
        Some(end)
    }

    /// Looks again for `fields`, in any letter case and with spaces round their names.
    pub fn loose(&mut self, start: usize, fields: u64) {
        self.is_loose = true;
        self.row(start, fields);
        self.is_loose = false;
    }

    #[inline]
    fn row(&mut self, at: usize, fields: u64) -> Option<usize> {
        self.found = 0;
        let (at, b'{') = self.token(at) else { return None };
        let end = self.object(at, Candidates { fields, matched: 0 }, 1)?;
        let (end, byte) = self.token(end);
        (end == self.bytes.len() || Some(byte) == self.paths.newline).then_some(end)
    }

    /// The first byte that is not white space within the row, which is 0 at the end of the text.
    #[inline(always)]
    fn token(&self, mut at: usize) -> (usize, u8) {
        loop {
            let byte = self.bytes.get(at).copied().unwrap_or(0);
            if byte > b' '
                || !matches!(byte, b' ' | b'\t' | b'\r' | b'\n')
                || Some(byte) == self.paths.newline
            {
                return (at, byte);
            }
            at += 1;
        }
    }

    fn object(&mut self, at: usize, wanted: Candidates, depth: u32) -> Option<usize> {
        let (mut at, mut byte) = self.token(at + 1);
        if byte == b'}' {
            return Some(at + 1);
        }
        let (is_outermost, mut index) = (depth == 1 && !self.is_loose, 0);
        while byte == b'"' {
            let MemberName { length, whole, inner } = if is_outermost {
                self.outer_name(at, index, wanted)?
            } else {
                self.name(at, wanted)?
            };
            index += 1;
            let (span, end) = self.value(at + length, inner, depth)?;
            self.keep(whole, span);
            (at, byte) = match self.token(end) {
                (comma, b',') => self.token(comma + 1),
                (brace, b'}') => return Some(brace + 1),
                _ => return None,
            };
        }
        None
    }

    /// As `name`. Most rows have the names of the row before, which one comparison shows.
    #[inline(always)]
    fn outer_name(&mut self, quote: usize, index: usize, wanted: Candidates) -> Option<MemberName> {
        let bytes = self.bytes[quote..].first_chunk().map(|&bytes| u128::from_le_bytes(bytes));
        if let (Some(bytes), Some(Some(known))) = (bytes, self.known.get(index))
            && bytes & known.mask == known.bytes
        {
            return Some(known.name);
        }
        let name = self.name(quote, wanted)?;
        if let (Some(bytes), Some(known)) = (bytes, self.known.get_mut(index))
            && let Some(spare) = size_of::<u128>().checked_sub(name.length)
        {
            let mask = u128::MAX >> (8 * spare);
            *known = Some(KnownName { name, bytes: bytes & mask, mask });
        }
        Some(name)
    }

    #[inline(always)]
    fn name(&mut self, quote: usize, wanted: Candidates) -> Option<MemberName> {
        let (end, is_escaped) = self.string(quote)?;
        let (whole, inner) = match () {
            () if wanted.fields == 0 => Default::default(),
            () if is_escaped || self.is_loose => self.match_slowly(quote, end, wanted),
            () => self.match_name(&self.bytes[quote + 1..end - 1], wanted),
        };
        let (colon, b':') = self.token(end) else { return None };
        Some(MemberName { length: colon + 1 - quote, whole, inner })
    }

    #[inline(always)]
    fn keep(&mut self, fields: u64, span: FieldRange) {
        bits(fields).for_each(|field| self.spans[field] = span);
        self.found |= fields;
    }

    /// The wanted fields that a member of this name is, and those that lie inside it.
    /// A name may hold dots itself.
    #[inline(always)]
    fn match_name(&self, name: &[u8], wanted: Candidates) -> (u64, Candidates) {
        self.match_by(name.len(), wanted, |field, range| {
            // Names are too short to be worth a call to memcmp.
            let part = &field.as_bytes()[range];
            (0..name.len()).all(|at| part[at] == name[at])
        })
    }

    #[cold]
    fn match_slowly(&self, start: usize, end: usize, wanted: Candidates) -> (u64, Candidates) {
        let quoted = &self.text[start..end];
        let name = if quoted.contains('\\') {
            unescape(quoted)
        } else {
            quoted[1..quoted.len() - 1].into()
        };
        if !self.is_loose {
            return self.match_name(name.as_bytes(), wanted);
        }
        self.match_by(name.trim().len(), wanted, |field, range| {
            field.get(range).is_some_and(|part| same_name(part, &name))
        })
    }

    /// As `match_name`, for an element of an array.
    #[cold]
    fn match_index(&self, index: usize, wanted: Candidates) -> (u64, Candidates) {
        self.match_name(index.to_string().as_bytes(), wanted)
    }

    #[inline(always)]
    fn match_by(
        &self,
        length: usize,
        wanted: Candidates,
        is_same: impl Fn(&str, std::ops::Range<usize>) -> bool,
    ) -> (u64, Candidates) {
        let end = wanted.matched + length;
        let (mut whole, mut inside) = (0, 0);
        for index in bits(if self.paths.ends >> (end % 64) & 1 == 1 { wanted.fields } else { 0 }) {
            let field = &self.paths.fields[index];
            if field.len() == end && is_same(field, wanted.matched..end) {
                whole |= 1 << index;
            } else if field.as_bytes().get(end) == Some(&b'.')
                && is_same(field, wanted.matched..end)
            {
                inside |= 1 << index;
            }
        }
        (whole, Candidates { fields: inside, matched: end + 1 })
    }

    #[inline(always)]
    fn value(&mut self, at: usize, wanted: Candidates, depth: u32) -> Option<(FieldRange, usize)> {
        let (start, byte) = self.token(at);
        let bytes = self.bytes;
        let word = |word: &[u8]| bytes[start..].starts_with(word).then_some(start + word.len());
        let (end, kind) = match byte {
            b'"' => match self.string(start)? {
                (end, false) => {
                    return Some((FieldRange::new(start + 1, end - 1, SpanKind::Verbatim), end));
                }
                (end, true) => (end, SpanKind::Escaped),
            },
            b'0'..=b'9' | b'-' => match self.number(start) {
                Some(end) => (end, SpanKind::Number),
                None => (word(b"-Infinity")?, SpanKind::Verbatim),
            },
            b'{' if depth < MAX_DEPTH => {
                (self.object(start, wanted, depth + 1)?, SpanKind::Verbatim)
            }
            b'[' if depth < MAX_DEPTH => {
                (self.array(start, wanted, depth + 1)?, SpanKind::Verbatim)
            }
            b'n' => (word(b"null")?, SpanKind::Null),
            b't' => (word(b"true")?, SpanKind::Verbatim),
            b'f' => (word(b"false")?, SpanKind::Verbatim),
            _ => (word(b"NaN").or_else(|| word(b"Infinity"))?, SpanKind::Verbatim),
        };
        Some((FieldRange::new(start, end, kind), end))
    }

    fn array(&mut self, mut at: usize, wanted: Candidates, depth: u32) -> Option<usize> {
        if let (bracket, b']') = self.token(at + 1) {
            return Some(bracket + 1);
        }
        let mut index = 0;
        loop {
            let (whole, inner) = if wanted.fields == 0 {
                Default::default()
            } else {
                self.match_index(index, wanted)
            };
            let (span, end) = self.value(at + 1, inner, depth)?;
            self.keep(whole, span);
            index += 1;
            at = match self.token(end) {
                (comma, b',') => comma,
                (bracket, b']') => return Some(bracket + 1),
                _ => return None,
            };
        }
    }

    /// Also says whether the string has escapes.
    #[inline(always)]
    fn string(&mut self, quote: usize) -> Option<(usize, bool)> {
        let (mut at, mut is_escaped) = (quote + 1, false);
        loop {
            at = self.next_stop(at)?;
            at += match *self.bytes.get(at)? {
                b'"' => return Some((at + 1, is_escaped)),
                b'\\' => {
                    is_escaped = true;
                    match self.bytes.get(at + 1)? {
                        b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't' => 2,
                        b'u' if self
                            .bytes
                            .get(at + 2..at + 6)?
                            .iter()
                            .all(u8::is_ascii_hexdigit) =>
                        {
                            6
                        }
                        _ => return None,
                    }
                }
                _ => return None,
            };
        }
    }

    /// The next quote, backslash or control character.
    #[inline(always)]
    fn next_stop(&mut self, mut at: usize) -> Option<usize> {
        loop {
            if let offset @ ..64 = at.wrapping_sub(self.block) {
                match self.stops >> offset {
                    0 => at = self.block + 64,
                    stops => return Some(at + stops.trailing_zeros() as usize),
                }
            }
            self.block = at;
            self.stops = simd::mask(
                self.bytes.get(at..)?,
                #[inline(always)]
                |bytes| {
                    is(bytes, b'"') | is(bytes, b'\\') | bytes.min(u8x16::splat(0x1f)).cmp_eq(bytes)
                },
            );
        }
    }

    #[inline(always)]
    fn number(&self, start: usize) -> Option<usize> {
        let skip = |at: usize, any_of: &[u8]| {
            at + usize::from(self.bytes.get(at).is_some_and(|byte| any_of.contains(byte)))
        };
        let digits = |at: usize| {
            let count = self.bytes[at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            (count > 0).then_some(at + count)
        };
        let mut at = skip(start, b"-");
        at = if self.bytes.get(at) == Some(&b'0') { at + 1 } else { digits(at)? };
        if self.bytes.get(at) == Some(&b'.') {
            at = digits(at + 1)?;
        }
        if matches!(self.bytes.get(at), Some(b'e' | b'E')) {
            at = digits(skip(at + 1, b"+-"))?;
        }
        Some(at)
    }
}

#[inline(always)]
pub(super) fn bits(mut set: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(lowest)
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde::de::IgnoredAny;
    use serde_json::Value;

    use super::*;
    use crate::files::Field;

    fn objects() -> impl Strategy<Value = Value> {
        let object = |values| {
            prop::collection::btree_map("[abé\"]", values, 0..4).prop_map(Value::from_iter)
        };
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            any::<i64>().prop_map(Value::from),
            any::<f64>().prop_map(Value::from),
            "[a\"\\\\\n\u{1}é ]{0,40}".prop_map(Value::from),
        ];
        let value = leaf.prop_recursive(3, 20, 4, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                object(inner)
            ]
        });
        object(value.boxed())
    }

    proptest! {
        #[test]
        fn finds_what_serde_json_finds(objects in prop::collection::vec(objects(), 1..5)) {
            let fields = ["a", "a.b", "é", "b.\".a", "a", "a.0", "b.1.a"].map(String::from);
            let text = String::from_iter(objects.iter().map(|object| format!("{object}\n")));
            let paths = Paths::new(&fields, Some(b'\n')).unwrap();
            let (mut scanner, mut start) = (Scanner::new(&text, &paths), 0);
            for object in objects {
                let end = start + object.to_string().len();
                prop_assert_eq!(scanner.exact(start), Some(end));
                start = end + 1;
                for (field, span) in fields.iter().zip(&scanner.spans) {
                    let expected = object.pointer(&format!("/{}", field.replace('.', "/")));
                    let written = expected.map(Value::to_string).unwrap_or_default();
                    prop_assert_eq!(span.read(&text), match expected {
                        None => Field::Absent,
                        Some(Value::Null) => Field::Null,
                        Some(Value::Number(_)) => Field::Number(&written),
                        Some(Value::String(text)) => Field::Text(text.into()),
                        Some(_) => Field::Text(written.as_str().into()),
                    });
                }
            }
        }

        #[test]
        fn refuses_what_serde_json_refuses(
            object in objects(),
            edits in prop::collection::vec((any::<prop::sample::Index>(), "[]\\[{}\",:\\\\ \t0.eu+-]?", any::<bool>()), 1..3),
        ) {
            let mut text: Vec<char> = format!("{object:#}").chars().collect();
            for (place, new, replaces) in edits {
                let at = place.index(text.len());
                text.splice(at..at + usize::from(replaces), new.chars());
            }
            let text = String::from_iter(text);
            let is_object = serde_json::from_str::<IgnoredAny>(&text).is_ok() && text.trim_start().starts_with('{');
            let paths = Paths::new(&["a".into()], None).unwrap();
            prop_assert_eq!(Scanner::new(&text, &paths).exact(0).is_some(), is_object, "{}", text);
        }
    }
}
