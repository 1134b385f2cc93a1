//! Tells values from names and prose by how they are written.

/// Enough runs of digits, letters or signs to cover a date.
const RUNS: usize = 5;

pub(super) fn starts_with_digit(text: &str) -> bool {
    text.as_bytes().first().is_some_and(u8::is_ascii_digit)
}

/// Whether it has as many digits as a year, or as an hour and a minute.
pub(super) fn is_like_a_time(text: &str) -> bool {
    text.bytes().filter(u8::is_ascii_digit).nth(3).is_some()
}

/// Whether it has as many digits as a whole date.
pub(super) fn is_like_a_date(text: &str) -> bool {
    text.bytes().filter(u8::is_ascii_digit).nth(7).is_some()
}

/// Whether both have digits and start in the same form, as two dates or two epoch times do.
pub(super) fn are_alike(a: &str, b: &str) -> bool {
    let has_digits = |text: &str| text.bytes().any(|byte| byte.is_ascii_digit());
    let (a_runs, b_runs) = (runs(a), runs(b));
    let is_same_run = |(a, b): (&&[u8], &&[u8])| {
        class(a[0]) == class(b[0]) && (!a[0].is_ascii_digit() || a.len().abs_diff(b.len()) <= 1)
    };
    has_digits(a)
        && has_digits(b)
        && a_runs.len() == b_runs.len()
        && a_runs.iter().zip(&b_runs).all(is_same_run)
}

/// The first runs of a value, less its quotes and the fraction of a number.
fn runs(text: &str) -> Vec<&[u8]> {
    let text = text.trim_matches('"');
    let whole = text.split_once('.').filter(|_| text.parse::<f64>().is_ok());
    let text = whole.map_or(text, |(whole, _)| whole);
    text.as_bytes().chunk_by(|&a, &b| class(a) == class(b)).take(RUNS).collect()
}

fn class(byte: u8) -> u8 {
    match byte {
        b'0'..=b'9' => b'0',
        b'a'..=b'z' | b'A'..=b'Z' | 0x80.. => b'a',
        sign => sign,
    }
}
