//! The folder of checkpoints: damage, history, the lock and a full disk.

use std::{
    fs,
    path::{Path, PathBuf},
    thread,
};

use tempfile::{TempDir, tempdir};
use weirline::{
    Bookmark, Checkpoints, Durable, Error, Job, Sink, SinkError, checkpoint::CheckpointError,
    millis, secs,
};
use weirline_tests::{
    eventually, finish, join,
    restart::{Ledger, Ration, ascending, count_tens, on_demand, start},
};

const TIMES: [i64; 6] = [1, 2, 11, 12, 21, 22];
const COUNTS: [(i64, u64); 3] = [(0, 2), (10, 2), (20, 2)];

fn job(checkpoints: Checkpoints, ration: &Ration, sink: impl Sink<(i64, u64)>) -> Job<Durable> {
    let job = Job::new().workers(1).checkpoints(checkpoints);
    count_tens(job.read([ration.source(TIMES)], ascending())).sink(sink);
    job
}

/// A folder with a checkpoint after each of the first `count` records, and the rows written.
fn folder(count: u64) -> (TempDir, Ledger<(i64, u64)>) {
    let (dir, rows, ration) = (tempdir().unwrap(), Ledger::default(), Ration::default());
    let job = job(on_demand(&dir), &ration, rows.clone()).spawn().unwrap();
    for id in 1..=count {
        ration.feed(&job, 1);
        assert_eq!(job.checkpoint().unwrap(), id);
    }
    (dir, rows)
}

fn file(dir: &TempDir, id: u64) -> PathBuf {
    dir.path().join(format!("{id:010}.checkpoint"))
}

fn names(dir: impl AsRef<Path>) -> Vec<String> {
    let entries = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().file_name());
    let mut names = Vec::from_iter(entries.map(|name| name.into_string().unwrap()));
    names.sort();
    names.iter().map(|name| name.trim_start_matches('0').replace(".checkpoint", "")).collect()
}

#[track_caller]
fn refusal(job: Job<Durable>) -> CheckpointError {
    match job.spawn().map(drop) {
        Err(Error::Checkpoint(error)) => error,
        other => panic!("not refused for its checkpoints: {other:?}"),
    }
}

#[test]
fn a_cut_or_a_flipped_bit_at_any_byte_is_noticed() {
    let (dir, rows) = folder(1);
    let whole = fs::read(file(&dir, 1)).unwrap();
    let cuts = (0..whole.len()).map(|length| whole[..length].to_vec());
    let flips = (0..whole.len()).map(|at| {
        let mut bytes = whole.clone();
        bytes[at] ^= 1 << (at % 8);
        bytes
    });
    for bytes in cuts.chain(flips).chain([[&whole[..], &[0]].concat()]) {
        fs::write(file(&dir, 1), &bytes).unwrap();
        let error = refusal(job(on_demand(&dir), &Ration::unlimited(), rows.clone()));
        assert!(matches!(error, CheckpointError::Damaged(_)), "{error}");
    }
}

#[test]
fn wild_lengths_under_a_right_checksum_are_errors() {
    let (dir, rows) = folder(1);
    let whole = fs::read(file(&dir, 1)).unwrap();
    let (header, body) = whole[..whole.len() - 4].split_at(16);
    let huge = [253, 0, 0, 0, 0, 0, 0, 0, 0x10];
    let mut refused = 0;
    for at in 0..body.len() - huge.len() {
        let body = [&body[..at], &huge, &body[at + huge.len()..]].concat();
        let checksum = crc32fast::hash(&body).to_le_bytes();
        fs::write(file(&dir, 1), [header, &body, &checksum].concat()).unwrap();
        let result = job(on_demand(&dir), &Ration::default(), rows.clone()).spawn().map(drop);
        assert!(!matches!(result, Err(Error::Panicked { .. })), "at {at}: {result:?}");
        refused += usize::from(result.is_err());
    }
    assert!(refused > body.len() / 2);
}

#[test]
fn a_damaged_checkpoint_is_passed_over_and_named() {
    let (dir, rows) = folder(5);
    assert_eq!(rows.rows(), COUNTS[..2]);
    fs::write(file(&dir, 5), "").unwrap();
    fs::copy(file(&dir, 3), file(&dir, 4)).unwrap();
    let job = job(on_demand(&dir), &Ration::unlimited(), rows.clone()).spawn().unwrap();
    let restored = job.restored().unwrap();
    let skipped = Vec::from_iter(restored.skipped.iter().map(|damage| damage.path.clone()));
    assert_eq!((restored.checkpoint, skipped), (3, vec![file(&dir, 5), file(&dir, 4)]));
    let report = join(job).unwrap();
    assert_eq!((report.restored, report.checkpoint), (Some(restored), Some(6)));
    assert_eq!(rows.rows(), COUNTS);
    assert!(file(&dir, 3).exists(), "damaged files must not count among those kept");
}

/// Publishes for good whatever it commits.
struct Publisher;

impl Sink<(i64, u64)> for Publisher {
    fn write(&mut self, _: &mut Vec<(i64, u64)>) -> Result<(), SinkError> {
        Ok(())
    }

    fn prepare(&mut self) -> Result<Option<Bookmark>, SinkError> {
        Ok(Some(Bookmark::of(&())?))
    }
}

#[test]
fn there_is_no_falling_back_behind_a_commit_that_is_for_good() {
    let (dir, _) = folder(2);
    fs::write(file(&dir, 2), "").unwrap();
    let error = refusal(job(on_demand(&dir), &Ration::unlimited(), Publisher));
    assert!(
        matches!(&error, CheckpointError::CannotRewind { operator, .. } if operator == "sink-0")
    );

    let pushed = Job::new().checkpoints(on_demand(&dir));
    let (_input, times) = pushed.input(ascending());
    count_tens(times).sink(Ledger::default());
    let error = refusal(pushed);
    assert!(
        matches!(&error, CheckpointError::CannotRewind { operator, .. } if operator == "source-0")
    );

    fs::remove_file(file(&dir, 2)).unwrap();
    assert_eq!(finish(job(on_demand(&dir), &Ration::unlimited(), Publisher)).records(), 6);
}

#[test]
fn a_newer_format_is_refused_and_not_passed_over() {
    let (dir, rows) = folder(1);
    let start = b"WEIRLINE\x02\0\0\0";
    fs::write(file(&dir, 2), [&start[..], &crc32fast::hash(start).to_le_bytes()].concat()).unwrap();
    let error = refusal(job(on_demand(&dir), &Ration::unlimited(), rows));
    assert!(matches!(error, CheckpointError::Newer { format: 2, .. }), "{error}");
}

#[test]
fn the_last_few_are_kept_and_other_files_left_alone() {
    let (dir, rows) = folder(5);
    assert_eq!(names(&dir), ["3", "4", "5", "lock"]);
    fs::write(dir.path().join("1.notes"), "mine").unwrap();
    fs::write(dir.path().join("draft"), "what a killed run left").unwrap();
    finish(job(on_demand(&dir).keep(2), &Ration::unlimited(), rows.clone()));
    assert_eq!(names(&dir), ["5", "6", "1.notes", "lock"]);
    assert_eq!(rows.rows(), COUNTS);
}

#[test]
fn checkpoints_come_by_themselves_in_a_folder_made_for_them() {
    let dir = tempdir().unwrap();
    let checkpoints = Checkpoints::in_dir(dir.path().join("a/b")).every(millis(1));
    let job = job(checkpoints, &Ration::default(), Ledger::default()).spawn().unwrap();
    eventually(&job, |_| job.last_checkpoint() >= Some(3));
}

#[test]
fn one_job_has_a_folder_and_the_next_can_wait() {
    let (dir, rows, ration) = (tempdir().unwrap(), Ledger::default(), Ration::default());
    let old = start(job(on_demand(&dir), &ration, rows.clone()), &ration, 3);
    for patience in [secs(0), millis(20)] {
        let error = refusal(job(on_demand(&dir).wait_for_folder(patience), &ration, Publisher));
        assert!(matches!(error, CheckpointError::Locked { .. }), "{error}");
    }
    let new = job(on_demand(&dir).wait_for_folder(secs(120)), &Ration::unlimited(), rows.clone());
    let new = thread::spawn(|| finish(new));
    old.stop();
    assert_eq!(new.join().unwrap().restored.unwrap().checkpoint, 1);
    assert_eq!(rows.rows(), COUNTS);
}

/// A limit on the size of files makes a write fail part of the way through, as a full disk does.
#[cfg(unix)]
#[test]
fn a_write_that_runs_out_of_room_leaves_the_last_checkpoint_whole() {
    weirline_tests::alone("trap '' XFSZ; ulimit -f 8", || {
        let dir = tempdir().unwrap();
        let job = |ration: &Ration| {
            let job = Job::new().checkpoints(on_demand(&dir).keep(1));
            let times = ration.source(Vec::from_iter((0..5000).map(|n| 10 * n)));
            count_tens(job.read([times], weirline::Watermarks::at_end(|&time| time)))
                .for_each(drop);
            job
        };
        let ration = Ration::default();
        let running = start(job(&ration), &ration, 10);
        running.checkpoint().unwrap();
        ration.feed(&running, 4000);
        let error = running.checkpoint().unwrap_err();
        assert!(matches!(error, Error::Checkpoint(CheckpointError::Io { .. })), "{error}");
        assert_eq!(join(running).unwrap_err().to_string(), error.to_string());
        assert_eq!(names(&dir), ["1", "lock"]);
        let report = finish(job(&Ration::unlimited()));
        assert_eq!(report.counts("counts").unwrap().emitted, 5000);
        assert_eq!(report.restored.unwrap().checkpoint, 1);
    });
}
