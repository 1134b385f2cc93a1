//! A run that release 0.1.0 began finishes with the bytes that 0.1.0 would have written.
//!
//! Each folder of `first_release/` has the arguments of a run, a checkpoint that 0.1.0 took in the
//! middle of it, and the files that 0.1.0 wrote when it was not disturbed. A large input is
//! given as the `sample` command that makes it.

use std::{fs, path::Path};

use crate::scratch::Scratch;

const OUTPUTS: [&str; 4] = ["out", "out.tsv", "late", "rejects"];

/// The run of `name` at its checkpoint, its command, and the files that it has to end with.
fn begun(name: &str) -> (Scratch, String, Vec<(&'static str, String)>) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files/first_release").join(name);
    let read = |name| fs::read_to_string(folder.join(name)).ok();
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("state")).unwrap();
    for entry in fs::read_dir(&folder).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        let place =
            if name.ends_with(".checkpoint") { format!("state/{name}") } else { name.clone() };
        fs::copy(folder.join(name), scratch.path(&place)).unwrap();
    }
    if let Some(sample) = read("sample") {
        scratch.write("in", scratch.ok(&sample));
    }
    let expected = Vec::from_iter(OUTPUTS.into_iter().filter_map(|name| Some((name, read(name)?))));
    // A restart cuts each file back to the checkpoint, and has to write the rest again.
    expected.iter().for_each(|(name, _)| scratch.append(name, "not yet cut back\n"));
    (scratch, format!("{} --checkpoint state", read("args").unwrap()), expected)
}

#[track_caller]
fn finishes(name: &str) {
    let (scratch, command, expected) = begun(name);
    // The second run goes on from a checkpoint of the first.
    for workers in [3, 1] {
        let (_, summary) = scratch.spawn(&format!("{command} --workers {workers}")).ends(0);
        assert!(summary.contains("going on from checkpoint"), "{summary}");
        for (file, text) in &expected {
            assert_eq!(scratch.read(file), *text, "{file}");
        }
    }
}

#[test]
fn hours_that_ignore_the_zone_with_every_aggregate_and_late_and_rejected_rows() {
    finishes("hours");
}

#[test]
fn days_in_a_zone_whose_sign_was_read_the_other_way() {
    finishes("zone-sign");
}

#[test]
fn sliding_windows_through_a_repeated_hour() {
    finishes("repeated-hour");
}

#[test]
fn sessions_of_interleaved_partitions() {
    finishes("sessions");
}

#[test]
fn times_that_were_misread_and_the_largest_time_as_a_number() {
    finishes("misread-count");
    finishes("misread-text");
}

#[test]
fn late_updates_that_were_held_for_a_slower_file() {
    finishes("late-updates");
}

#[test]
fn the_middle_of_a_file_that_is_not_followed() {
    finishes("mid-file");
}

#[test]
fn a_file_some_of_whose_partitions_had_ended() {
    finishes("partly-ended");
}

#[test]
fn stray_quotes_that_made_one_row_of_several() {
    finishes("quotes");
}

#[test]
fn a_flag_that_is_newer_than_the_checkpoint_is_refused() {
    let (scratch, command, _) = begun("hours");
    scratch.fails(&format!("{command} --null x"), 1, &["--null was off"]);
}
