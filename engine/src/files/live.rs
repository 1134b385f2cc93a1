//! Inputs that may keep a reader waiting, each read by a thread of its own.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    task::Waker,
    thread::{self, JoinHandle},
    time::Duration,
};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};

use super::{
    Decode, FileError,
    chunk::Chunk,
    cutter::{Cutter, LARGE_CHUNK},
    identity::FileId,
    input::Origin,
};

/// How often the end of a followed file is looked at.
const GLANCE: Duration = Duration::from_millis(25);
/// How many of the last bytes read must still be there for a file not to count as rewritten.
const WITNESS: usize = 256;

/// Disconnects when a followed file is no longer wanted. Until it is set, nothing waits.
type Wanted = Arc<OnceLock<Receiver<()>>>;

/// A live input whose thread has yet to start.
pub(super) struct Live<D> {
    pub cutter: Cutter<D>,
    followed: Option<PathBuf>,
    wanted: Wanted,
}

impl<D: Decode> Live<D> {
    pub fn new(cutter: Cutter<D>) -> Self {
        let followed = match &cutter.input.origin {
            Origin::File(path) => Some(path.clone()),
            _ => None,
        };
        let mut live = Self { cutter, followed, wanted: Wanted::default() };
        live.follow_anew();
        live
    }

    /// Turns to the file that now has the followed name. False for a pipe.
    fn follow_anew(&mut self) -> bool {
        let Some(path) = &self.followed else { return false };
        self.cutter = self.cutter.successor(Box::new(Tail::new(path, &self.wanted)));
        true
    }

    pub fn start(mut self, waker: Waker) -> io::Result<Feeder> {
        let (want, wanted) = bounded(0);
        self.wanted.get_or_init(|| wanted.clone());
        let (sender, chunks) = bounded(4);
        let can_join = self.followed.is_some();
        let thread = thread::Builder::new().name("weirline-input".into()).spawn(move || {
            while wanted.try_recv().is_err_and(|error| error.is_empty()) {
                let next = self.cutter.next(LARGE_CHUNK);
                if matches!(next, Ok(None)) && self.follow_anew() {
                    continue;
                }
                let goes_on = matches!(next, Ok(Some(_)));
                let delivered = sender.send(next).is_ok();
                waker.wake_by_ref();
                if !(delivered && goes_on) {
                    break;
                }
            }
        })?;
        Ok(Feeder { chunks, want: Some(want), thread: can_join.then_some(thread) })
    }
}

/// The thread that reads a live input.
pub(super) struct Feeder {
    /// `None` is the end of input.
    pub chunks: Receiver<Result<Option<Chunk>, FileError>>,
    want: Option<Sender<()>>,
    /// Absent for a pipe, whose read cannot be interrupted.
    thread: Option<JoinHandle<()>>,
}

impl Feeder {
    pub fn stop(&mut self) {
        self.want = None;
    }
}

impl Drop for Feeder {
    fn drop(&mut self) {
        self.stop();
        self.chunks = crossbeam_channel::never();
        if let Some(thread) = self.thread.take() {
            drop(thread.join());
        }
    }
}

/// A growing file. It ends when it is cut short, rewritten or replaced.
struct Tail {
    path: PathBuf,
    wanted: Wanted,
    file: Option<File>,
    offset: u64,
    /// The last bytes before `offset`.
    witness: Vec<u8>,
}

impl Tail {
    fn new(path: &Path, wanted: &Wanted) -> Self {
        Self {
            path: path.into(),
            wanted: wanted.clone(),
            file: None,
            offset: 0,
            witness: Vec::new(),
        }
    }

    /// Reads what there is now, or `None` if what was read before is gone.
    fn read_on(&mut self, mut file: &File, buffer: &mut [u8]) -> io::Result<Option<usize>> {
        file.seek(SeekFrom::Start(self.offset))?;
        let read = file.read(buffer)?;
        // Checked after the read, so that a rewrite cannot slip in between the two.
        let mut found = Vec::new();
        file.seek(SeekFrom::Start(self.offset - self.witness.len() as u64))?;
        file.take(self.witness.len() as u64).read_to_end(&mut found)?;
        if found != self.witness {
            return Ok(None);
        }
        self.offset += read as u64;
        self.witness.extend(&buffer[read.saturating_sub(WITNESS)..read]);
        self.witness.drain(..self.witness.len().saturating_sub(WITNESS));
        Ok(Some(read))
    }

    fn wait_and_read(&mut self, file: &File, buffer: &mut [u8]) -> io::Result<usize> {
        let own = FileId::of(file)?;
        loop {
            // A writer keeps to the old file until it opens the new, so an empty one proves nothing.
            let replaced = File::open(&self.path).is_ok_and(|new| {
                FileId::of(&new).is_ok_and(|id| id != own)
                    && new.metadata().is_ok_and(|new| new.len() > 0)
            });
            match (self.read_on(file, buffer)?, self.wanted.get()) {
                (Some(0), Some(wanted)) if !replaced => {
                    if wanted.recv_timeout(GLANCE) != Err(RecvTimeoutError::Timeout) {
                        // Not an end, which would make a row of a half-written line.
                        return Err(io::ErrorKind::ConnectionAborted.into());
                    }
                }
                (read, _) => return Ok(read.unwrap_or(0)),
            }
        }
    }
}

impl Read for Tail {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let file = self.file.take().map_or_else(|| File::open(&self.path), Ok)?;
        let read = self.wait_and_read(&file, buffer);
        self.file = Some(file);
        read
    }
}
