//! A folder of checkpoints: its lock, its history, and atomic publication.

use std::{
    fs::{self, File, TryLockError},
    io::{self, BufWriter},
    path::{Path, PathBuf},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use super::{CheckpointError, Checkpoints, Restored, file::Checkpoint};

/// The system cannot wait for a lock with a deadline, so it is tried this often.
const LOCK_RETRY: Duration = Duration::from_millis(10);

/// Keeps other jobs out of the folder. The system lets go of it if the process dies.
pub(super) struct Lock(File);

impl Lock {
    fn take(dir: &Path, lock_timeout: Duration) -> Result<Self, CheckpointError> {
        let (path, start) = (dir.join("lock"), Instant::now());
        let failed = CheckpointError::io("lock", &path);
        let file = File::create(&path).map_err(&failed)?;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Self(file)),
                Err(TryLockError::Error(error)) => return Err(failed(error)),
                Err(_) if start.elapsed() < lock_timeout => thread::sleep(LOCK_RETRY),
                Err(_) => return Err(CheckpointError::Locked { dir: dir.into() }),
            }
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing would not be enough while a child process that was just forked shares the file.
        _ = self.0.unlock();
    }
}

pub(super) struct Folder {
    pub dir: PathBuf,
    keep: usize,
    pub lock: Arc<Lock>,
    /// The number of each file, in order, and whether it may be whole.
    files: Vec<(u64, bool)>,
}

fn file_name(id: u64) -> String {
    format!("{id:010}.checkpoint")
}

/// Makes the folder's entries durable, where the system has a way to.
fn sync_dir(dir: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(dir)?.sync_all() } else { Ok(()) }
}

/// Creates a folder durably, and those above it.
fn create_dir(dir: &Path) -> io::Result<()> {
    let missing = dir.ancestors().take_while(|dir| !dir.exists()).count();
    fs::create_dir_all(dir)?;
    dir.ancestors().skip(1).take(missing).try_for_each(sync_dir)
}

impl Folder {
    pub fn open(settings: &Checkpoints) -> Result<Self, CheckpointError> {
        let failed = CheckpointError::io("open", &settings.dir);
        // The program may change its working directory while the job runs.
        let dir = std::path::absolute(&settings.dir).map_err(&failed)?;
        create_dir(&dir).map_err(&failed)?;
        let lock = Arc::new(Lock::take(&dir, settings.lock_timeout)?);
        let mut files = Vec::new();
        for entry in fs::read_dir(&dir).map_err(&failed)? {
            let name = entry.map_err(&failed)?.file_name();
            let id = name.to_str().and_then(|name| name.split('.').next()?.parse().ok());
            files.extend(id.filter(|&id| name == *file_name(id)).map(|id| (id, true)));
        }
        files.sort_unstable();
        // A run may have died between renaming its last checkpoint and making that durable.
        sync_dir(&dir).map_err(&failed)?;
        Ok(Self { dir, keep: settings.keep, lock, files })
    }

    /// The newest checkpoint that is whole. `None` only if the folder has none of any kind.
    pub fn newest(&mut self) -> Result<Option<(Checkpoint, Restored)>, CheckpointError> {
        let mut skipped = Vec::new();
        for (id, whole) in self.files.iter_mut().rev() {
            match Checkpoint::read(&self.dir.join(file_name(*id)), *id) {
                Ok(found) => return Ok(Some((found, Restored { checkpoint: *id, skipped }))),
                Err(CheckpointError::Damaged(damage)) => skipped.push(damage),
                Err(error) => return Err(error),
            }
            *whole = false;
        }
        skipped.into_iter().next().map_or(Ok(None), |damage| Err(CheckpointError::Damaged(damage)))
    }

    /// No number is used twice, even that of a damaged file.
    pub fn next_id(&self) -> u64 {
        self.files.last().map_or(1, |&(id, _)| id.saturating_add(1))
    }

    /// Stores a checkpoint durably, and only then removes those that are no longer kept.
    pub fn publish(&mut self, checkpoint: &Checkpoint) -> Result<(), CheckpointError> {
        let (draft, path) = (self.dir.join("draft"), self.dir.join(file_name(checkpoint.id)));
        let write = || {
            let mut out = BufWriter::new(File::create(&draft)?);
            checkpoint.write(&mut out)?;
            out.into_inner()?.sync_all()?;
            fs::rename(&draft, &path)?;
            sync_dir(&self.dir)
        };
        write()
            .inspect_err(|_| _ = fs::remove_file(&draft))
            .map_err(CheckpointError::io("write", &path))?;
        self.files.push((checkpoint.id, true));
        self.prune();
        Ok(())
    }

    fn prune(&mut self) {
        let whole = self.files.iter().enumerate().filter(|(_, file)| file.1);
        let oldest_kept = whole.rev().nth(self.keep - 1).map_or(0, |(index, _)| index);
        for (id, _) in self.files.drain(..oldest_kept) {
            if let Err(error) = fs::remove_file(self.dir.join(file_name(id))) {
                tracing::warn!(checkpoint = id, %error, "cannot remove an old checkpoint");
            }
        }
    }
}
