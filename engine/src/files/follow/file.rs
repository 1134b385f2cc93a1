//! One file of a log, and how it is found again after a rotation.

use std::time::Instant;

use super::{
    fingerprint::Fingerprint,
    listing::{Rotated, numbers_rise, sort_by_age},
    position::Progress,
    tail::Tail,
};
use crate::files::{Gap, identity::FileId};

/// One file of a log. `R` is what reads it.
pub(super) struct LogFile<R> {
    pub progress: Progress,
    pub access: Access,
    pub reader: Option<R>,
    /// The file's length when the reader last ran out.
    pub caught_up_at: Option<u64>,
    /// An offset before which every byte has gone into a whole row.
    pub read_to: u64,
    /// When it was first found read to its end while a newer file had text.
    pub superseded: Option<Instant>,
    /// The half line in which it ended when it was truncated, if no copy has that.
    pub half_line: Vec<u8>,
}

pub(super) enum Access {
    Open(Tail),
    /// It has to be looked for in the folder.
    Closed,
    /// A copy of it has to be looked for.
    Truncated(Tail),
    Gone,
}

impl<R> LogFile<R> {
    pub fn new(progress: Progress, access: Access) -> Self {
        let half_line = Vec::new();
        Self {
            progress,
            access,
            reader: None,
            caught_up_at: None,
            read_to: 0,
            superseded: None,
            half_line,
        }
    }

    pub fn of(fingerprint: Fingerprint, is_final: bool, access: Access) -> Self {
        Self::new(Progress { fingerprint, is_final, ..Progress::default() }, access)
    }

    pub fn tail(&self) -> Option<&Tail> {
        if let Access::Open(tail) = &self.access { Some(tail) } else { None }
    }

    /// Whether the next listing has to find the file, or a copy of it.
    pub fn is_sought(&self) -> bool {
        matches!(self.access, Access::Closed | Access::Truncated(_))
    }

    pub fn id(&self) -> FileId {
        self.progress.fingerprint.id
    }

    /// Whether a file that starts with the same text can only be this one, or a copy of it.
    fn is_distinctive(&self) -> bool {
        self.progress.fingerprint.has_rows || self.progress.is_begun()
    }

    /// Whether `rotated` is this open file, or a copy of its start.
    pub fn covers(&self, rotated: &Rotated) -> bool {
        let Some(tail) = self.tail() else { return false };
        rotated.fingerprint.id == self.id() || rotated.fingerprint.is_start_of(&tail.head)
    }

    /// Reads on from `tail`, which has the same text.
    pub fn open(&mut self, tail: Tail) {
        (self.progress.fingerprint, self.read_to) = (tail.fingerprint, 0);
        (self.access, self.reader, self.caught_up_at) = (Access::Open(tail), None, None);
    }

    /// Notes that the rest of the file cannot be had. Gives the gap, if that is one.
    pub fn give_up(&mut self) -> Option<Gap> {
        let gap = self.gap_after(0);
        (self.access, self.reader) = (Access::Gone, None);
        gap
    }

    /// The gap, if any, that is left when only the first `length` bytes can still be had.
    pub fn gap_after(&mut self, length: u64) -> Option<Gap> {
        let gap = match &self.access {
            Access::Truncated(tail) if tail.length() <= length => return None,
            Access::Truncated(tail) => {
                self.half_line = tail.half_line();
                (tail.length() > self.read_to && tail.is_readable())
                    .then_some(Gap::Truncated { line: self.progress.lines + 1 })
            }
            _ if length > 0 => return None,
            _ => (!self.progress.may_vanish).then_some(Gap::Deleted),
        };
        self.progress.may_vanish = true;
        gap
    }
}

pub(super) enum Match {
    Named,
    /// An index in the listing.
    Rotated(usize),
}

/// Where a sought file is now. `ids` are those of all the log's files, which are no copies of it.
pub(super) fn find<R>(
    file: &LogFile<R>,
    rotated: &[Rotated],
    named: Option<&Tail>,
    ids: &[FileId],
) -> Option<Match> {
    let sought = file.progress.fingerprint;
    let at =
        |found: &Rotated| rotated.iter().position(|it| it.path == found.path).map(Match::Rotated);
    let starts_alike = |it: &&Rotated| it.starts_with.contains(&sought);
    let named_alike = named
        .filter(|tail| matches!(file.access, Access::Closed) && sought.is_start_of(&tail.head));

    // The file itself.
    if named_alike.is_some_and(|tail| tail.fingerprint.id == sought.id) {
        return Some(Match::Named);
    }
    if let Some(same) =
        rotated.iter().filter(starts_alike).find(|it| it.fingerprint.id == sought.id)
    {
        return at(same);
    }

    // A copy or an archive of it.
    let is_free = |it: &&Rotated| !it.is_done && !ids.contains(&it.fingerprint.id);
    let is_likely = |it: &&Rotated| it.name.is_certain || file.is_distinctive();
    let mut copies: Vec<_> = rotated.iter().filter(is_free).filter(is_likely).collect();
    sort_by_age(&mut copies, numbers_rise(rotated));
    if let Some(copy) = copies.iter().copied().find(starts_alike) {
        return at(copy);
    }
    if let Access::Truncated(tail) = &file.access {
        // The writer went on between the copy and the truncation.
        let is_start =
            |it: &&Rotated| it.fingerprint.has_rows && it.fingerprint.is_start_of(&tail.head);
        return at(copies.into_iter().rfind(is_start)?);
    }

    // The folder has been moved to another disk, or mounted anew.
    let is_moved =
        |tail: &Tail| file.is_distinctive() || tail.fingerprint.id.is_as_old_as(sought.id);
    named_alike.is_some_and(is_moved).then_some(Match::Named)
}
