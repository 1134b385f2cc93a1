//! Decides, once for an input, which JSON fields go by another spelling of their names.
//!
//! `Time` answers to `time`, but `Q` must not answer to `q` where there are both. The first row
//! that has a field in any spelling decides, after a look through the rest if it is a whole file.
//! The rows before it have no spelling at all, so the answer holds for every chunk.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read},
    sync::atomic::{AtomicU64, Ordering},
};

use memchr::memmem::Finder;
use parking_lot::Mutex;

use super::scan::{Paths, Scanner, bits};
use crate::files::{Cause, Input, MAX_ROW, input::InputKind, text};

pub(super) struct Spellings {
    undecided: Mutex<UnseenFields>,
    loose: AtomicU64,
}

struct UnseenFields {
    /// The fields that no row has had yet.
    unseen: u64,
    /// As much of the current row as has come.
    row: Vec<u8>,
}

impl Spellings {
    /// Of `fields` only. The others go by their exact names.
    pub fn new(fields: u64) -> Self {
        let undecided = Mutex::new(UnseenFields { unseen: fields, row: Vec::new() });
        Self { undecided, loose: AtomicU64::new(0) }
    }

    /// The fields that go by another spelling.
    pub fn loose(&self) -> u64 {
        self.loose.load(Ordering::Acquire)
    }

    /// Takes the next `text` of `input`. It may end in the middle of a row, unless it is a message.
    pub fn observe(&self, paths: &Paths, mut text: &[u8], input: Option<&Input>) {
        let UnseenFields { unseen, row } = &mut *self.undecided.lock();
        while *unseen != 0 && !text.is_empty() {
            let end = paths.newline.and_then(|newline| memchr::memchr(newline, text));
            row.extend(text.split_off(..end.map_or(text.len(), |end| end + 1)).unwrap_or_default());
            // A last row may lack its line end, and part of a row has no fields.
            let (exact, mut loose) = spellings_in(row, paths, *unseen);
            if end.is_some() || paths.newline.is_none() {
                row.clear();
            }
            *unseen &= !(exact | loose);
            if let Some(input) = input.filter(|_| loose != 0) {
                // What is wrong with the file is reported when its turn comes.
                drop(remove_exact(&mut loose, paths, input));
            }
            self.loose.fetch_or(loose, Ordering::Release);
        }
    }
}

/// Which of `fields` a row has exactly, and which only in another spelling.
fn spellings_in(row: &[u8], paths: &Paths, fields: u64) -> (u64, u64) {
    let row = String::from_utf8_lossy(row);
    let mut scanner = Scanner::new(&row, paths);
    if scanner.exact(0).is_none() {
        return (0, 0);
    }
    let exact = scanner.found & fields;
    scanner.loose(0, fields & !exact);
    (exact, scanner.found)
}

/// Takes out of `fields` those that any row has exactly, if `input` can be read ahead to its end.
fn remove_exact(fields: &mut u64, paths: &Paths, input: &Input) -> Result<(), Cause> {
    let (InputKind::File(path), Some(newline), false) = (&input.kind, paths.newline, input.follow)
    else {
        return Ok(());
    };
    // Only a row that has the start of a name, or an escape that might hide one, needs a scan.
    let starts = bits(*fields).filter_map(|field| paths.fields[field].split('.').next());
    let signs = starts.map(|start| format!("\"{start}")).chain(["\\".into()]);
    let signs = Vec::from_iter(signs.map(|sign| Finder::new(&sign).into_owned()));
    let mut text = BufReader::new(text::decode(Box::new(File::open(path)?), input)?);
    let mut row = Vec::new();
    while *fields != 0 && text.by_ref().take(MAX_ROW as u64).read_until(newline, &mut row)? > 0 {
        if signs.iter().any(|sign| sign.find(&row).is_some()) {
            *fields &= !spellings_in(&row, paths, *fields).0;
        }
        row.clear();
    }
    Ok(())
}
