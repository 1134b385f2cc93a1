//! Replaces a file by a rename, or by a copy where its name cannot be changed: the file is a mount
//! point, as one that is bound into a container is, or its folder is closed to the program.

use std::{
    env,
    fs::{self, File},
    io::{self, ErrorKind, Seek, Write},
    path::{Path, PathBuf},
};

use atomic_write_file::AtomicWriteFile;

use super::identity::FileId;

/// The new content of a file, which leaves the old as it is until it is published.
pub(super) enum Staged {
    Beside(AtomicWriteFile),
    /// In the system's temporary folder.
    Elsewhere(File),
}

impl Staged {
    pub fn open(path: &Path) -> io::Result<Self> {
        // A file that is mounted read-only can be neither renamed nor written. Say so now.
        let writable = File::options().write(true).open(path);
        if writable.as_ref().is_err_and(|error| error.kind() == ErrorKind::ReadOnlyFilesystem) {
            return Err(ErrorKind::ReadOnlyFilesystem.into());
        }
        match AtomicWriteFile::options().read(true).open(path) {
            Err(error) if forbids_rename(&error) && writable.is_ok() => {
                tempfile::tempfile().map(Self::Elsewhere)
            }
            staged => staged.map(Self::Beside),
        }
    }

    pub fn write_all(&mut self, text: &[u8]) -> io::Result<()> {
        match self {
            Self::Beside(file) => file.write_all(text),
            Self::Elsewhere(file) => file.write_all(text),
        }
    }

    /// Puts the content on disk at `path`, and gives the file there, to be written on.
    pub fn publish(self, path: &Path) -> io::Result<File> {
        let staged = match self {
            Self::Beside(staged) => staged,
            Self::Elsewhere(content) => return overwrite(path, &content),
        };
        let content = staged.as_file().try_clone()?;
        match staged.commit() {
            Err(error) if forbids_rename(&error) => {
                let file = overwrite(path, &content)?;
                remove_temporary_name(path, &content)?;
                Ok(file)
            }
            committed => committed.map(|()| content),
        }
    }
}

/// Moves the content of a file to the first free one of `NAME.suffix`, `NAME.suffix.suffix` and so
/// on. A file that cannot be renamed is copied, to the temporary folder if its own is closed.
pub(super) fn set_aside(path: &Path, suffix: &str) -> io::Result<PathBuf> {
    let aside = free_name(path, suffix);
    match fs::rename(path, &aside) {
        Err(error) if forbids_rename(&error) => {}
        renamed => return renamed.map(|()| aside),
    }
    let (mut copy, aside) = match File::create_new(&aside) {
        Err(error) if forbids_rename(&error) => {
            let prefix = aside.file_name().unwrap_or_default();
            tempfile::NamedTempFile::with_prefix_in(prefix, env::temp_dir())?.keep()?
        }
        copy => (copy?, aside),
    };
    copy.set_permissions(path.metadata()?.permissions())?;
    io::copy(&mut File::open(path)?, &mut copy)?;
    copy.sync_data()?;
    Ok(aside)
}

/// Undoes [`set_aside`].
pub(super) fn put_back(aside: &Path, path: &Path) -> io::Result<()> {
    match fs::rename(aside, path) {
        Err(error) if forbids_rename(&error) => {
            overwrite(path, &File::open(aside)?)?;
            fs::remove_file(aside)
        }
        renamed => renamed,
    }
}

fn forbids_rename(error: &io::Error) -> bool {
    use ErrorKind::{CrossesDevices, PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
    matches!(error.kind(), ResourceBusy | CrossesDevices | PermissionDenied | ReadOnlyFilesystem)
}

fn free_name(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    loop {
        name.push(format!(".{suffix}"));
        if Path::new(&name).symlink_metadata().is_err() {
            return name.into();
        }
    }
}

fn overwrite(path: &Path, mut content: &File) -> io::Result<File> {
    let mut file = File::create(path)?;
    content.rewind()?;
    io::copy(&mut content, &mut file)?;
    file.sync_data()?;
    Ok(file)
}

/// A commit whose rename fails leaves `content` beside `path`, as `.NAME.` and random letters.
fn remove_temporary_name(path: &Path, content: &File) -> io::Result<()> {
    let (path, id) = (std::path::absolute(path)?, FileId::of(content)?);
    let prefix = format!(".{}.", path.file_name().unwrap_or_default().display());
    for entry in fs::read_dir(path.parent().unwrap_or(&path))? {
        let entry = entry?;
        if entry.file_name().to_string_lossy().starts_with(&prefix)
            && entry.file_type()?.is_file()
            && File::open(entry.path()).and_then(|file| FileId::of(&file)).ok() == Some(id)
        {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn content_that_was_staged_elsewhere_is_copied_into_the_same_file() {
        let earlier = tempfile::NamedTempFile::new().unwrap();
        fs::write(&earlier, "a longer, earlier text").unwrap();
        let mut staged = Staged::Elsewhere(tempfile::tempfile().unwrap());
        staged.write_all(b"new").unwrap();
        staged.publish(earlier.path()).unwrap().write_all(b" text").unwrap();
        assert_eq!(io::read_to_string(earlier).unwrap(), "new text");
    }
}
