//! Makes the position of a log from a bookmark that holds only a chunk, as those of ordinary files
//! and of version 0.1.0 do.

use std::{fs::File, path::Path, sync::Arc};

use super::{
    fingerprint::Fingerprint,
    listing::{ListingFilter, list, sort_by_age},
    position::{Position, Progress},
    tail::Tail,
};
use crate::files::{Decode, FileError, Input, chunk::Extent, splitter::Splitter};

/// The position after `chunk`, in the file at `path` or else in a rotated file that has it.
pub(in crate::files) fn position_after<D: Decode>(
    chunk: Extent,
    path: &Path,
    input: &Input,
    decode: &Arc<D>,
) -> Result<Position, FileError> {
    let check = |path: &Path| -> Result<Fingerprint, FileError> {
        let tail = File::open(path).and_then(Tail::new).map_err(|it| input.error(None, it))?;
        if chunk.end > 0 {
            Splitter::growing(input, decode, tail.reader(), &[]).resume(chunk)?;
        }
        Ok(tail.fingerprint)
    };
    let rotated = loop {
        if let Some(rotated) =
            list(path, &ListingFilter::default()).map_err(|it| input.error(None, it))?
        {
            break rotated;
        }
    };
    let mut older: Vec<_> = rotated.iter().collect();
    let fingerprint = match check(path) {
        Ok(fingerprint) => fingerprint,
        Err(error) => {
            let found = rotated.iter().find_map(|it| Some((it, check(&it.path).ok()?)));
            let (found, fingerprint) = found.ok_or(error)?;
            let mut series: Vec<_> =
                older.extract_if(.., |it| it.name.pattern == found.name.pattern).collect();
            sort_by_age(&mut series, false);
            older.extend(series.into_iter().take_while(|it| it.path != found.path));
            fingerprint
        }
    };
    Ok(Position {
        files: vec![Progress { fingerprint, chunk, ..Progress::default() }],
        done: older.iter().map(|it| it.fingerprint).filter(|it| it.length > 0).collect(),
        ..Position::default()
    })
}
