//! What the start of a file says about the rest of it.

use std::sync::Arc;

#[cfg(feature = "csv")]
use super::csv::Header;
#[cfg(feature = "jsonl")]
use super::json::{Projection, check_start};
use super::{
    Cause, Format, Input,
    field::WantedFields,
    rows::{Head, RowEndSearch},
};

pub(super) enum FileLayout {
    #[cfg(feature = "csv")]
    Csv(Header),
    #[cfg(feature = "jsonl")]
    Json(Projection),
}

impl FileLayout {
    /// The layout and the length of what precedes the first row, or `None` if there is no whole
    /// row to tell from yet. `earlier` is the layout of the file that this one has replaced.
    #[cfg_attr(not(feature = "csv"), allow(unused_variables))]
    pub fn detect(
        head: Head<'_>,
        input: &Input,
        wanted: WantedFields<'_>,
        earlier: Option<&Arc<Self>>,
    ) -> Result<Option<(Arc<Self>, usize)>, Cause> {
        let start = head.text.trim_ascii_start();
        if start.is_empty() || !(head.ended || memchr::memchr2(b'\n', b'\r', start).is_some()) {
            return Ok(None);
        }
        // A log that is cut under its writer may go on with the rest of a line.
        #[cfg(feature = "jsonl")]
        if let Some(earlier) = earlier.filter(|it| matches!(***it, Self::Json(_)))
            && !start.starts_with(b"{")
        {
            return Ok(Some((earlier.clone(), 0)));
        }
        // UTF-16 without a byte-order mark.
        if start.iter().take(4).filter(|&&byte| byte == 0).count() == 2 {
            return Err(Cause::Encoding);
        }
        if let [b'[', rest @ ..] = start
            && rest.trim_ascii_start().starts_with(b"{")
        {
            return Err(Cause::Unsupported(
                "this is one JSON array, and JSON Lines has one object a line (`jq -c '.[]'` converts it)",
            ));
        }
        // Lines end as on the old Mac OS only if something other than a line feed follows.
        let ends_in_cr = !start.contains(&b'\n') && start[..start.len() - 1].contains(&b'\r');
        let newline = if ends_in_cr { b'\r' } else { b'\n' };
        match input.format.unwrap_or_else(|| guess(start, input.name())) {
            #[cfg(feature = "csv")]
            Format::Csv => {
                // A log that is cut or rotated under its writer goes on without a new header.
                if let Some(earlier) = earlier
                    && matches!(&**earlier, Self::Csv(header) if header.goes_on_in(head, wanted))
                {
                    return Ok(Some((earlier.clone(), 0)));
                }
                let found = Header::find(head, newline, input, wanted)?;
                Ok(found.map(|(header, length)| (Arc::new(Self::Csv(header)), length)))
            }
            #[cfg(feature = "jsonl")]
            Format::JsonLines => {
                check_start(start, wanted.names)?;
                Ok(Some((Arc::new(Self::Json(Projection::new(wanted, Some(newline))?)), 0)))
            }
            #[cfg(not(feature = "csv"))]
            Format::Csv => Err(Cause::Unsupported("reading CSV needs the feature `csv`")),
            #[cfg(not(feature = "jsonl"))]
            Format::JsonLines => Err(Cause::Unsupported("reading JSON needs the feature `jsonl`")),
        }
    }

    /// Sees all of the input's text in order, each part before it is parsed.
    #[cfg_attr(not(feature = "jsonl"), allow(unused_variables))]
    pub fn observe(&self, text: &[u8], input: &Input) {
        match self {
            #[cfg(feature = "csv")]
            Self::Csv(_) => {}
            #[cfg(feature = "jsonl")]
            Self::Json(projection) => projection.observe(text, input),
        }
    }

    /// The byte by which lines are counted.
    pub fn newline(&self) -> u8 {
        match self {
            #[cfg(feature = "csv")]
            Self::Csv(header) => header.dialect.newline,
            #[cfg(feature = "jsonl")]
            Self::Json(projection) => projection.newline().unwrap_or(b'\n'),
        }
    }

    /// The end of the last whole row of `text`, which starts with a row.
    pub fn last_row_end(&self, text: &[u8], search: &mut RowEndSearch) -> Option<usize> {
        match self {
            #[cfg(feature = "csv")]
            Self::Csv(header) => header.dialect.last_row_end(text, search),
            #[cfg(feature = "jsonl")]
            Self::Json(_) => {
                let from = std::mem::replace(&mut search.at, text.len());
                memchr::memrchr(self.newline(), &text[from..]).map(|at| from + at + 1)
            }
        }
    }
}

fn guess(start: &[u8], name: &str) -> Format {
    let named_json = name.rsplit('.').take(2).any(|extension| {
        ["jsonl", "ndjson", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
    });
    let named_csv = name.to_ascii_lowercase().ends_with(".csv");
    if start.starts_with(b"{\"") || !named_csv && (named_json || start.starts_with(b"{")) {
        Format::JsonLines
    } else {
        Format::Csv
    }
}
