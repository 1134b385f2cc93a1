//! A follower is stepped by hand, so that each test decides what it sees and when.

use std::{
    fs::{self, File},
    io::{Seek, SeekFrom, Write},
    path::PathBuf,
};

use parking_lot::Mutex;
use tempfile::TempDir;

use super::*;
use crate::files::{RawRow, RowError};

/// Gives the text of each row.
struct Lines(Vec<String>);

impl Decode for Lines {
    type Record = String;

    fn fields(&self) -> &[String] {
        &self.0
    }

    fn requires_fields(&self) -> bool {
        false
    }

    fn decode(&self, row: &RawRow<'_>) -> Result<String, RowError> {
        Ok(row.text().into())
    }
}

struct Harness {
    folder: TempDir,
    follower: Follower<Lines>,
    /// That of the last step.
    position: Position,
    gaps: Arc<Mutex<Vec<Gap>>>,
}

const LOG: &str = "app.log";
const NO_ROWS: [&str; 0] = [];

impl Harness {
    fn new(text: &str) -> Self {
        Self::beside(&[], text)
    }

    fn beside(others: &[(&str, &str)], text: &str) -> Self {
        let (folder, gaps) = (TempDir::new().unwrap(), Arc::<Mutex<Vec<_>>>::default());
        for (name, text) in others.iter().chain([&(LOG, text)]) {
            fs::write(folder.path().join(name), text).unwrap();
        }
        let (path, shared) = (folder.path().join(LOG), gaps.clone());
        let input = Input::file(&path).follow().on_gap(move |gap| shared.lock().push(gap));
        let follower = Follower::open(&path, &input, &Arc::new(Lines(vec!["t".into()]))).unwrap();
        Self { folder, position: follower.position(), follower, gaps }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn append(&self, name: &str, text: &str) {
        let file = File::options().append(true).create(true).open(self.path(name));
        file.unwrap().write_all(text.as_bytes()).unwrap();
    }

    fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }

    /// Renames the log, and starts a new one with `text`.
    fn rotate(&self, to: &str, text: &str) {
        fs::rename(self.path(LOG), self.path(to)).unwrap();
        self.append(LOG, text);
    }

    fn copy_and_truncate(&self, to: &str, text: &str) {
        fs::copy(self.path(LOG), self.path(to)).unwrap();
        self.truncate(text);
    }

    fn truncate(&self, text: &str) {
        fs::write(self.path(LOG), text).unwrap();
    }

    #[cfg(feature = "gzip")]
    fn compress(&self, name: &str) {
        let archive = File::create(self.path(&format!("{name}.gz"))).unwrap();
        let mut archive = flate2::write::GzEncoder::new(archive, flate2::Compression::fast());
        archive.write_all(&fs::read(self.path(name)).unwrap()).unwrap();
        archive.finish().unwrap();
        self.remove(name);
    }

    /// The rows that can be read now.
    fn rows(&mut self) -> Vec<String> {
        self.follower.watch();
        let mut rows = Vec::new();
        while let Next::Step(Step { chunk, position }) = self.follower.next().unwrap() {
            self.position = *position.unwrap();
            let Some(chunk) = chunk else { continue };
            let parsed = chunk.parse(&*self.follower.decode, 0);
            assert!(parsed.failure.is_none(), "{:?}", parsed.failure);
            rows.extend(parsed.records);
        }
        rows
    }

    fn restart(&mut self) {
        let Follower { input, decode, .. } = &self.follower;
        let restored = Follower::restore(&self.path(LOG), input, decode, self.position.clone());
        self.follower = restored.unwrap().0;
    }

    /// Has the time pass for which renamed files are still read.
    fn linger(&mut self) {
        for file in &mut self.follower.log.files {
            file.superseded = file.superseded.map(|since| since - LINGER);
            if let Access::Open(tail) = &mut file.access {
                tail.grew -= LINGER;
            }
        }
    }

    fn gaps(&self) -> Vec<Gap> {
        mem::take(&mut self.gaps.lock())
    }

    fn open_files(&self) -> usize {
        self.follower.log.files.iter().filter_map(LogFile::tail).count()
    }
}

#[test]
fn rotations_that_were_not_seen_are_read_in_the_order_of_their_names() {
    for [older, first, second, third] in [
        ["app.log.11", "app.log.10", "app.log.9", "app.log.8"],
        ["app.log.8", "app.log.9", "app.log.10", "app.log.11"],
        ["app.log-20241231", "app.log-20250101", "app.log-20250102", "app.log-20250103"],
        [
            "app.2025-01-01.8.log",
            "app.2025-01-01.9.log",
            "app.2025-01-01.10.log",
            "app.2025-01-02.0.log",
        ],
        ["app.4.log", "app.3.log", "app.2.log", "app.1.log"],
    ] {
        for restarts in [false, true] {
            let mut log = Harness::beside(&[(older, "t,v\n0,a\n")], "t,v\n1,a\n");
            assert_eq!(log.rows(), ["1,a"]);
            log.append(LOG, "2,a\n");
            log.rotate(first, "t,v\n3,a\n");
            log.rotate(second, "4,a\n5,a\n");
            log.rotate(third, "6,a\n");
            log.append("app-errors.log", "t,v\n7,a\n");
            if restarts {
                log.restart();
            }
            assert_eq!(log.rows(), ["2,a", "3,a", "4,a", "5,a", "6,a"], "{first}");
        }
    }
}

#[test]
fn another_log_with_a_number_in_its_name_is_no_rotation() {
    let mut log = Harness::new("");
    log.append("app-2.log", "t,v\n9,a\n");
    log.append(LOG, "t,v\n1,a\n");
    log.restart();
    log.rotate("app.log.1", "2,a\n");
    assert_eq!(log.rows(), ["1,a", "2,a"]);
}

#[test]
fn files_that_were_seen_are_read_though_they_are_deleted_and_few_are_held_open() {
    let mut log = Harness::new("t,v\n0,a\n");
    for number in 1..100 {
        let name = format!("app.log-2025{number:04}");
        log.rotate(&name, &format!("{number},a\n"));
        log.follower.watch();
        if number < 20 {
            log.remove(&name);
        }
        assert!(log.open_files() <= 25);
    }
    assert_eq!(log.rows(), Vec::from_iter((0..100).map(|number| format!("{number},a"))));
    assert!(log.open_files() <= MOST_LINGERING);
    assert_eq!(log.gaps(), []);
}

#[test]
fn a_renamed_file_is_read_beside_the_new_one_for_a_while_and_after_a_restart() {
    let mut log = Harness::new("t,v\n1,a\n");
    log.rotate("elsewhere", "t,v\n2,a\n");
    assert_eq!(log.rows(), ["1,a", "2,a"]);
    log.append("elsewhere", "3,b\n4,");
    assert_eq!(log.rows(), ["3,b"]);
    log.append("elsewhere", "b\n");
    log.append(LOG, "5,a\n");
    log.restart();
    assert_eq!(log.rows(), ["4,b", "5,a"]);
    log.linger();
    assert_eq!(log.rows(), NO_ROWS);
    assert_eq!((log.open_files(), log.gaps()), (1, vec![]));
}

#[test]
fn a_renamed_file_is_read_for_as_long_as_the_new_one_is_empty() {
    let mut log = Harness::new("t,v\n");
    log.rotate("app.log.1", "");
    log.rows();
    log.linger();
    log.rows();
    log.append("app.log.1", "1,a\n");
    assert_eq!(log.rows(), ["1,a"]);
}

#[test]
fn the_last_line_of_a_rotated_file_needs_its_end_unless_it_is_a_whole_object() {
    let half = vec![Gap::HalfLine { line: 2 }];
    for (text, next, rows, gaps) in [
        ("t,v\n1,1000", "2,5\n", vec![], half.clone()),
        ("{\"t\":0}\n{\"t\":1", "{\"t\":2}\n", vec![], half),
        ("{\"t\":0}\n{\"t\":1}", "{\"t\":2}\n", vec!["{\"t\":1}"], vec![]),
    ] {
        let mut log = Harness::new(text);
        log.rotate("app.log.1", next);
        log.rows();
        log.linger();
        assert_eq!(log.rows(), rows);
        log.rotate("app.log-20250101", "");
        assert_eq!(log.rows(), NO_ROWS);
        assert_eq!(log.gaps(), gaps);
    }
}

#[test]
fn a_line_that_may_go_on_in_the_new_file_waits_to_see_whether_the_old_one_grows() {
    for (rest, rows, gaps) in [("", vec!["2,5"], 1), ("00,1\n", vec!["1700,1", "18,1", "2,5"], 0)] {
        let mut log = Harness::new("t,v\n17");
        log.rotate("app.log.1", "18,1\n2,5\n");
        assert_eq!(log.rows(), NO_ROWS);
        log.linger();
        log.append("app.log.1", rest);
        assert_eq!(log.rows(), rows);
        assert_eq!(log.gaps().len(), gaps);
    }
}

#[test]
fn rows_that_were_truncated_unread_are_taken_from_the_copy() {
    for restarts in [false, true] {
        let mut log = Harness::new("t,v\n1,a\n");
        assert_eq!(log.rows(), ["1,a"]);
        log.append(LOG, "2,a\n");
        log.copy_and_truncate("app.log.2", "3,a\n");
        log.copy_and_truncate("app.log.1", "4,a\n5,a\n6,a\n7,a\n");
        if restarts {
            log.restart();
        }
        assert_eq!(log.rows(), ["2,a", "3,a", "4,a", "5,a", "6,a", "7,a"]);
        log.append(LOG, "8,a\n");
        log.copy_and_truncate("app.log.1", "");
        assert_eq!(log.rows(), ["8,a"]);
        // An empty file shows no sign of this.
        log.append(LOG, "9,a\n");
        log.copy_and_truncate("app.log.1", "10,a\n");
        assert_eq!(log.rows(), ["9,a", "10,a"]);
        assert_eq!(log.gaps(), []);
    }
}

#[test]
fn a_copy_that_is_shorter_than_what_was_read_is_not_read_again() {
    for count in [2, 20_000] {
        let mut log = Harness::new(&format!("t,v\n{}", "1,aaa\n".repeat(count)));
        fs::copy(log.path(LOG), log.path("app.log.1")).unwrap();
        log.append(LOG, "2,a\n");
        assert_eq!(log.rows().len(), count + 1);
        log.truncate("3,a\n");
        assert_eq!(log.rows(), ["3,a"]);
        log.copy_and_truncate("app.log-20250101", "4,a\n");
        assert_eq!(log.rows(), ["4,a"]);
        assert_eq!(log.gaps(), []);
    }
}

#[test]
fn a_truncation_of_unread_rows_is_reported_before_the_reader_gets_there() {
    for has_copy in [false, true] {
        let mut log = Harness::new("t,v\n1,a\n");
        log.rows();
        if has_copy {
            fs::copy(log.path(LOG), log.path("app.log.1")).unwrap();
        }
        log.append(LOG, "2,a\n");
        log.follower.watch();
        log.truncate("3,a\n");
        log.follower.watch();
        assert_eq!(log.gaps(), [Gap::Truncated { line: 3 }]);
        assert_eq!(log.rows(), ["3,a"]);
        log.restart();
        assert_eq!(log.rows(), NO_ROWS);
        assert_eq!(log.gaps(), [Gap::Earlier { count: 1 }]);
    }
}

#[test]
fn neither_half_of_a_truncated_line_is_a_row() {
    for (half, next, rows) in [
        ("t,v\n1,1000", "000\n2,5\n", ["2,5"]),
        ("t,v\n1,1000", "2,5\n", ["2,5"]),
        ("t,v\n1,1000", "t,v\n2,5\n", ["2,5"]),
        ("t,v\n17", "00,1\n2,5\n", ["2,5"]),
        ("{\"t\":0}\n{\"t\":17", "00}\n{\"t\":2}\n", ["{\"t\":2}"]),
    ] {
        for (has_copy, restarts) in [(false, false), (false, true), (true, false), (true, true)] {
            let mut log = Harness::new(half);
            log.rows();
            if has_copy {
                log.copy_and_truncate("app.log.1", "")
            } else {
                log.truncate("")
            }
            assert_eq!(log.rows(), NO_ROWS);
            assert_eq!(log.gaps().len(), 1);
            if restarts {
                log.restart();
            }
            log.append(LOG, next);
            assert_eq!(log.rows(), rows, "{half:?}, {next:?}");
        }
    }
}

#[test]
fn the_hole_that_a_writer_leaves_after_a_truncation_is_passed_over() {
    let mut log = Harness::new("t,v\n1,a\n");
    let mut writer = File::options().write(true).open(log.path(LOG)).unwrap();
    writer.seek(SeekFrom::End(0)).unwrap();
    for (row, copy) in [("2,a", "app.log.2"), ("3,a", "app.log.1")] {
        log.rows();
        log.copy_and_truncate(copy, "");
        writeln!(writer, "{row}").unwrap();
        assert_eq!(log.rows(), [row]);
        log.restart();
    }
    assert_eq!(log.gaps(), []);
}

#[test]
#[cfg(feature = "gzip")]
fn a_restart_finds_its_place_in_an_archive_and_knows_older_ones() {
    for (start, rest) in [("", "t,v\n2,a\n"), ("t,v\n", "2,a\n"), ("t,v\n1,a\n", "2,a\n")] {
        let mut log = Harness::beside(&[("app.log.3", "t,v\n0,a\n")], start);
        log.rows();
        log.append(LOG, rest);
        log.rotate("app.log.2", "t,v\n3,a\n");
        log.rotate("app.log.1", "t,v\n4,a\n");
        log.compress("app.log.2");
        log.compress("app.log.3");
        log.restart();
        assert_eq!(log.rows(), ["2,a", "3,a", "4,a"], "{start:?}");
        log.restart();
        assert_eq!(log.rows(), NO_ROWS);
        assert_eq!(log.gaps(), []);
    }
}

#[test]
#[cfg(feature = "gzip")]
fn an_archive_of_a_file_that_is_still_open_is_not_read_again() {
    let mut log = Harness::new("t,v\n1,a\n");
    let mut writer = File::options().append(true).open(log.path(LOG)).unwrap();
    log.rotate("app.log-20250101", "2,a\n");
    assert_eq!(log.rows(), ["1,a", "2,a"]);
    log.compress("app.log-20250101");
    writer.write_all(b"3,b\n").unwrap();
    assert_eq!(log.rows(), ["3,b"]);
    log.linger();
    log.rows();
    log.rotate("app.log-20250102", "4,a\n");
    log.restart();
    assert_eq!(log.rows(), ["4,a"]);
    assert_eq!(log.gaps(), []);
}

#[test]
fn a_restart_reports_a_deleted_file_unless_it_had_been_read_to_its_end() {
    for (is_read, deleted, rows, gaps) in [
        (false, "app.log.2", vec!["2,a", "3,a"], vec![Gap::Deleted]),
        (false, "app.log.1", vec!["3,a"], vec![Gap::Missing { number: 1 }]),
        (true, "app.log.2", vec![], vec![]),
    ] {
        let mut log = Harness::new("t,v\n1,a\n");
        log.rows();
        log.rotate("app.log.2", "2,a\n");
        log.rotate("app.log.1", "3,a\n");
        if is_read {
            log.rows();
        }
        log.remove(deleted);
        log.restart();
        assert_eq!(log.rows(), rows);
        assert_eq!(log.gaps(), gaps);
    }
}

#[test]
fn a_restart_goes_on_in_a_copy_of_the_folder() {
    let mut log = Harness::beside(&[("app.log.1", "t,v\n0,a\n")], "t,v\n1,a\n");
    log.rows();
    let original = mem::replace(&mut log.folder, TempDir::new().unwrap());
    for name in [LOG, "app.log.1"] {
        fs::copy(original.path().join(name), log.path(name)).unwrap();
    }
    log.append(LOG, "2,a\n");
    log.restart();
    assert_eq!(log.rows(), ["2,a"]);
    assert_eq!(log.gaps(), []);
}
