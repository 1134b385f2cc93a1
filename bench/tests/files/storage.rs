//! Archives and output files as other programs leave them.

use std::io::Write;

use crate::scratch::{Scratch, gzip};

const QUERY: &str = "run in --time t --time-unit ms --epoch-ms --window tumbling:10ms";
const RESULT: &str = "window_start,window_end,count\n0,10,2\n";

#[test]
fn zstd_may_have_the_largest_window() {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.window_log(31).unwrap();
    encoder.write_all(b"t\n1\n2\n").unwrap();
    assert_eq!(Scratch::with(encoder.finish().unwrap()).ok(QUERY), RESULT);
}

#[test]
fn gzip_may_be_padded_with_zeros_and_with_nothing_else() {
    for length in [1, 512, 100_000] {
        let zeros = vec![0; length];
        let archive = [gzip("t\n1\n"), zeros.clone(), gzip("2\n"), zeros].concat();
        assert_eq!(Scratch::with(&archive).ok(QUERY), RESULT);
        Scratch::with([archive, b"3\n".into()].concat()).fails(QUERY, 1, &["gzip", "damaged"]);
    }
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs `unshare` and user namespaces, which many containers forbid"]
fn an_output_may_be_a_mount_point() {
    const BIND: &str = "mount --bind host box/out";
    const CLOSED_FOLDER: &str = "mount --bind -o ro box box && mount --bind host box/out";
    const READ_ONLY: &str = "mount --bind -o ro host box/out";
    let live = QUERY.replace(" in ", " - ");
    for (mounts, query, rows, status, expected) in [
        (BIND, QUERY, "t\n1\n2\n", 0, RESULT),
        (BIND, &format!("{QUERY} --checkpoint state"), "t\n1\n2\n", 0, RESULT),
        (BIND, QUERY, "t\n1\nbad\n", 1, "earlier"),
        (BIND, &live, "t\n1\n2\n", 0, RESULT),
        (BIND, &live, "t\n1\nbad\n", 1, "earlier"),
        (CLOSED_FOLDER, QUERY, "t\n1\n2\n", 0, RESULT),
        (CLOSED_FOLDER, &live, "t\n1\n2\n", 0, RESULT),
        (CLOSED_FOLDER, &live, "t\n1\nbad\n", 1, "earlier"),
        (READ_ONLY, QUERY, "t\n1\n2\n", 1, "earlier"),
    ] {
        let scratch = Scratch::with(rows);
        std::fs::create_dir(scratch.path("box")).unwrap();
        scratch.write("host", "earlier");
        scratch.write("box/out", "");
        let script = format!("{mounts} || exit 9; \"$0\" {query} --output box/out <in");
        let output = std::process::Command::new("unshare")
            .args(["--map-root-user", "--mount", "sh", "-c", &script])
            .arg(env!("CARGO_BIN_EXE_weirline"))
            .current_dir(scratch.path(""))
            .output();
        crate::scratch::texts(output.unwrap(), status);
        assert_eq!(scratch.read("host"), expected, "{script}");
        assert_eq!(scratch.path("box").read_dir().unwrap().count(), 1, "{script}");
    }
}
