//! Numbers, missing values, filters and the aggregates that need more than a sum.

use crate::scratch::{Scratch, texts};

/// A file with one value a row, a second apart.
fn column(values: &[&str]) -> Scratch {
    let rows =
        values.iter().zip(1_700_000_000..).map(|(value, time)| format!("{time},\"{value}\"\n"));
    Scratch::with(format!("t,v\n{}", String::from_iter(rows)))
}

const ALL: &str = "run in --time t --window all";

/// The aggregates of the one result, with `flags` between bars.
#[track_caller]
fn result(scratch: &Scratch, flags: &str) -> String {
    let (out, _) = texts(scratch.command(ALL).args(flags.split('|')).output().unwrap(), 0);
    out.lines().nth(1).map_or("none", |row| &row[2..]).into()
}

#[test]
fn amounts_have_currency_signs_and_minus_signs_of_any_style() {
    assert_eq!(
        result(&column(&["$1,200.50", "-$3", "($0.25)", "2-", "7"]), "--agg|sum:v"),
        "1202.25"
    );
    assert_eq!(result(&column(&["1.200 €", "3,50 €"]), "--agg|sum:v"), "1203.5");
    assert_eq!(result(&column(&["$1,200", "$3"]), "--agg|sum:v"), "1203");
    let mixed = column(&["$1", "€2"]);
    mixed.fails(&format!("{ALL} --agg sum:v"), 1, &["line 3", "another currency"]);
}

#[test]
fn a_decimal_comma_anywhere_in_a_file_tells_how_its_points_are_meant() {
    let mut values = vec!["1.250"; 40_000];
    values.push("3,5");
    for workers in [1, 4] {
        assert_eq!(
            result(&column(&values), &format!("--agg|sum:v|--workers|{workers}")),
            "50000003.5"
        );
    }
    assert_eq!(result(&column(&["1.250", "2.500"]), "--agg|sum:v"), "3.75");
}

#[test]
fn named_texts_and_numbers_are_missing() {
    let scratch = column(&["1", "-999", "-999.0", "off", "NA", "3"]);
    let flags = "--agg|count,mean:v,distinct:v,last:v|--null|-999|--null|off|--null|3";
    assert_eq!(result(&scratch, flags), "6,1,2,1");
}

#[test]
fn na_is_missing_among_numbers_and_a_value_among_texts() {
    let flags = "--agg|distinct:v,first:v,last:v";
    assert_eq!(result(&column(&["NA", "7", "8", "NA"]), flags), "2,7,8");
    assert_eq!(result(&column(&["NA", "ZA", "BW"]), flags), "3,NA,BW");
}

#[test]
fn first_and_last_go_by_time_and_then_by_line() {
    let scratch = Scratch::with("t,v,w\n5,b,1.50\n1,,\n2,z,007\n2,a,\n5,\"a,b\",NA\n");
    let flags = "--time-unit|s|--agg|first:v,last:v,first:w,last:w,first:t|--epoch-ms";
    assert_eq!(result(&scratch, flags), "z,\"a,b\",007,1.5,1000");
    let json =
        scratch.ok(&format!("{ALL} --time-unit s --agg first:w,last:w,max:t --format jsonl"));
    let expected = r#"{"window_start":null,"window_end":null,"first_w":"007","last_w":1.5,"max_t":"1970-01-01T00:00:05Z"}"#;
    assert_eq!(json.trim_end(), expected);
}

#[test]
fn the_standard_deviation_is_that_of_a_sample_on_any_number_of_workers() {
    assert_eq!(result(&column(&["1", "", "3", "5"]), "--agg|stddev:v"), "2");
    assert_eq!(result(&column(&["1"]), "--agg|stddev:v"), "");
    let rows = (0..30_000).map(|row| format!("{},{}.{}\n", row / 9, row * 7919 % 1000, row % 10));
    let scratch = Scratch::with(format!("t,v\n{}", String::from_iter(rows)));
    let query = "run in in --time t --time-unit s --window sliding:10m/1m --max-delay 0 --agg stddev:v,first:v,last:v";
    assert_eq!(
        scratch.ok(&format!("{query} --workers 1")),
        scratch.ok(&format!("{query} --workers 3"))
    );
}

#[test]
fn a_field_may_have_commas_in_its_name() {
    let scratch = Scratch::with("t,\"kWh, net\",\"f (a, max:b)\"\n1700000000,1,2\n");
    assert_eq!(
        result(&scratch, "--agg|sum:kWh, net,count,max:f (a, max:b)|--agg|count"),
        "1,1,2,1"
    );
}

#[test]
fn filters_compare_numbers_times_and_text() {
    let scratch = Scratch::with(
        "t,k,v,id\n24/03/2024 09:00,a,9,1\n25/03/2024 09:00,b,10,2\n01/04/2024 09:00,b,10.0,4\n\
         02/04/2024 09:00,,,8\n",
    );
    for (tests, ids) in [
        ("k=b", "6"),
        ("k != b", "9"),
        ("k=", "8"),
        ("k>a", "6"),
        ("v>9", "6"),
        ("v<=9", "1"),
        ("v=10", "6"),
        ("v='10'", "2"),
        ("v!=10", "9"),
        ("t>=2024-03-25", "14"),
        ("t<2024-04-02|--where|k=b|--where|id>2", "4"),
        ("k=c", "none"),
    ] {
        assert_eq!(result(&scratch, &format!("--agg|sum:id|--where|{tests}")), ids, "{tests}");
    }
    scratch.fails(&format!("{ALL} --where k>1"), 1, &["line 2", r#""a" is not a number"#]);
    scratch.fails(&format!("{ALL} --where kind=a"), 1, &[r#"no field "kind""#]);
    for test in ["k", "=a", "k<>a", "v>1,250", "t>02/03/2024"] {
        scratch.fails(&format!("{ALL} --where {test}"), 2, &["--where"]);
    }
}

#[test]
fn a_row_that_is_filtered_out_is_counted_and_moves_the_watermark_but_is_never_bad() {
    let scratch = Scratch::with(
        r#"{"type":"hello"}
{"type":"trade","t":1,"v":2}
{"type":"quote","t":50,"v":"n/a yet"}
{"type":"trade","t":2,"v":3}
"#,
    );
    let flags = "in --time t --time-unit ms --window 10ms --where type=trade";
    let (out, summary) =
        scratch.both(&format!("run {flags} --agg sum:v --epoch-ms --max-delay 0 --summary counts"));
    assert!(out.ends_with("sum_v\n0,10,2\n"), "{out}");
    assert!(summary.starts_with("4 rows, 1 result, 1 late, 2 filtered out"), "{summary}");
    assert_eq!(scratch.json("counts")[0]["filtered"], 2);
    let profile = scratch.ok(&format!("profile {flags} --json"));
    assert!(
        profile.contains(r#"{"rows":2,"#) && profile.contains(r#"{"max_delay_ms":0,"lost":1}"#),
        "{profile}"
    );
}

#[test]
fn a_test_that_would_compare_numbers_as_text_is_refused() {
    let scratch = column(&["5", "20", "100"]);
    for (test, cause) in [
        ("v>10 and v<50", "several tests"),
        ("v=5,t>3", "several tests"),
        ("v>1k", "neither a number"),
        ("t>=2024-03", "neither a number"),
    ] {
        let output = scratch.command(ALL).args(["--where", test]).output().unwrap();
        assert!(texts(output, 2).1.contains(cause), "{test}");
    }
    assert_eq!(result(&scratch, "--where|v>'1k'"), "2");
}

#[test]
fn na_is_missing_in_a_field_that_is_summed_and_three_decimals_of_money_are_not_assumed() {
    assert_eq!(result(&column(&["NA"]), "--agg|sum:v,distinct:v,first:v"), "0,0,");
    column(&["1.200 €", "3 €"]).fails(&format!("{ALL} --agg sum:v"), 1, &["--decimal"]);
}
