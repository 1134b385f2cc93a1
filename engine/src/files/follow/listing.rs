//! The rotated files that lie beside a log.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    fs::{self, File},
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    time::SystemTime,
};

use super::fingerprint::{Fingerprint, read_head};
use crate::files::{
    identity::FileId,
    rotation::{Label, RotatedName, unpacked_name},
};

pub(super) struct Rotated {
    pub path: PathBuf,
    pub name: RotatedName,
    pub is_archive: bool,
    pub fingerprint: Fingerprint,
    /// Whether its rows need no reading: they are older than the job, or have been read.
    pub is_done: bool,
    /// Those of the sought fingerprints that it starts with.
    pub starts_with: Vec<Fingerprint>,
    modified: SystemTime,
}

/// What to look for in a listing.
#[derive(Default)]
pub(super) struct ListingFilter<'a> {
    pub done: &'a [Fingerprint],
    pub sought: &'a [Fingerprint],
    /// Whether a sought file may have been given a name that is nothing like the log's.
    pub has_any_name: bool,
}

/// The files beside the log at `path`. `None` if they were renamed while they were listed.
pub(super) fn list(path: &Path, filter: &ListingFilter<'_>) -> io::Result<Option<Vec<Rotated>>> {
    let log = path.file_name().unwrap_or_default().to_string_lossy();
    let parse = |name: &OsString| RotatedName::parse(&log, &name.to_string_lossy());
    let is_wanted = |name: &OsString| filter.has_any_name || parse(name).is_some();
    let (names, mut found) = (names_beside(path, is_wanted)?, Vec::new());
    for file_name in &names {
        let (name, text) = (parse(file_name), file_name.to_string_lossy());
        let unpacked = unpacked_name(&text).filter(|&unpacked| unpacked != log);
        // An archive is still being written while its original exists.
        let is_unfinished = unpacked.is_some_and(|name| names.contains(&OsString::from(name)));
        if is_unfinished || text == log {
            continue;
        }
        let path = path.with_file_name(file_name);
        let file = match open_file(&path) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => None,
            file => file?,
        };
        let Some(file) = file else { continue };
        let id = FileId::of(&file)?;
        if name.is_none() && filter.sought.iter().all(|sought| sought.id != id) {
            continue;
        }
        let head = read_head(&file)?;
        let fingerprint = Fingerprint::new(id, &head);
        let is_start = |other: &Fingerprint| {
            other.has_same_head(&fingerprint)
                || other.length < head.len() && other.is_start_of(&head)
        };
        let is_this = |done: &Fingerprint| {
            done.has_same_head(&fingerprint) || done.id == id && is_start(done)
        };
        found.push(Rotated {
            path,
            name: name.unwrap_or_default(),
            is_archive: unpacked_name(&text).is_some(),
            fingerprint,
            is_done: filter.done.iter().any(is_this),
            starts_with: filter.sought.iter().copied().filter(is_start).collect(),
            modified: file.metadata()?.modified()?,
        });
    }
    let now = names_beside(path, is_wanted)?;
    let is_stable = names.symmetric_difference(&now).all(|name| parse(name).is_none());
    Ok(is_stable.then_some(found))
}

/// Opens the ordinary file at `path`, if there is one. Opening a named pipe could block.
pub(super) fn open_file(path: &Path) -> io::Result<Option<File>> {
    match path.metadata().and_then(|found| found.is_file().then(|| File::open(path)).transpose()) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        file => file,
    }
}

fn names_beside(
    path: &Path,
    is_wanted: impl Fn(&OsString) -> bool,
) -> io::Result<BTreeSet<OsString>> {
    match fs::read_dir(path.with_file_name(".")) {
        Ok(entries) => {
            let names = entries.map(|entry| Ok(entry?.file_name()));
            names.filter(|name| name.as_ref().map_or(true, &is_wanted)).collect()
        }
        // A file may be readable in a folder that cannot be listed, or that is gone.
        Err(error) if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::NotFound) => {
            Ok(BTreeSet::new())
        }
        Err(error) => Err(error),
    }
}

/// Whether newer files have higher numbers. Most tools give the newest the lowest, so this is
/// believed only if a file that is done has a lower number than all that are not.
pub(super) fn numbers_rise(files: &[Rotated]) -> bool {
    let lowest = |is_done| {
        let files = files.iter().filter(|it| it.is_done == is_done && it.fingerprint.length > 0);
        files.filter_map(Rotated::number).min()
    };
    lowest(true).zip(lowest(false)).is_some_and(|(done, new)| done < new)
}

/// Sorts `files` from the oldest to the newest. Names decide where they can, since compression and
/// a late writer change the time of a file.
pub(super) fn sort_by_age(files: &mut [&Rotated], numbers_rise: bool) {
    files.sort_by(|a, b| a.name.label.cmp(&b.name.label));
    if files.iter().all(|file| file.number().is_some()) {
        if !numbers_rise {
            files.reverse();
        }
    } else if !files.iter().all(|file| matches!(file.name.label, Label::Date(_))) {
        files.sort_by_key(|file| file.modified);
    }
}

impl Rotated {
    pub fn number(&self) -> Option<u64> {
        if let Label::Number(number) = self.name.label { Some(number) } else { None }
    }
}
