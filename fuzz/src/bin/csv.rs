//! The CSV splitter against the csv crate.

#![no_main]

use weirline::files::{Format, Quotes};
use weirline_fuzz::{Fields, Outcome, Value, read, under_a_first_line};

/// A row as the csv crate gives it.
struct Expected<'a> {
    start: usize,
    text: &'a [u8],
    /// `None` if one has text after its closing quote, on which the two differ by design.
    fields: Option<Vec<String>>,
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [settings, spaces, piece, body @ ..] = data else { return };
    let (delimiter, width) = (b",;\t|"[usize::from(settings % 4)], 1 + settings / 4 % 4);
    let names = Vec::from_iter((0..width).map(|column| format!("column {column}")));
    let fields = Fields { names, is_exact: true };
    let body = match settings / 16 % 4 {
        0 => body.to_vec(),
        1 => dense(body, delimiter),
        _ => well_formed(body, delimiter, width.into()),
    };
    let text = under_a_first_line("first", *spaces, &body);
    let read = |quotes| {
        read(&text, *piece, &fields, |input| {
            input.format(Format::Csv).delimiter(delimiter).columns(&fields.names).quotes(quotes)
        })
    };
    let [checked, trusted, plain] = [Quotes::Checked, Quotes::Trusted, Quotes::Text].map(read);
    // A row that repeats the names is passed over.
    let lossy = String::from_utf8_lossy(&text);
    if lossy.to_lowercase().contains("column") {
        return;
    }
    compare(&plain, &text, delimiter, false, width.into());
    // Here a quote may open a field after spaces, and in the csv crate it may not.
    if !lossy.contains(" \"") {
        compare(&trusted, &text, delimiter, true, width.into());
    }
    // The check for stray quotes may stop the read or part a bad row, and changes no good one.
    let mut good = trusted.0.iter().filter(|row| row.fields.is_ok());
    let last = checked.0.last().map_or(0, |row| row.line);
    assert!(good.all(|row| checked.0.contains(row) || checked.1.is_some() && row.line >= last));
});

/// Text made mostly of the bytes that matter, which random bytes seldom are.
fn dense(bytes: &[u8], delimiter: u8) -> Vec<u8> {
    let alphabet = [b'a', b'1', b'"', b'"', delimiter, delimiter, b'\n', b'\r'];
    bytes.iter().map(|&byte| alphabet[usize::from(byte % 8)]).collect()
}

/// Rows of such text, as the csv crate writes them.
fn well_formed(bytes: &[u8], delimiter: u8, width: usize) -> Vec<u8> {
    let fields =
        Vec::from_iter(bytes.split(|&byte| byte > 220).map(|field| dense(field, delimiter)));
    let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
    fields.chunks_exact(width).for_each(|row| writer.write_record(row).unwrap());
    writer.into_inner().unwrap()
}

fn compare((rows, failure): &Outcome, text: &[u8], delimiter: u8, quoting: bool, width: usize) {
    let mut rows = rows.iter().peekable();
    for expected in split(text, delimiter, quoting) {
        let line = 1 + text[..expected.start].iter().filter(|&&byte| byte == b'\n').count() as u64;
        let lossy = String::from_utf8_lossy(expected.text);
        let Some(row) = rows.next_if(|row| row.line == line && row.text == lossy) else {
            let is_blank = match &expected.fields {
                Some(fields) => fields.iter().all(String::is_empty),
                None => lossy.bytes().all(|byte| {
                    [delimiter, b'"', b' '].contains(&byte) || byte.is_ascii_whitespace()
                }),
            };
            let is_unclosed =
                expected.fields.is_none() && failure.is_some() && rows.peek().is_none();
            assert!(is_blank || is_unclosed, "line {line} is lost: {lossy:?}");
            continue;
        };
        let Some(fields) = expected.fields else { continue };
        let fits = fields.len() >= width && fields[width..].iter().all(String::is_empty);
        let is_good = fits && str::from_utf8(expected.text).is_ok();
        let values =
            is_good.then(|| Vec::from_iter(fields.into_iter().take(width).map(Value::Text)));
        assert_eq!(row.fields.clone().ok(), values, "line {line}: {lossy:?}");
    }
    assert_eq!(rows.next(), None);
    // A row that follows is lost only in a quote that is never closed.
    let sentinel = [text, b"\nlast"].concat();
    let is_unclosed = split(&sentinel, delimiter, quoting).last().unwrap().text != b"last";
    assert_eq!(failure.is_some(), is_unclosed, "{failure:?}");
}

fn split(text: &[u8], delimiter: u8, quoting: bool) -> Vec<Expected<'_>> {
    let mut builder = csv::ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(delimiter).quoting(quoting);
    let (mut reader, mut record) = (builder.from_reader(text), csv::ByteRecord::new());
    let (mut rows, mut from) = (Vec::new(), 0);
    while reader.read_byte_record(&mut record).unwrap() {
        let to = reader.position().byte() as usize;
        let is_break = |byte: &&u8| matches!(byte, b'\n' | b'\r');
        let start = from + text[from..to].iter().take_while(is_break).count();
        let end = to - text[start..to].iter().rev().take_while(is_break).count();
        let text = &text[start..end];
        rows.push(Expected { start, text, fields: fields(&record, text, delimiter, quoting) });
        from = to;
    }
    rows
}

/// The fields, trimmed where they have no quotes, if writing them back gives `text`.
fn fields(
    record: &csv::ByteRecord,
    text: &[u8],
    delimiter: u8,
    quoting: bool,
) -> Option<Vec<String>> {
    let (mut written, mut fields) = (Vec::new(), Vec::new());
    for field in record {
        if quoting && text.get(written.len()) == Some(&b'"') {
            let doubled = Vec::from_iter(field.split(|&byte| byte == b'"')).join(&b"\"\""[..]);
            written.extend([b"\"", &doubled[..], b"\""].concat());
            fields.push(String::from_utf8_lossy(field).into());
        } else {
            written.extend(field);
            fields.push(String::from_utf8_lossy(field.trim_ascii()).into());
        }
        written.push(delimiter);
    }
    (written[..written.len() - 1] == *text).then_some(fields)
}
