//! Reads the files of a log in order, without ever waiting.

use std::{
    collections::VecDeque,
    mem,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    file::{Access, LogFile},
    half_line::{drop_other_half, is_half_line, other_half},
    log::Log,
    position::Position,
};
use crate::files::{
    Cause, Decode, FileError, Gap, Input,
    chunk::TextChunk,
    splitter::{LARGE_CHUNK, Splitter},
};

/// How long a renamed file is still read after it last grew and a newer one began. A second writer
/// keeps to it until it too is told of the rotation.
const LINGER: Duration = Duration::from_secs(10);
/// A file that has been read is let go sooner when this many are newer.
const MOST_LINGERING: usize = 16;

pub(in crate::files) struct Follower<D> {
    input: Input,
    decode: Arc<D>,
    log: Log<Splitter<D>>,
    /// `current`, `first_lines`, `half_line` and `gaps` are the fields of [`Position`] of those names.
    current: usize,
    first_lines: Vec<u8>,
    half_line: Vec<u8>,
    gaps: u64,
    ready: VecDeque<Step>,
    /// What the next call of `next` fails with.
    failure: Option<FileError>,
}

/// What has been read of an input. In a log, that is a chunk of the current file and the position
/// after it.
///
/// A step without a chunk comes before each turn to another file. From any position, the rows up to
/// the next such step are the same in every run.
pub(in crate::files) struct Step {
    pub chunk: Option<TextChunk>,
    pub position: Option<Box<Position>>,
}

impl From<TextChunk> for Step {
    fn from(chunk: TextChunk) -> Self {
        Self { chunk: Some(chunk), position: None }
    }
}

pub(in crate::files) enum Next {
    Step(Step),
    Wait,
    /// Only for an input that is no longer followed.
    End,
}

impl<D: Decode> Follower<D> {
    pub fn open(path: &Path, input: &Input, decode: &Arc<D>) -> Result<Self, FileError> {
        let log = Log::open(path).map_err(|error| input.error(None, error))?;
        Ok(Self::new(log, input, decode, Position::default()))
    }

    /// Goes on from `position`. Also gives the last chunk of the current file.
    pub fn restore(
        path: &Path,
        input: &Input,
        decode: &Arc<D>,
        mut position: Position,
    ) -> Result<(Self, Option<TextChunk>), FileError> {
        let (files, done) = (mem::take(&mut position.files), mem::take(&mut position.done));
        let newest = files.len().checked_sub(1).filter(|&newest| files[newest].is_begun());
        let log = Log::restore(path, files, done).map_err(|error| input.error(None, error))?;
        let mut follower = Self::new(log, input, decode, position);
        let mut current = None;
        for index in 0..follower.log.files.len() {
            let file = &follower.log.files[index];
            let had_name = Some(index) == newest && follower.log.has_name(file);
            let chunk = follower.begin(index)?;
            // The file has changed. If it was edited and not truncated, reading it anew would count
            // its rows twice.
            if had_name && chunk.is_none() {
                return Err(input.error(None, Cause::Changed));
            }
            if index == follower.current {
                current = chunk;
            }
        }
        if let Some(on_gap) = input.on_gap.as_ref().filter(|_| follower.gaps > 0) {
            on_gap(Gap::Earlier { count: follower.gaps });
        }
        Ok((follower, current))
    }

    fn new(log: Log<Splitter<D>>, input: &Input, decode: &Arc<D>, position: Position) -> Self {
        let Position { current, first_lines, half_line, gaps, .. } = position;
        let (input, decode, ready) = (input.clone(), decode.clone(), VecDeque::new());
        Self { input, decode, log, current, first_lines, half_line, gaps, ready, failure: None }
    }

    pub fn position(&self) -> Position {
        Position {
            files: self.log.files.iter().map(|file| file.progress.clone()).collect(),
            current: self.current,
            done: self.log.done.clone(),
            first_lines: self.first_lines.clone(),
            half_line: self.half_line.clone(),
            gaps: self.gaps,
        }
    }

    /// Notices growth, rotation and truncation. Call it often, even while no step is wanted.
    pub fn watch(&mut self) {
        match self.log.watch() {
            Ok(has_listed) => {
                self.report_gaps();
                // Passes the new position on, without piling up steps while none is being taken.
                if has_listed && self.ready.is_empty() {
                    self.step(None);
                }
            }
            Err(error) => _ = self.failure.get_or_insert(self.input.error(None, error)),
        }
    }

    pub fn next(&mut self) -> Result<Next, FileError> {
        self.report_gaps();
        let mut has_ended = false;
        if self.ready.is_empty() && self.failure.is_none() {
            has_ended = self.advance()?;
            self.report_gaps();
        }
        if let Some(failure) = self.failure.take() {
            return Err(failure);
        }
        Ok(match self.ready.pop_front() {
            Some(step) => Next::Step(step),
            None if has_ended => Next::End,
            None => Next::Wait,
        })
    }

    fn report_gaps(&mut self) {
        for gap in self.log.gaps.drain(..) {
            self.gaps += 1;
            tracing::warn!(file = self.input.name(), "{gap}");
            match &self.input.on_gap {
                Some(on_gap) => on_gap(gap),
                None => _ = self.failure.get_or_insert(self.input.error(None, Cause::Gap(gap))),
            }
        }
    }

    fn step(&mut self, chunk: Option<TextChunk>) {
        // A position must count the gaps that it has passed.
        self.report_gaps();
        self.ready.push_back(Step { chunk, position: Some(Box::new(self.position())) });
    }

    /// Reads a chunk or finishes a file, if either can be done. True at the end of input.
    fn advance(&mut self) -> Result<bool, FileError> {
        if self.current < self.log.files.len() && self.read(self.current)? {
            return Ok(false);
        }
        for index in 0..self.log.files.len() {
            if self.log.files[index].is_sought() {
                self.log.is_stale = true;
                self.watch();
            }
            if self.read(index)? || !self.is_caught_up(index) {
                return Ok(false);
            }
            if !self.input.follow && index + 1 == self.log.files.len() {
                return self.read_to_end(index, true).map(|_| true);
            }
            if self.is_over(index) {
                return self.finish(index).map(|()| false);
            }
        }
        Ok(!self.input.follow)
    }

    /// Whether all that a file is known to hold has been read.
    fn is_caught_up(&self, index: usize) -> bool {
        let file = &self.log.files[index];
        match &file.access {
            Access::Open(tail) => file.caught_up_at == Some(tail.length()) && !tail.is_truncated(),
            Access::Closed | Access::Truncated(_) => false,
            Access::Gone => true,
        }
    }

    /// Whether a file that has been read will get no more rows.
    fn is_over(&mut self, index: usize) -> bool {
        let (file, newer) = (&self.log.files[index], &self.log.files[index + 1..]);
        let Some(tail) = file.tail() else { return true };
        if file.progress.is_final || !self.input.follow || newer.len() >= MOST_LINGERING {
            return true;
        }
        // A writer keeps to the old file until it opens the new, so an empty one proves nothing.
        if newer.iter().all(|file| file.progress.fingerprint.length == 0) {
            return false;
        }
        let (grew, is_whole) = (tail.grew, file.read_to == tail.length());
        let file = &mut self.log.files[index];
        let superseded = *file.superseded.get_or_insert_with(Instant::now);
        if is_whole && !mem::replace(&mut file.progress.may_vanish, true) {
            self.step(None);
        }
        if superseded.max(grew).elapsed() < LINGER {
            return false;
        }
        // An archive that has been made of it must be noted while the two can be compared.
        self.log.is_stale = true;
        self.watch();
        !self.log.is_stale && self.is_caught_up(index)
    }

    /// Makes the reader of an open file, and takes it to the last chunk that was cut, if any.
    fn begin(&mut self, index: usize) -> Result<Option<TextChunk>, FileError> {
        let file = &mut self.log.files[index];
        let Some(tail) = file.tail().filter(|_| file.progress.is_begun()) else { return Ok(None) };
        let earlier = file.progress.earlier_lines.as_deref().unwrap_or_default();
        let mut splitter = Splitter::growing(&self.input, &self.decode, tail.reader(), earlier);
        match splitter.resume(file.progress.chunk) {
            Ok(chunk) => {
                // Only an earlier version's bookmark has no first lines.
                if self.first_lines.is_empty() {
                    self.first_lines = splitter.first_lines.take().unwrap_or_default();
                }
                splitter.first_lines = None;
                file.progress.lines = splitter.lines();
                file.keep(splitter);
                Ok(Some(chunk))
            }
            Err(FileError { cause: Cause::Changed, .. }) => {
                self.log.gaps.extend(file.give_up());
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// Makes a step of a file's next chunk. False if it has none for now.
    fn read(&mut self, index: usize) -> Result<bool, FileError> {
        let Some(chunk) = self.cut(index)? else { return Ok(false) };
        if self.may_continue_line(index, &chunk) {
            // It is begun again once the file before it has grown or is over.
            let file = &mut self.log.files[index];
            (file.reader, file.read_to) = (None, 0);
            return Ok(false);
        }
        self.deliver(index, chunk);
        Ok(true)
    }

    /// Whether a file's first chunk may start with the rest of a line of the renamed file before
    /// it. If that one grows, its half line was a second writer's.
    fn may_continue_line(&self, index: usize, chunk: &TextChunk) -> bool {
        let [.., before, file] = &self.log.files[..=index] else { return false };
        !file.progress.is_begun()
            && before.tail().is_some_and(|tail| {
                before.superseded.is_none_or(|since| tail.grew <= since)
                    && other_half(chunk, &tail.half_line()).is_some()
            })
    }

    fn cut(&mut self, index: usize) -> Result<Option<TextChunk>, FileError> {
        if self.log.files[index].reader.is_none() {
            self.begin(index)?;
        }
        // A listing that is due may put other files before one that is not begun.
        let must_wait = self.log.is_stale && self.log.has_name(&self.log.files[index]);
        let file = &mut self.log.files[index];
        let Access::Open(tail) = &file.access else { return Ok(None) };
        let length = tail.length();
        if file.caught_up_at == Some(length) || must_wait && !file.progress.is_begun() {
            return Ok(None);
        }
        if !tail.is_readable() {
            file.caught_up_at = Some(length);
            return Ok(None);
        }
        let mut splitter = file.reader.take().unwrap_or_else(|| {
            let earlier = file.progress.earlier_lines.insert(self.first_lines.clone());
            Splitter::growing(&self.input, &self.decode, tail.reader(), earlier)
        });
        let chunk = splitter.next(LARGE_CHUNK)?;
        if let Some(first_lines) = splitter.first_lines.take() {
            self.first_lines = first_lines;
        }
        file.caught_up_at = chunk.is_none().then_some(length);
        file.keep(splitter);
        Ok(chunk)
    }

    fn deliver(&mut self, index: usize, mut chunk: TextChunk) {
        if mem::replace(&mut self.current, index) != index {
            self.step(None);
        }
        let file = &mut self.log.files[index];
        if !file.progress.is_begun() {
            drop_other_half(&mut chunk, &mem::take(&mut self.half_line));
        }
        file.progress.chunk = chunk.extent;
        file.progress.lines = file.reader.as_ref().map_or(0, Splitter::lines);
        file.progress.may_vanish = false;
        self.step(Some(chunk));
    }

    /// Reads what the splitter held back while the file might still grow. Gives a last line without a
    /// line end, unless `is_last_line_whole`.
    fn read_to_end(
        &mut self,
        index: usize,
        is_last_line_whole: bool,
    ) -> Result<Option<TextChunk>, FileError> {
        let file = &mut self.log.files[index];
        file.tail().inspect(|tail| tail.end());
        file.caught_up_at = None;
        while self.read(index)? {}
        let file = &mut self.log.files[index];
        file.reader.iter_mut().for_each(Splitter::end);
        file.caught_up_at = None;
        while let Some(chunk) = self.cut(index)? {
            if !is_last_line_whole && is_half_line(&chunk) {
                return Ok(Some(chunk));
            }
            self.deliver(index, chunk);
        }
        Ok(None)
    }

    fn finish(&mut self, index: usize) -> Result<(), FileError> {
        let last = self.read_to_end(index, false)?;
        let half_line = &mut self.log.files[index].half_line;
        if let Some(last) = last.filter(|_| half_line.is_empty()) {
            self.log.gaps.push(Gap::HalfLine { line: last.first_line });
            *half_line = last.text;
        }
        let file = self.log.remove(index);
        let is_next_begun = self.log.files.get(index).is_some_and(|next| next.progress.is_begun());
        if file.progress.fingerprint.length > 0 && !is_next_begun {
            self.half_line = file.half_line;
        }
        self.current -= usize::from(self.current > index);
        self.step(None);
        Ok(())
    }
}

impl<D: Decode> LogFile<Splitter<D>> {
    /// Keeps the file's reader, and notes how far it has got.
    fn keep(&mut self, splitter: Splitter<D>) {
        if let Some(tail) = self.tail().filter(|_| !splitter.holds_text()) {
            self.read_to = tail.offset();
        }
        self.reader = Some(splitter);
    }
}

#[cfg(all(test, feature = "csv", feature = "jsonl"))]
mod tests;
