//! Bad input gets a clear error, and nothing is lost.

use serde_json::json;

use crate::scratch::{Scratch, gzip};

const QUERY: &str = "run in --time t --time-unit s --key k --window tumbling:10s --agg sum:v";

#[test]
fn a_missing_field_lists_those_there_are() {
    Scratch::with("t,key,v\n1,a,1\n").fails(QUERY, 1, &[r#"no field "k""#, r#"["t", "key", "v"]"#]);
    let json = Scratch::with(r#"{"t":1,"a":{"k":2},"v":1}"#);
    json.fails(QUERY, 1, &[r#"no field "k""#, r#"["a.k", "t", "v"]"#]);
    Scratch::with("t,k,v,v\n1,a,1,2\n").fails(QUERY, 1, &[r#"more than one field is named "v""#]);
}

#[test]
fn a_bad_row_names_file_line_field_and_cause() {
    let before = format!("t,k,v\n{}", "1,\"two\nlines\",1\n".repeat(30_000));
    for (row, cause) in [
        ("1,a,lots\n", r#"field "v": "lots" is not a number"#),
        ("noon,a,1\n", r#"field "t": "noon" is not a time"#),
        ("1,a\n", "the header has 3 fields and this row has 2"),
        ("1,a,1,2\n", "this row has 4"),
        ("1,\"a,1\n2,b,1\n", "a quote is never closed"),
        ("1,\"a,1\n2,\"b\",1\n", "a quote is not closed"),
    ] {
        Scratch::with(format!("{before}{row}")).fails(QUERY, 1, &["in, line 60002: ", cause]);
    }
    let good = r#"{"t":1,"k":"a","v":1}"#;
    for (row, cause) in
        [(r#"{"t":1,"#, "cut short"), (r#"{"t":1,}"#, "column 8"), ("7", "not a JSON object")]
    {
        Scratch::with(format!("{good}\n\n{row}\n{good}\n")).fails(
            QUERY,
            1,
            &["in, line 3: ", cause],
        );
    }
}

#[test]
fn other_kinds_of_file_are_named() {
    Scratch::with("[\n {\"t\":1}\n]\n").fails(QUERY, 1, &["one JSON array"]);
    Scratch::with(b"PK\x03\x04....").fails(QUERY, 1, &["workbook"]);
    Scratch::new().fails(QUERY, 1, &["in: "]);
}

#[test]
fn a_truncated_archive_fails_even_with_rejects() {
    let text =
        format!("t,k,v\n{}", String::from_iter((0..50_000).map(|row| format!("{row},a,1\n"))));
    for (kind, archive) in
        [("gzip", gzip(&text)), ("zstd", zstd::encode_all(text.as_bytes(), 1).unwrap())]
    {
        let scratch = Scratch::with(&archive[..archive.len() - 3]);
        scratch.fails(&format!("{QUERY} --rejects bad"), 1, &["in, line ", kind, "truncated"]);
    }
}

#[test]
fn a_row_may_have_16_mib_and_no_more() {
    let row = |length: usize| format!("t,k,v,note\n1,a,1,{}\n", "x".repeat(length - 6));
    assert!(Scratch::with(row(16 << 20)).ok(QUERY).ends_with(",1\n"));
    Scratch::with(row((16 << 20) + 1)).fails(QUERY, 1, &["line 2", "16 MiB"]);
}

#[test]
fn rejected_rows_are_kept_whole_and_do_not_sway_the_watermark() {
    let scratch = Scratch::with(b"t,k,v\n1,a,?\n1,\xe9,1\n25,a,1\n3,a,1\n");
    scratch.ok(&format!("{QUERY} --max-delay 0s --rejects bad --late late --summary counts"));
    let entry =
        |line, reason, row| json!({"file": "in", "line": line, "reason": reason, "row": row});
    let bad = [
        entry(2, r#"field "v": "?" is not a number"#, "1,a,?"),
        entry(3, "the text is not UTF-8", "1,\u{fffd},1"),
    ];
    assert_eq!(scratch.json("bad"), bad);
    let reason =
        "late: its time is 1970-01-01T00:00:03Z and the watermark was 1970-01-01T00:00:25Z";
    assert_eq!(scratch.json("late"), [entry(5, reason, "3,a,1")]);
    let counts = &scratch.json("counts")[0];
    assert_eq!(
        ["rows", "accepted", "late", "rejected", "results"].map(|name| &counts[name]),
        [4, 1, 1, 2, 1]
    );
}

#[test]
fn a_sum_or_mean_beyond_any_double_is_an_error() {
    let scratch = Scratch::with("t,k,v\n1,a,9e308\n2,a,9e308\n");
    for what in ["sum", "mean"] {
        scratch.fails(&QUERY.replace("sum", what), 1, &[&format!("the {what} of \"v\" overflows")]);
    }
}

#[cfg(unix)]
#[test]
fn a_file_behind_dev_stdout_is_not_replaced() {
    let scratch = Scratch::with("t,k,v\n1,a,1\n");
    let log = std::fs::File::create(scratch.path("log")).unwrap();
    let mut run = scratch.command(&format!("{QUERY} --summary /dev/stdout"));
    assert!(run.stdout(log).output().unwrap().status.success());
    assert!(scratch.read("log").contains(",1\n{\"rows\":1,"));
}

#[test]
fn a_failed_run_leaves_earlier_output_whole() {
    let rows = String::from_iter((0..50_000).map(|row| format!("{row},a,1\n")));
    let scratch = Scratch::with(format!("t,k,v\n{rows}bad\n"));
    scratch.write("out", "earlier");
    scratch.fails(&format!("{QUERY} --max-delay 0s --output out --late late"), 1, &["line 50002"]);
    assert_eq!(scratch.read("out"), "earlier");
    assert_eq!(scratch.path("").read_dir().unwrap().count(), 2);
}

#[test]
fn no_output_overwrites_an_input_or_another_output() {
    let scratch = Scratch::with("t,k,v\n1,a,1\n");
    std::fs::hard_link(scratch.path("in"), scratch.path("link")).unwrap();
    for flag in ["--output in", "--late ./in", "--rejects link", "--summary in"] {
        scratch.fails(&format!("{QUERY} {flag}"), 1, &["would overwrite the input in"]);
    }
    assert_eq!(scratch.read("in"), "t,k,v\n1,a,1\n");
    scratch.fails(&format!("{QUERY} --output out --late ./out"), 2, &["same file"]);
}

#[test]
fn formulas_are_neutralised_in_csv_alone() {
    let scratch = Scratch::with("t,k,v\n1,=1+1,-1\n1,-5,1\n1,@a;b,1\n");
    let keys = |flags| {
        let output = scratch.ok(&format!("{QUERY} {flags}"));
        Vec::from_iter(output.lines().map(|row| row.split(',').next().unwrap().to_owned()))
    };
    assert_eq!(keys(""), ["k", "-5", "'=1+1", "\"'@a;b\""]);
    assert_eq!(keys("--verbatim"), ["k", "-5", "=1+1", "\"@a;b\""]);
    assert_eq!(keys("--format jsonl")[1], r#"{"k":"=1+1""#);
}

#[test]
fn control_characters_are_escaped_in_messages() {
    let scratch = Scratch::with("t,k,v\n1,a,\x1b[2J\n");
    scratch.fails(QUERY, 1, &[r"\u{1b}[2J"]);
    scratch.fails(&QUERY.replace(" in ", " \x1b[2J "), 1, &[r"\u001b[2J"]);
}

#[test]
fn bad_usage_ends_with_status_2() {
    let scratch = Scratch::with("t,k,v\n");
    for flags in [
        "--agg total:v",
        "--agg p101:v",
        "--zone Mars/Olympus",
        "--partitions 2",
        "--encoding klingon",
        "- -",
    ] {
        scratch.fails(&format!("{QUERY} {flags}"), 2, &["error"]);
    }
}
