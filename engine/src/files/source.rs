//! A file or pipe as one partition of a job.

use std::{
    collections::VecDeque,
    mem,
    panic::{self, AssertUnwindSafe},
    path::Path,
    sync::Arc,
    task::Waker,
    thread,
    time::Duration,
};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, TryRecvError, bounded};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::{
    Cause, Decode, FileError, Input, Typed,
    bookmark::{InFile, InLog, SavedPosition},
    chunk::{Parsed, TextChunk},
    follow::{self, Follower, Step},
    input::InputKind,
    live::InputThread,
    share::{Permit, Permits, ReadTurn},
    splitter::{LARGE_CHUNK, SMALL_CHUNK, Splitter},
};
use crate::{
    Bookmark, BoxError,
    source::{Batch, Flow, Source},
};

/// How many chunks the files of one list may have read ahead between them.
const READ_AHEAD: usize = 32;
/// In a longer list, no file stays open between reads.
const MOST_OPEN: usize = 64;
/// The first so many bytes of a file are parsed in small chunks on the source's thread, with no
/// read-ahead. A small file then never needs the pool, and in a long list of rotated logs, most of
/// which are paused after their first rows, each holds little memory.
const SMALL_START: u64 = 64 << 10;
/// How long a poll waits for a chunk that is being parsed.
const PARSE_WAIT: Duration = Duration::from_millis(20);

/// Yields an input's records in order, while the job's pool parses the chunks ahead.
///
/// A file on disk resumes from a checkpoint, and refuses to if its length or the text that was
/// read has changed. A followed file may have grown or been rotated. A pipe cannot resume.
pub struct FileSource<D: Decode> {
    input: Input,
    decode: Arc<D>,
    supply: Supply<D>,
    /// Whether the list is too long for each file to keep its descriptor and decompressor.
    closes_between_reads: bool,
    /// Whether it is a rotation of a followed file in its list, and so will lose its name.
    is_rotation: bool,
    /// How many more chunks the files of the list may read ahead.
    permits: Permits,
    /// The chunks that the pool is parsing, in the order of the file.
    ahead: VecDeque<ParseTask<D::Record>>,
    /// The sending ends of the channels in `ahead`. The pool runs tasks in any order, so a task takes
    /// the first sender while it holds the splitter's lock, which keeps the chunks in order.
    result_senders: ResultSenders<D::Record>,
    current: Parsed<D::Record>,
    /// How many records `current` had to begin with.
    records: usize,
    /// Of a followed file, the position after `current`.
    log_position: Option<Box<follow::Position>>,
    /// The file's length as the job began.
    length: Option<u64>,
    closing: bool,
    turn: Option<ReadTurn>,
}

/// Where a source gets its chunks.
enum Supply<D> {
    File(Arc<Mutex<Splitter<D>>>),
    /// A followed file that could not be opened yet.
    Unopened,
    /// `Log` and `Pipe` become `Thread` at the first poll.
    Log(Box<Follower<D>>),
    Pipe(Box<Splitter<D>>),
    Thread(InputThread),
    Ended,
}

/// The records of a [`Step`], and its position. `None` is the end of input.
type Records<T> = Result<Option<(Parsed<T>, Option<Box<follow::Position>>)>, FileError>;

type ParseResult<T> = thread::Result<Records<T>>;

type ResultSenders<T> = Arc<Mutex<VecDeque<Sender<ParseResult<T>>>>>;

struct ParseTask<T> {
    parsed: Receiver<ParseResult<T>>,
    _permit: Permit,
}

impl<T: DeserializeOwned + Send + 'static> FileSource<Typed<T>> {
    /// One partition for each input, with rows read as `T`.
    pub fn typed(inputs: impl IntoIterator<Item = Input>) -> Vec<Self> {
        Self::each(inputs.into_iter().map(|input| (input, Typed::new())))
    }
}

impl<D: Decode> FileSource<D> {
    /// One partition for each input. However many files there are, they share a bounded number of
    /// descriptors and a bounded amount of read-ahead.
    pub fn each(inputs: impl IntoIterator<Item = (Input, D)>) -> Vec<Self> {
        let inputs: Vec<_> = inputs.into_iter().collect();
        let closes_between_reads = inputs.len() > MOST_OPEN;
        let permits = Permits::new(READ_AHEAD);
        let logs = inputs.iter().map(|(input, _)| input).filter(|input| input.follow);
        let logs: Vec<_> = logs.cloned().collect();
        let source = |(input, decode): (Input, D)| {
            let decode = Arc::new(decode);
            let splitter = || Splitter::new(input.clone(), decode.clone(), !closes_between_reads);
            let supply = match &input.kind {
                InputKind::File(_) if input.follow => Supply::Unopened,
                InputKind::File(_) => Supply::File(Arc::new(Mutex::new(splitter()))),
                _ => Supply::Pipe(Box::new(splitter())),
            };
            let length = match &input.kind {
                InputKind::File(path) => path.metadata().ok().map(|file| file.len()),
                _ => None,
            };
            let mut source = Self {
                is_rotation: !input.follow && logs.iter().any(|log| input.is_rotation_of(log)),
                input,
                decode,
                supply,
                closes_between_reads,
                permits: permits.clone(),
                ahead: VecDeque::new(),
                result_senders: ResultSenders::default(),
                current: Parsed::default(),
                records: 0,
                log_position: None,
                length,
                closing: false,
                turn: None,
            };
            // It may be rotated before its first poll. That tries again, and reports any error.
            _ = source.open_log();
            source
        };
        inputs.into_iter().map(source).collect()
    }

    /// Has the files among `sources` read a few at a time and not all in step, which saves
    /// holding a decompressor for each. For a job without watermarks, which need not keep them level.
    pub fn take_turns(sources: &mut [Self]) {
        let files = sources.iter_mut().filter(|source| !source.input.is_live());
        for (source, turn) in files.zip(ReadTurn::queue()) {
            (source.turn, source.closes_between_reads) = (Some(turn), false);
        }
    }

    fn open_log(&mut self) -> Result<(), FileError> {
        if let (Supply::Unopened, InputKind::File(path)) = (&self.supply, &self.input.kind) {
            let follower = Follower::open(path, &self.input, &self.decode)?;
            self.log_position = Some(Box::new(follower.position()));
            self.supply = Supply::Log(Box::new(follower));
        }
        Ok(())
    }

    #[cold]
    fn start_thread(&mut self, waker: &Waker) -> Result<(), BoxError> {
        self.open_log()?;
        self.supply = match mem::replace(&mut self.supply, Supply::Ended) {
            Supply::Log(follower) => Supply::Thread(InputThread::of_log(*follower, waker.clone())?),
            Supply::Pipe(splitter) => {
                Supply::Thread(InputThread::of_pipe(*splitter, waker.clone())?)
            }
            other => other,
        };
        Ok(())
    }

    fn seek_file(&mut self, path: &Path, position: InFile) -> Result<(), FileError> {
        let InFile { chunk, yielded, length } = position;
        self.check_length(length)?;
        let (Supply::File(splitter), Some(_)) = (&self.supply, length) else {
            let log = Box::new(follow::position_after(chunk, path, &self.input, &self.decode)?);
            return self.seek_log(path, InLog { log, yielded: Some(yielded), length });
        };
        if chunk.end == 0 {
            return Ok(());
        }
        let mut splitter = splitter.lock();
        let chunk = splitter.resume(chunk)?;
        if self.closes_between_reads || self.turn.is_some() {
            splitter.release();
        }
        drop(splitter);
        self.resume_in(&chunk, yielded);
        Ok(())
    }

    fn seek_log(&mut self, path: &Path, position: InLog) -> Result<(), FileError> {
        let InLog { log, yielded, length } = position;
        self.check_length(length)?;
        self.log_position = Some(log.clone());
        let (follower, chunk) = Follower::restore(path, &self.input, &self.decode, *log)?;
        self.supply = Supply::Log(Box::new(follower));
        if let Some((chunk, yielded)) = chunk.zip(yielded) {
            self.resume_in(&chunk, yielded);
        }
        Ok(())
    }

    /// Makes `chunk` current, without its first `yielded` records.
    fn resume_in(&mut self, chunk: &TextChunk, yielded: usize) {
        let parsed = chunk.parse(&*self.decode, 0);
        self.records = parsed.records.len();
        let mut records: Vec<_> = parsed.records.skip(yielded).collect();
        records.shrink_to_fit();
        self.current = Parsed { records: records.into_iter(), ..parsed };
    }

    /// Refuses a file that was not followed, and had another length.
    fn check_length(&self, then: Option<u64>) -> Result<(), FileError> {
        match then.zip(self.length) {
            Some((then, now)) if then != now => Err(self.input.error(None, Cause::Changed)),
            _ => Ok(()),
        }
    }

    /// Reads and parses a little on this thread. `None` if the input is quiet or has ended.
    fn parse_here(&mut self) -> Option<Records<D::Record>> {
        let next = match &self.supply {
            Supply::File(splitter) => {
                let mut splitter = splitter.lock();
                let next = splitter.next(SMALL_CHUNK);
                if self.closes_between_reads && splitter.offset() < SMALL_START {
                    splitter.release();
                }
                next.map(|chunk| chunk.map(Step::from))
            }
            _ => self.next_from_thread()?,
        };
        Some(next.map(|step| Some(parse(step?, &*self.decode, usize::MAX))))
    }

    /// What the thread of a live input has sent, if anything.
    fn next_from_thread(&self) -> Option<Result<Option<Step>, FileError>> {
        let Supply::Thread(input_thread) = &self.supply else { return None };
        match input_thread.steps.try_recv() {
            Err(TryRecvError::Disconnected) if !self.closing => Some(Err(self
                .input
                .error(None, Cause::Unsupported("the thread that reads it panicked")))),
            next => next.ok(),
        }
    }

    fn read_ahead(&mut self, batch: &Batch<'_, D::Record>) -> Result<(), BoxError> {
        if self.current.extent.end < SMALL_START {
            return Ok(());
        }
        let (pool, extent) = (batch.pool()?, self.current.extent);
        let row_length = ((extent.end - extent.start) as usize / self.records.max(1)).max(8);
        while self.ahead.len() < (2 * pool.current_num_threads() + 2).min(READ_AHEAD / 2)
            && let Some(permit) = self.permits.take()
        {
            let (sender, parsed) = bounded(1);
            let decode = self.decode.clone();
            if let Supply::File(splitter) = &self.supply {
                // The task reads its own chunk, which is then in its core's cache.
                let (splitter, result_senders) = (splitter.clone(), self.result_senders.clone());
                result_senders.lock().push_back(sender);
                pool.spawn(move || {
                    let mut splitter = splitter.lock();
                    let Some(sender) = result_senders.lock().pop_front() else { return };
                    let read = move || Ok(splitter.next(LARGE_CHUNK)?.map(Step::from));
                    parse_into(&sender, read, &*decode, row_length);
                });
            } else if let Some(next) = self.next_from_thread() {
                pool.spawn(move || parse_into(&sender, || next, &*decode, row_length));
            } else {
                break;
            }
            self.ahead.push_back(ParseTask { parsed, _permit: permit });
        }
        Ok(())
    }

    /// Makes the next chunk current, or says why there is none.
    fn advance(&mut self, batch: &Batch<'_, D::Record>) -> Result<Flow, BoxError> {
        self.read_ahead(batch)?;
        let next = if let Some(task) = self.ahead.front() {
            let wait_limit = if self.closing { Duration::MAX } else { PARSE_WAIT };
            let next = match task.parsed.recv_timeout(wait_limit) {
                Err(RecvTimeoutError::Timeout) => return Ok(Flow::Stalled(Some(PARSE_WAIT / 20))),
                outcome => outcome?.unwrap_or_else(|panic| panic::resume_unwind(panic)),
            };
            self.ahead.pop_front();
            Some(next)
        } else {
            self.parse_here()
        };
        Ok(match next {
            Some(Ok(Some((parsed, log_position)))) => {
                self.log_position = log_position;
                (self.records, self.current) = (parsed.records.len(), parsed);
                Flow::More
            }
            Some(last) if !self.closing => {
                self.supply = Supply::Ended;
                self.ahead.clear();
                last.map(|_| Flow::End)?
            }
            _ if matches!(self.supply, Supply::Ended) => Flow::End,
            // A file that was followed before a restart has a thread, but waits for no writer.
            None if !self.input.is_live() && !self.closing => Flow::Stalled(None),
            // A closed input has not ended, though its thread may say so.
            _ => Flow::Quiet(None),
        })
    }
}

/// Parses a step's chunk, expecting rows a little shorter than `row_length`.
fn parse<D: Decode>(
    step: Step,
    decode: &D,
    row_length: usize,
) -> (Parsed<D::Record>, Option<Box<follow::Position>>) {
    let parse = |chunk: TextChunk| {
        chunk.parse(decode, chunk.text.len().min(LARGE_CHUNK) / row_length * 17 / 16)
    };
    (step.chunk.map(parse).unwrap_or_default(), step.position)
}

fn parse_into<D: Decode>(
    sender: &Sender<ParseResult<D::Record>>,
    read: impl FnOnce() -> Result<Option<Step>, FileError>,
    decode: &D,
    row_length: usize,
) {
    let parse = |step| parse(step, decode, row_length);
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| Ok(read()?.map(parse))));
    // Nobody listens once the job has ended.
    drop(sender.send(outcome));
}

impl<D: Decode> Source for FileSource<D> {
    type Record = D::Record;

    fn poll(&mut self, batch: &mut Batch<'_, D::Record>) -> Result<Flow, BoxError> {
        if self.turn.as_ref().is_some_and(|turn| !turn.has_come(batch.waker())) {
            return Ok(Flow::Stalled(None));
        }
        if matches!(self.supply, Supply::Unopened | Supply::Log(_) | Supply::Pipe(_))
            && !self.closing
        {
            self.start_thread(batch.waker())?;
        }
        if self.current.records.len() == 0 {
            if let Some(error) = self.current.failure.take() {
                return Err(error.into());
            }
            match self.advance(batch)? {
                Flow::More => {}
                wait => return Ok(wait),
            }
        }
        batch.fill(&mut self.current.records);
        if self.current.records.len() == 0 {
            // The partition may now be paused for long.
            self.current.records = Vec::new().into_iter();
        }
        Ok(Flow::More)
    }

    fn is_paced(&self) -> bool {
        // A file that is paused would keep its turn from the file that it waits for.
        self.input.is_file() && self.turn.is_none()
    }

    fn is_live(&self) -> bool {
        self.input.is_live()
    }

    /// A pipe or a followed file too may hold a long backlog, and is to give what the file would.
    fn is_stored(&self) -> bool {
        true
    }

    fn has_thread(&self) -> bool {
        self.input.is_live()
    }

    fn close(&mut self) -> bool {
        (self.closing, self.turn) = (true, None);
        if let Supply::Thread(input_thread) = &mut self.supply {
            input_thread.stop();
        }
        // What has been taken from a pipe cannot be read again.
        !self.input.is_file()
    }

    fn position(&mut self) -> Result<Option<Bookmark>, BoxError> {
        self.open_log()?;
        let yielded = self.records - self.current.records.len();
        let length = self.length.filter(|_| !self.input.follow);
        let position = if self.is_rotation && matches!(self.supply, Supply::Ended) {
            SavedPosition::FinishedRotation
        } else if let Some(log) = self.log_position.clone() {
            let has_more = yielded < self.records || self.current.failure.is_some();
            SavedPosition::Log(InLog { log, yielded: has_more.then_some(yielded), length })
        } else {
            SavedPosition::File(InFile { chunk: self.current.extent, yielded, length })
        };
        self.input.is_file().then(|| position.to_bookmark()).transpose()
    }

    fn seek(&mut self, position: &Bookmark) -> Result<(), BoxError> {
        let InputKind::File(path) = self.input.kind.clone() else {
            return Err(self.input.error(None, Cause::Unsupported("a pipe cannot resume")).into());
        };
        match SavedPosition::read(position)? {
            SavedPosition::File(position) => self.seek_file(&path, position)?,
            SavedPosition::Log(position) => self.seek_log(&path, position)?,
            SavedPosition::FinishedRotation => {
                (self.supply, self.is_rotation) = (Supply::Ended, true)
            }
        }
        Ok(())
    }
}
