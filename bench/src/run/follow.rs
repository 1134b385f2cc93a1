//! Which files `--follow` means, and the rows of them that a run does not get.

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use weirline::files::Input;

use super::{
    messages::notice,
    options::{Follow, RunArgs, has_extension},
};

/// Counts the places where rows were lost, and tells of each at once.
#[derive(Default)]
pub struct Gaps {
    count: Arc<AtomicU64>,
    /// The files that were left to end although they could grow, and their lengths at the start.
    unfollowed: Vec<(PathBuf, u64)>,
}

impl Gaps {
    pub fn count(&self) -> u64 {
        self.count.load(Relaxed)
    }

    pub fn check_unfollowed(&mut self) {
        for (path, _) in self.unfollowed.extract_if(.., |(path, then)| length(path) > *then) {
            let name = path.display();
            notice(format!("{name}: rows are lost: it grows, and only --follow=all follows it"));
            self.count.fetch_add(1, Relaxed);
        }
    }
}

/// Marks the inputs to be followed.
pub fn follow(args: &RunArgs, inputs: &mut [Input]) -> Gaps {
    let mut gaps = Gaps::default();
    // A checkpoint of a followed file can meet a gap in a run without the flag too.
    for input in inputs.iter_mut() {
        let (name, count) = (input.name().to_owned(), gaps.count.clone());
        *input = input.clone().on_gap(move |gap| {
            notice(format!("{name}: {gap}"));
            count.fetch_add(gap.count(), Relaxed);
        });
    }
    let Some(which) = args.follow else { return gaps };

    // An archive does not grow. Nor does a rotated file: its name passes to rows that were read.
    let paths = &args.input.files;
    let may_grow = |&index: &usize| {
        let input = &inputs[index];
        input.is_file()
            && !has_extension(&paths[index], &["gz", "zst"])
            && !inputs.iter().any(|log| input.is_rotation_of(log))
    };
    let mut followed: Vec<_> = (0..inputs.len()).filter(may_grow).collect();
    if which == Follow::Newest && followed.len() > 1 {
        let modified = |&index: &usize| paths[index].metadata().and_then(|it| it.modified()).ok();
        followed.sort_by_cached_key(modified);
        let older = followed.drain(..followed.len() - 1).map(|index| &paths[index]);
        gaps.unfollowed = older.map(|path| (path.clone(), length(path))).collect();
        notice(format!(
            "following {}, the newest; the others end (--follow=all follows each)",
            inputs[followed[0]].name()
        ));
    }
    followed.into_iter().for_each(|index| inputs[index] = inputs[index].clone().follow());
    gaps
}

fn length(path: &Path) -> u64 {
    path.metadata().map_or(0, |file| file.len())
}
