//! The commonest form of time, read quickly.

/// The quick way to read the commonest form: RFC 3339, in years from 1000 to 8999. A time without
/// an offset is read only if `is_utc`. What this refuses, the general parser may still read.
#[inline(always)]
pub fn rfc_3339(text: &[u8], is_utc: bool) -> Option<i64> {
    let (
        &[
            y1,
            y2,
            y3,
            y4,
            b'-',
            m1,
            m2,
            b'-',
            d1,
            d2,
            b'T' | b' ',
            h1,
            h2,
            b':',
            n1,
            n2,
            b':',
            s1,
            s2,
        ],
        mut rest,
    ) = text.split_first_chunk()?
    else {
        return None;
    };
    let digit = |byte: u8| Some(u32::from(byte.wrapping_sub(b'0'))).filter(|&digit| digit < 10);
    let pair = |a, b, limit| Some(digit(a)? * 10 + digit(b)?).filter(|&number| number < limit);
    let year = pair(y1, y2, 90).filter(|&century| century >= 10)? * 100 + pair(y3, y4, 100)?;
    let days = days_since_1970(year, pair(m1, m2, 13)?, pair(d1, d2, 32)?)?;
    let seconds = (pair(h1, h2, 24)? * 60 + pair(n1, n2, 60)?) * 60 + pair(s1, s2, 60)?;
    let mut millis = i64::from(seconds * 1000);
    if let &[b'.', a, b, c, ref more @ ..] = rest {
        millis += i64::from(pair(a, b, 100)? * 10 + digit(c)?);
        rest = &more[more.iter().take_while(|byte| byte.is_ascii_digit()).count()..];
    }
    let offset = match *rest {
        [b'Z'] => 0,
        [] if is_utc => 0,
        [sign @ (b'+' | b'-'), h1, h2, b':', m1, m2] => {
            i64::from(pair(h1, h2, 24)? * 60 + pair(m1, m2, 60)?)
                * if sign == b'-' { -60_000 } else { 60_000 }
        }
        _ => return None,
    };
    Some(days * 86_400_000 + millis - offset)
}

/// `None` for a date that does not exist, and for 29 February, which may not.
#[inline(always)]
fn days_since_1970(year: u32, month: u32, day: u32) -> Option<i64> {
    const LENGTHS: [u32; 13] = [0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    // In years that start in March, the leap day comes last and months follow a pattern.
    let (years, months) = if month < 3 { (year - 1, month + 9) } else { (year, month - 3) };
    let days = years * 365 + years / 4 - years / 100 + years / 400 + (months * 153 + 2) / 5 + day;
    (1..=LENGTHS[month as usize]).contains(&day).then_some(i64::from(days) - 719_469)
}
