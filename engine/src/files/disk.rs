//! Reading an ordinary file.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
};

use super::identity::FileId;

/// A file on disk, which as one of very many is open only during a read.
pub(super) struct Disk {
    path: PathBuf,
    stays_open: bool,
    identity: Arc<OnceLock<FileId>>,
    progress: Arc<AtomicU64>,
    file: Option<File>,
    offset: u64,
}

impl Disk {
    pub fn new(path: &Path, stays_open: bool, progress: &Arc<AtomicU64>) -> Self {
        let (path, progress) = (path.to_owned(), progress.clone());
        Self { path, stays_open, identity: Arc::default(), progress, file: None, offset: 0 }
    }

    /// The same file from its start.
    pub fn again(&self) -> Self {
        Self {
            identity: self.identity.clone(),
            ..Self::new(&self.path, self.stays_open, &self.progress)
        }
    }

    fn open(&self) -> io::Result<File> {
        let mut file = File::open(&self.path)?;
        let found = FileId::of(&file)?;
        if *self.identity.get_or_init(|| found) != found {
            return Err(io::Error::other("the file was replaced while it was being read"));
        }
        file.seek(SeekFrom::Start(self.offset))?;
        Ok(file)
    }
}

impl Read for Disk {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.file.take().map_or_else(|| self.open(), Ok)?;
        let read = file.read(buffer)?;
        self.offset += read as u64;
        self.progress.fetch_max(self.offset, Ordering::Relaxed);
        self.file = self.stays_open.then_some(file);
        Ok(read)
    }
}
