//! The series of files that have had one name, kept in step with their folder.

use std::{
    fs::File,
    io::{self, ErrorKind},
    mem,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use super::{
    file::{Access, LogFile, Match, find},
    fingerprint::Fingerprint,
    listing::{ListingFilter, Rotated, list, numbers_rise, open_file, sort_by_age},
    position::Progress,
    tail::Tail,
};
use crate::files::{Gap, identity::FileId};

/// How many of a log's oldest files are held open, which keeps their rows even if they are deleted.
/// Later ones are looked for again in their turn.
const MOST_OPEN: usize = 24;
/// How many finished files are remembered after they have left the folder, in case they return.
const MOST_ABSENT: usize = 64;
/// How long a rotation is given to rename its next file.
const RENAMING: Duration = Duration::from_millis(200);

/// A log. `R` is what reads one of its files.
pub(super) struct Log<R> {
    path: PathBuf,
    /// The files that may have more rows, from the oldest to the one that has the name.
    pub files: Vec<LogFile<R>>,
    /// The rotated files that are older than the job, or have been read.
    pub done: Vec<Fingerprint>,
    /// The gaps that have yet to be reported.
    pub gaps: Vec<Gap>,
    /// Whether the folder has to be listed again.
    pub is_stale: bool,
    /// The file that had the name at the last listing.
    named: Option<FileId>,
    /// The files that have had the name since that listing, held open in case they are deleted.
    seen_with_name: Vec<(FileId, File)>,
}

impl<R> Log<R> {
    /// The log at `path`, from the start of the file that has the name now.
    pub fn open(path: &Path) -> io::Result<Self> {
        loop {
            let tail = Tail::new(File::open(path)?)?;
            let file = LogFile::of(tail.fingerprint, false, Access::Open(tail));
            let Some(rotated) = list(path, &ListingFilter::default())? else { continue };
            let mut log = Self::new(path, vec![file], Vec::new());
            log.named = Some(log.files[0].id());
            if !log.look()? && log.id_at_name()? == log.named {
                let older = rotated.iter().filter(|it| !log.files[0].covers(it));
                (log.done, log.is_stale) = (older.map(|it| it.fingerprint).collect(), false);
                return Ok(log);
            }
        }
    }

    /// The log at `path`, with the files that a checkpoint saw and all that have come since.
    pub fn restore(path: &Path, files: Vec<Progress>, done: Vec<Fingerprint>) -> io::Result<Self> {
        let files = files.into_iter().map(|progress| LogFile::new(progress, Access::Closed));
        let mut log = Self::new(path, files.collect(), done);
        loop {
            if let Some(rotated) = log.update()? {
                log.gaps.extend(log.missing_number(&rotated));
                return Ok(log);
            }
        }
    }

    fn new(path: &Path, files: Vec<LogFile<R>>, done: Vec<Fingerprint>) -> Self {
        let (gaps, seen_with_name) = (Vec::new(), Vec::new());
        Self { path: path.into(), files, done, gaps, is_stale: true, named: None, seen_with_name }
    }

    pub fn has_name(&self, file: &LogFile<R>) -> bool {
        Some(file.id()) == self.named
    }

    /// Finds out what has grown, or been truncated or rotated. True if the folder was listed.
    pub fn watch(&mut self) -> io::Result<bool> {
        self.look()?;
        self.is_stale |= self.id_at_name()? != self.named;
        let known = self.files.len();
        let Some(rotated) = (if self.is_stale { self.update()? } else { None }) else {
            return Ok(false);
        };
        // More than one rotation has gone unseen, unless a file that is gone was held open.
        let is_listed = |file: &LogFile<R>| {
            self.has_name(file) || rotated.iter().any(|it| it.fingerprint.id == file.id())
        };
        if self.files.len() > known + 1
            && self.files.iter().all(is_listed)
            && let Some(gap) = self.missing_number(&rotated)
            && self.stays_as_listed(&rotated)?
        {
            self.gaps.push(gap);
        }
        self.look()?;
        Ok(true)
    }

    /// Whether no rotation is under way. One that renames file after file leaves a number free.
    fn stays_as_listed(&self, rotated: &[Rotated]) -> io::Result<bool> {
        thread::sleep(RENAMING);
        let has_stayed = |it: &Rotated| -> io::Result<bool> {
            let id = open_file(&it.path)?.map(|file| FileId::of(&file)).transpose()?;
            Ok(id == Some(it.fingerprint.id))
        };
        Ok(!rotated.iter().map(has_stayed).collect::<io::Result<Vec<_>>>()?.contains(&false))
    }

    /// Takes out a file that has been read.
    pub fn remove(&mut self, index: usize) -> LogFile<R> {
        let file = self.files.remove(index);
        // A header alone would be taken for the start of a later file, and is harmless to read again.
        if file.progress.is_begun() || !file.half_line.is_empty() {
            self.done.push(file.progress.fingerprint);
        }
        file
    }

    /// Looks at each open file. True if one has been truncated.
    fn look(&mut self) -> io::Result<bool> {
        let mut has_truncated = false;
        // The newest goes first, so that no row is seen before one that was written earlier.
        for file in self.files.iter_mut().rev() {
            let Access::Open(tail) = &mut file.access else { continue };
            tail.look()?;
            // A file with no rows shows no sign of having been filled, copied and truncated.
            self.is_stale |=
                !file.progress.is_begun() && tail.fingerprint != file.progress.fingerprint;
            file.progress.fingerprint = tail.fingerprint;
            if tail.is_truncated()
                && let Access::Open(tail) = mem::replace(&mut file.access, Access::Gone)
            {
                (file.access, file.reader, has_truncated) = (Access::Truncated(tail), None, true);
            }
        }
        self.is_stale |= has_truncated;
        Ok(has_truncated)
    }

    fn open_name(&mut self) -> io::Result<Option<(FileId, File)>> {
        let is_empty = || self.path.metadata().is_ok_and(|file| file.len() == 0);
        let file = match open_file(&self.path) {
            // A rotation may create the file first, and set its owner afterwards.
            Err(error) if error.kind() == ErrorKind::PermissionDenied && is_empty() => None,
            file => file?,
        };
        let Some(file) = file else { return Ok(None) };
        let id = FileId::of(&file)?;
        let is_new =
            Some(id) != self.named && self.seen_with_name.iter().all(|(seen, _)| *seen != id);
        if is_new && self.seen_with_name.len() < MOST_OPEN {
            self.seen_with_name.push((id, file.try_clone()?));
        }
        Ok(Some((id, file)))
    }

    fn id_at_name(&mut self) -> io::Result<Option<FileId>> {
        Ok(self.open_name()?.map(|(id, _)| id))
    }

    /// Lists the folder, finds the files that are sought, and adds the new ones. `None` if a
    /// rotation got in the way, and this has to be done again.
    fn update(&mut self) -> io::Result<Option<Vec<Rotated>>> {
        let mut named = self.open_name()?.map(|(_, file)| Tail::new(file)).transpose()?;
        let id = named.as_ref().map(|tail| tail.fingerprint.id);
        let sought = self.files.iter().filter(|file| file.is_sought());
        let sought: Vec<_> = sought.map(|file| file.progress.fingerprint).collect();
        let has_any_name = sought.iter().any(|sought| Some(sought.id) != id);
        let filter = ListingFilter { done: &self.done, sought: &sought, has_any_name };
        let Some(mut rotated) = list(&self.path, &filter)? else { return Ok(None) };
        named.iter_mut().try_for_each(Tail::look)?;
        if self.look()?
            || self.id_at_name()? != id
            || named.as_ref().is_some_and(Tail::is_truncated)
        {
            return Ok(None);
        }
        (self.named, self.is_stale) = (id, false);
        // The name may be a link to a dated file.
        rotated.retain(|it| Some(it.fingerprint.id) != id);
        self.forget_absent(&rotated);

        // While one file keeps the name, rotation is by copying.
        let is_copied = self.files.iter().any(|file| self.has_name(file));
        let mut patterns = self.find_sought(&mut rotated, &mut named)?;
        self.add_seen_with_name(&rotated)?;
        let is_named_open =
            self.files.iter().any(|file| self.has_name(file) && file.tail().is_some());
        if let Some(tail) = named.filter(|_| !is_named_open) {
            self.files.push(LogFile::of(tail.fingerprint, false, Access::Open(tail)));
        }
        for it in rotated.iter_mut().filter(|it| !it.is_done && it.fingerprint.length > 0) {
            let Some(file) = self.files.iter().find(|file| file.covers(it)) else { continue };
            it.is_done = true;
            if it.fingerprint.id == file.id() {
                patterns.push(it.name.pattern.clone());
            } else if !self.has_name(file) && it.fingerprint.has_rows {
                // An archive lacks the rows that were written to its original afterwards.
                self.done.push(it.fingerprint);
            }
        }
        self.add_rotated(&rotated, &patterns, is_copied)?;
        let newest = self.files.len().saturating_sub(1);
        for file in self.files[..newest].iter_mut().skip(MOST_OPEN) {
            if file.tail().is_some() {
                (file.access, file.reader) = (Access::Closed, None);
            }
        }
        Ok(Some(rotated))
    }

    fn forget_absent(&mut self, rotated: &[Rotated]) {
        let is_present =
            |done: &Fingerprint| rotated.iter().any(|it| it.fingerprint.is_copy_of(done));
        let (mut present, absent): (Vec<_>, Vec<_>) = self.done.drain(..).partition(is_present);
        self.done.extend(&absent[absent.len().saturating_sub(MOST_ABSENT)..]);
        self.done.append(&mut present);
    }

    /// Gives each sought file its match, which is then marked done, or else gives it up. Returns the
    /// patterns of the names that were matched.
    fn find_sought(
        &mut self,
        rotated: &mut [Rotated],
        named: &mut Option<Tail>,
    ) -> io::Result<Vec<String>> {
        let ids: Vec<_> = self.files.iter().map(LogFile::id).collect();
        let mut patterns = Vec::new();
        for (index, file) in self.files.iter_mut().enumerate().filter(|(_, file)| file.is_sought())
        {
            let is_newest = index + 1 == ids.len();
            match find(file, rotated, named.as_ref().filter(|_| is_newest), &ids) {
                Some(Match::Named) => {
                    file.progress.is_final = false;
                    named.take().into_iter().for_each(|tail| file.open(tail));
                }
                Some(Match::Rotated(at)) => {
                    let it = &mut rotated[at];
                    it.is_done = true;
                    patterns.push(it.name.pattern.clone());
                    let is_copy = it.fingerprint.id != file.id();
                    if index >= MOST_OPEN && !is_copy {
                        continue;
                    }
                    let Some(tail) = open_rotated(it)? else {
                        self.is_stale = true;
                        continue;
                    };
                    if !it.is_archive {
                        self.gaps.extend(file.gap_after(tail.length().max(1)));
                    }
                    file.progress.is_final |= it.is_archive || Some(file.id()) == self.named;
                    file.open(tail);
                }
                None => self.gaps.extend(file.give_up()),
            }
        }
        Ok(patterns)
    }

    /// Adds the files that had the name and left the folder before it could be listed.
    fn add_seen_with_name(&mut self, rotated: &[Rotated]) -> io::Result<()> {
        for (id, file) in mem::take(&mut self.seen_with_name) {
            if Some(id) == self.named || self.files.iter().any(|file| file.id() == id) {
                continue;
            }
            let tail = Tail::new(file)?;
            let file = LogFile::of(tail.fingerprint, false, Access::Open(tail));
            if !rotated.iter().any(|it| it.fingerprint.is_copy_of(&file.progress.fingerprint)) {
                self.files.push(file);
            }
        }
        Ok(())
    }

    /// Adds the rotated files that are not done, before the one that has the name.
    fn add_rotated(
        &mut self,
        rotated: &[Rotated],
        patterns: &[String],
        is_copied: bool,
    ) -> io::Result<()> {
        let is_new = |it: &&Rotated| {
            let is_of_log = it.name.is_certain || patterns.contains(&it.name.pattern);
            is_of_log && !it.is_done && it.fingerprint.length > 0
        };
        let mut new: Vec<_> = rotated.iter().filter(is_new).collect();
        sort_by_age(&mut new, numbers_rise(rotated));
        let named =
            self.files.pop_if(|file| Some(file.id()) == self.named && file.tail().is_some());
        if named.as_ref().is_some_and(|file| file.progress.is_begun()) {
            // No rotation has come between, so these are older files that someone has put there.
            self.done.extend(new.drain(..).map(|it| it.fingerprint));
        }
        for it in new {
            let tail = if self.files.len() < MOST_OPEN { open_rotated(it)? } else { None };
            let access = tail.map_or(Access::Closed, Access::Open);
            self.files.push(LogFile::of(it.fingerprint, it.is_archive || is_copied, access));
        }
        self.files.extend(named);
        Ok(())
    }

    /// A number that no file has, though it lies between one that is still to be read and the name.
    fn missing_number(&self, rotated: &[Rotated]) -> Option<Gap> {
        let numbered = || rotated.iter().filter(|it| it.name.is_certain);
        let is_unread =
            |it: &&Rotated| self.files.iter().any(|file| file.id() == it.fingerprint.id);
        let unread = || numbered().filter(is_unread).filter_map(Rotated::number);
        let present: Vec<_> = numbered().filter_map(Rotated::number).collect();
        let (lowest, highest) = (unread().min()?, unread().max()?);
        // Where lower numbers have been read, numbers rise, and those may have been deleted since.
        // They rise too if the oldest of several files has the lowest.
        let oldest = numbered().find(|it| it.fingerprint.id == self.files[0].id());
        let do_rise = present.iter().any(|&number| number < lowest)
            || lowest < highest && oldest.and_then(Rotated::number) == Some(lowest);
        let first = if do_rise { lowest } else { 1 };
        (first..highest)
            .find(|number| !present.contains(number))
            .map(|number| Gap::Missing { number })
    }
}

/// `None` if the file has been renamed since it was listed.
fn open_rotated(rotated: &Rotated) -> io::Result<Option<Tail>> {
    let tail = open_file(&rotated.path)?.map(Tail::new).transpose()?;
    let tail = tail.filter(|tail| tail.fingerprint.id == rotated.fingerprint.id);
    tail.iter().filter(|_| rotated.is_archive).for_each(Tail::end);
    Ok(tail)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_file_that_is_deleted_between_a_look_at_the_name_and_the_listing_is_kept() {
        let folder = tempfile::TempDir::new().unwrap();
        let path = folder.path().join("log");
        fs::write(&path, "first").unwrap();
        let mut log = Log::<()>::open(&path).unwrap();
        for text in ["second", "third"] {
            fs::remove_file(&path).unwrap();
            fs::write(&path, text).unwrap();
            log.id_at_name().unwrap();
        }
        log.watch().unwrap();
        let heads = Vec::from_iter(log.files.iter().map(|file| &file.tail().unwrap().head));
        assert_eq!(heads, ["first", "second", "third"].map(str::as_bytes));
    }
}
