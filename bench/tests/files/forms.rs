//! Files as people save and type them give the clean file's result, or a message that names why not.

use crate::scratch::{Scratch, gzip};

const QUERY: &str = "run in --time time --key shop --window day --agg count,sum:amount";
const CLEAN: &str = "time,shop,amount
2024-03-02T10:00:00Z,Zoë,1250.5
2024-03-02T11:00:00Z,北,3
2024-03-25T12:00:00Z,Zoë,-7.25
";
const JSON: &str = r#"{"time":"2024-03-02T10:00:00Z","shop":"Zoë","amount":1250.5}
{"time":"2024-03-02T11:00:00Z","shop":"北","amount":3}
{"time":"2024-03-25T12:00:00Z","shop":"Zoë","amount":-7.25}
"#;
const RESULT: &str = "shop,window_start,window_end,count,sum_amount
Zoë,2024-03-02T00:00:00Z,2024-03-03T00:00:00Z,1,1250.5
北,2024-03-02T00:00:00Z,2024-03-03T00:00:00Z,1,3
Zoë,2024-03-25T00:00:00Z,2024-03-26T00:00:00Z,1,-7.25
";

#[track_caller]
fn same(content: impl AsRef<[u8]>) {
    assert_eq!(Scratch::with(content).ok(QUERY), RESULT);
}

/// The file is refused with a message that names `flag`, and read rightly with it.
#[track_caller]
fn same_only_with(flag: &str, content: impl AsRef<[u8]>, expected: &str) {
    let scratch = Scratch::with(content);
    scratch.fails(QUERY, 1, &[flag.split(' ').next().unwrap()]);
    assert_eq!(scratch.ok(&format!("{QUERY} {flag}")), expected);
}

fn with_times(times: [&str; 3]) -> String {
    let rows =
        CLEAN.lines().skip(1).zip(times).map(|(row, time)| format!("{time}{}\n", &row[20..]));
    format!("time,shop,amount\n{}", String::from_iter(rows))
}

#[test]
fn delimiters_quotes_and_spaces() {
    same(CLEAN);
    for delimiter in [";", "\t", "|", ", ", " ; "] {
        same(CLEAN.replace(',', delimiter));
    }
    same(String::from_iter(
        CLEAN.lines().map(|row| format!("\"{}\"\n", row.replace(',', "\", \""))),
    ));
    same(CLEAN.replace('\n', ",\n"));
}

#[test]
fn line_ends_and_blank_rows() {
    for text in [CLEAN, JSON] {
        for end in ["\r\n", "\r", "\n\n", "\n  \n"] {
            same(text.replace('\n', end));
        }
        same(text.trim_end());
    }
    same(format!("{CLEAN},,\n,,\n"));
}

#[test]
fn titles_above_the_header_and_headers_of_joined_files() {
    for title in
        ["Orders, by shop, with time\n\n", "sep=,\n", "Exported,today,\nshop,all,\n,,\n", "time\n"]
    {
        same(format!("{title}{CLEAN}"));
    }
    same(CLEAN.replace("3\n", "3\ntime,shop,amount\n"));
}

#[test]
fn names_in_another_case_or_with_spaces() {
    for text in [CLEAN, JSON] {
        same(text.replace("time", "Time ").replace("amount", " AMOUNT"));
    }
    let scratch = Scratch::with("ВРЕМЯ\n2024-03-02\n");
    assert!(scratch.ok("run in --time время --window day").ends_with("2024-03-03T00:00:00Z,1\n"));
}

#[test]
fn accents_stored_either_way_are_one_key() {
    same(CLEAN.replacen('ë', "e\u{308}", 1));
    same(JSON.replacen('ë', "\\u00eb", 1));
}

#[test]
fn byte_order_marks_and_other_encodings() {
    for text in [CLEAN, JSON] {
        let marked = format!("\u{feff}{text}");
        same(&marked);
        same(Vec::from_iter(marked.encode_utf16().flat_map(u16::to_le_bytes)));
    }
    let unmarked = Vec::from_iter(CLEAN.encode_utf16().flat_map(u16::to_le_bytes));
    same_only_with("--encoding utf-16le", unmarked, RESULT);
    let latin = Vec::from_iter(CLEAN.replace('北', "é").chars().map(|letter| letter as u8));
    same_only_with("--encoding windows-1252", latin, &RESULT.replace('北', "é"));
}

#[test]
fn archives_of_one_part_or_several() {
    for text in [CLEAN, JSON] {
        let parts = [&text[..20], &text[20..]];
        same(parts.map(gzip).concat());
        same(parts.map(|part| zstd::encode_all(part.as_bytes(), 1).unwrap()).concat());
    }
}

#[test]
fn a_file_without_a_header() {
    same_only_with("--columns time,shop,amount", CLEAN.split_once('\n').unwrap().1, RESULT);
}

#[test]
fn decimal_marks_and_thousands() {
    let commas = CLEAN.replace(',', ";").replace('.', ",");
    same(&commas);
    same(commas.replace("1250", "1.250"));
    same(commas.replace("1250", "1\u{a0}250"));
    same(CLEAN.replace("1250.5", "\"1,250.50\""));
    same(CLEAN.replace("1250.5", "1.2505E+3").replace(",3", ",3.0").replace("-7", "\u{2212}7"));
    same(JSON.replace("1250.5", "\"1250.5\""));
}

#[test]
fn a_number_that_may_have_thousands_is_settled_by_a_later_one_or_by_a_flag() {
    let thousands = CLEAN.replace(',', ";").replace("1250.5", "1.250");
    let result = RESULT.replace("1250.5", "1250");
    assert_eq!(Scratch::with(thousands.replace("7.25", "7,25")).ok(QUERY), result);
    same_only_with("--decimal comma", thousands.replace("7.25", "7"), &result.replace("7.25", "7"));
    let mixed = CLEAN.replace(',', ";").replace("7.25", "7,25");
    Scratch::with(mixed).fails(QUERY, 1, &["line 4", "--decimal"]);
}

#[test]
fn epoch_times_of_any_unit() {
    for zeros in ["", ".25", "000", "000000", "000000000"] {
        let times = ["1709373600", "1709377200", "1711368000"].map(|time| format!("{time}{zeros}"));
        same(with_times(times.each_ref().map(String::as_str)));
    }
    let small = "shop,window_start,window_end,count,sum_amount\na,1970-01-02T00:00:00Z,1970-01-03T00:00:00Z,1,1\n";
    same_only_with("--time-unit s", "time,shop,amount\n86400,a,1\n", small);
    same(with_times(["1709373600", "1709377200000", "1711368000000000"]));
}

#[test]
fn day_and_month_are_told_by_any_row_of_any_file() {
    same(with_times(["02/03/2024 10:00", "2/3/2024 11:00", "25/03/2024 12:00"]));
    same(with_times(["03/02/2024 10:00", "3/2/2024 11:00 AM", "03/25/2024 12:00 PM"]));
    same(with_times(["02.03.2024", "02.03.2024", "25.03.2024"]));

    let scratch = Scratch::with(format!("t\n{}", "02/03/2024\n".repeat(20_000)));
    let query = "--time t --window day";
    scratch.fails(&format!("run in {query}"), 1, &["line 2", "02/03/2024", "--time-format"]);
    assert!(scratch.ok(&format!("run in {query} --time-format mdy")).contains("\n2024-02-03T"));
    scratch.write("later", "t\n13/03/2024\n");
    assert!(scratch.ok(&format!("run in later {query}")).contains("\n2024-03-02T"));
    scratch.append("in", "03/13/2024\n");
    assert!(scratch.ok(&format!("run in {query}")).contains("\n2024-02-03T"));
    scratch.append("in", "13/03/2024\n");
    scratch.fails(&format!("run in {query}"), 1, &["line 20003", "other way round"]);
}

#[test]
fn a_year_of_two_digits_needs_a_format() {
    same_only_with(
        "--time-format %d/%m/%y",
        with_times(["02/03/24", "02/03/24", "25/03/24"]),
        RESULT,
    );
}

#[test]
fn json_paths_go_into_objects_and_match_dotted_names() {
    let scratch = Scratch::with(
        r#"{"at":{"utc":"2024-03-02"},"list":[{"k":"decoy"}],"k":"a","v.w":1}
{"v":{"w":2},"k":"a","at.utc":"2024-03-02"}
{"at":{"utc":"2024-03-02"},"k":null}"#,
    );
    let result = scratch.ok("run in --time at.utc --key k --window day --agg sum:v.w --epoch-ms");
    let window = "1709337600000,1709424000000";
    assert_eq!(result, format!("k,window_start,window_end,sum_v.w\n,{window},0\na,{window},3\n"));
}
