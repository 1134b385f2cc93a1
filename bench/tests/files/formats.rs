//! Text is split into the rows and fields that were meant, or the message says why it cannot be.

use serde_json::Value;

use crate::scratch::{Scratch, gzip};

const QUERY: &str = "run in --time t --window day --agg count,sum:v --epoch-ms";
const T: &str = "2024-03-25T10:00:00Z";

/// The text with a time for each `@`.
fn file(text: &str) -> Scratch {
    Scratch::with(text.replace('@', T))
}

/// The count and the sum of the one window.
#[track_caller]
fn totals(scratch: &Scratch, flags: &str) -> String {
    let output = scratch.ok(&format!("{QUERY} {flags}"));
    assert_eq!(output.lines().count(), 2, "{output}");
    output.lines().nth(1).unwrap().splitn(3, ',').nth(2).unwrap().into()
}

#[track_caller]
fn stops(scratch: &Scratch, parts: &[&str]) {
    scratch.fails(QUERY, 1, parts);
    scratch.fails(&format!("{QUERY} --rejects bad"), 1, parts);
}

fn rejected(scratch: &Scratch, field: &str) -> Vec<Value> {
    scratch.json("bad").iter().map(|entry| entry[field].clone()).collect()
}

#[test]
fn two_stray_quotes_do_not_make_one_row_of_many() {
    for text in [
        "t,q,v\n@,\"red shoes,1\n@,lamp,2\n@,screen 27\",4\n@,desk,8\n",
        "q,t,v\n\"red shoes,@,1\nlamp,@,2\nscreen 27\",@,4\ndesk,@,8\n",
        "t,v,q\n@,1,\"\n@,2,\"\n@,4,a\n@,8,b\n",
        "t,v,q,r\n@,1,\"a,b\n@,2,c\n@,4,d,e\"\n@,8,f,g\n",
        "t,v,q\n1711375500.5,1,\"a\n1711375501,2,b\n1711375502.25,4,c\"\n1711375503,8,d\n",
    ] {
        for (delimiter, line_end) in [(",", "\n"), ("\t", "\n"), (";", "\r\n")] {
            let scratch = file(&text.replace(',', delimiter).replace('\n', line_end));
            stops(&scratch, &["line 2", "quote", "--quotes text"]);
            assert_eq!(totals(&scratch, "--quotes text"), "4,15");
        }
    }
    stops(&file("t\tq\tv\n@\t\"red\t1\n@\t\"big\" lamp\t2\n"), &["line 2", "--quotes text"]);
}

#[test]
fn a_field_that_is_cut_off_costs_only_its_own_row() {
    let before = "@,1,\"whole\"\n".repeat(30_000);
    let scratch = file(&format!("t,v,ua\n{before}@,2,\"cut\n@,4,bare\r\n\n@,x,\n@,8,\"whole\"\n"));
    scratch.fails(QUERY, 1, &["line 30002", "quote"]);
    for workers in [1, 3] {
        assert_eq!(totals(&scratch, &format!("--rejects bad --workers {workers}")), "30002,30012");
        assert_eq!(rejected(&scratch, "line"), [30_002, 30_005]);
        assert_eq!(rejected(&scratch, "row"), [format!("{T},2,\"cut"), format!("{T},x,")]);
    }
}

#[test]
fn real_line_breaks_in_a_field_are_text() {
    for note in [
        "12 Main St,\nSpringfield, IL",
        "Dear Sir, hello\nThanks, Bob",
        "1,2\n3,4\n5,6,7",
        "failed at\n2024-03-25T09:59:00Z\n\n  in \"\"main\"\", line 7",
        "log:\n@,retry,1\nand so on\nand on",
        "attached:\n@,1,1\n@,2,2\n",
    ] {
        assert_eq!(totals(&file(&format!("t,note,v\n@,\"{note}\",1\n@,,2\n")), ""), "2,3");
        assert_eq!(totals(&file(&format!("t,v,note\n@,1,\"{note}\"\n@,2,\n")), ""), "2,3");
    }
    for text in [
        "t,v,note,host\n@,1,\"failed:\n@,123 boom\",web\n@,2,,web\n",
        "t,v,note\n@,1,\"History:\n2024-03-24, called\"\n@,2,\n",
        "id,note,v,t\n\"4\",\"2024, a good year\nTotal: 1,200.50\",\"1\",\"@\"\n5,,2,@\n",
    ] {
        assert_eq!(totals(&file(text), ""), "2,3", "{text}");
    }
    let rows_inside = file("t,v,note\n@,1,\"was\n@,5,so\"\n");
    rows_inside.fails(QUERY, 1, &["--quotes trusted"]);
    assert_eq!(totals(&rows_inside, "--quotes trusted"), "1,1");
}

#[test]
fn a_row_may_end_before_the_columns_that_are_not_read() {
    assert_eq!(totals(&file("t;v;a;note\n@;1;x;\n@;2;x\n@;4\n"), ""), "3,7");
    file("t,a,v\n@,x,1\n@,2\n").fails(QUERY, 1, &["line 3", "this row has 2"]);
    // The file may have been cut in the middle of the number.
    file("t,v,note\n@,1250,x\n@,12").fails(QUERY, 1, &["line 3", "this row has 2"]);
}

#[test]
fn another_header_stops_the_run_and_the_same_one_does_not() {
    for header in ["t,stock,v", "v,t,stock", "t,stock", "t,v,stock,more", "time,stock,v", "t,a,b"] {
        stops(&file(&format!("t,v,stock\n@,1,100\n{header}\n@,200,2\n")), &["line 3", "header"]);
    }
    for header in
        ["\u{feff}t,v,stock", "\u{feff}\"t\",\"v\",\"stock\"", "T, V, Stock", "t,v,stock,"]
    {
        assert_eq!(totals(&file(&format!("t,v,stock\n@,1,100\n{header}\n@,2,200\n")), ""), "2,3");
    }
    assert_eq!(totals(&file("t,v,a,b\n@,1,t,v\n"), ""), "1,1");
    stops(&file("t,v,w\n@,1,10\nDate,Stock,V\n@,20,2\n"), &["line 3", "header"]);
    stops(&file("t,v,w\n@,1,10t,w,v\n@,20,2\n"), &["line 2", "header"]);
}

#[test]
fn rows_above_the_header_are_not_taken_for_titles() {
    stops(&file("@,1\n@,2\nt,v\n@,4\n"), &["first row is data", "--columns"]);
    assert_eq!(totals(&file("lat,lon\n52.5,13.4\n\nt,v\n@,4\n"), ""), "1,4");
}

#[test]
fn a_repeated_header_that_is_not_utf_8_spoils_no_row() {
    let part = [b"t,v,caf\xe9\n", T.as_bytes(), b",1,x\n"].concat();
    assert_eq!(totals(&Scratch::with(part.repeat(2)), ""), "2,2");
}

#[test]
fn logs_are_called_logs() {
    for (line, words) in [
        (
            r#"::1 - bob [25/Mar/2024:10:00:01 +0000] "GET / HTTP/1.1" 200 5 "-" "A (X; Y)""#,
            "access log",
        ),
        ("Mar 25 10:00:01 host sshd[71]: Accepted key for bob", "text log"),
        ("2024-03-25 10:00:01,123 INFO main: started in 3 s", "text log"),
        ("ts=2024-03-25T10:00:01Z level=info msg=started", "text log"),
    ] {
        stops(&file(&format!("{line}\n{line}\n")), &[words]);
    }
}

#[test]
fn a_json_name_in_another_case_counts_only_where_no_row_has_the_exact_one() {
    let [lower, upper] =
        [r#"{"t":"@","v":2}"#, r#"{"t":"@","V":700}"#].map(|row| format!("{row}\n"));
    let many = upper.repeat(20_000);
    for text in [format!("{lower}{many}"), format!("{many}{}", lower.trim_end())] {
        for flags in ["--workers 1", "--workers 3"] {
            assert_eq!(totals(&file(&text), flags), "20001,2");
        }
        assert_eq!(totals(&Scratch::with(gzip(&text.replace('@', T))), ""), "20001,2");
    }
    assert_eq!(totals(&file(&format!("{upper}{}", lower.replace('v', "\\u0076"))), ""), "2,2");
    assert_eq!(totals(&file(&format!("{{\"t\":\"@\"}}\n{upper}")), ""), "2,700");
}

#[test]
fn a_pipe_that_has_the_exact_name_too_late_says_so() {
    let piped = |flags: &str, [first, second]: [&str; 2], status| {
        let scratch = Scratch::new();
        let mut run = scratch.spawn(&format!("{} {flags}", QUERY.replace(" in ", " - ")));
        run.send(format!("{{\"t\":\"{T}\",{first}}}\n{{\"t\":\"{T}\",{second}}}\n"));
        crate::scratch::texts(run.output(), status)
    };
    let (lower, upper) = ("\"v\":2", "\"V\":700");
    assert!(piped("", [lower, upper], 0).0.ends_with(",2,2\n"));
    assert!(piped("", [upper, upper], 0).0.ends_with(",2,1400\n"));
    let (_, message) = piped("", [upper, lower], 1);
    assert!(message.contains("line 2") && message.contains("--exact-names"), "{message}");
    assert!(piped("--exact-names", [upper, lower], 0).0.ends_with(",2,2\n"));
}

#[test]
fn the_words_that_python_writes_for_floats_are_read() {
    let rows = "{\"t\":\"@\",\"v\":1.5,\"w\":[-Infinity,Infinity]}\n{\"t\":\"@\",\"v\":NaN}\n";
    assert_eq!(totals(&file(rows), ""), "2,1.5");
    file("{\"t\":\"@\",\"v\":-Infinity}\n").fails(QUERY, 1, &["line 1", "-Infinity"]);
}

#[test]
fn rows_inside_a_json_document_are_pointed_out() {
    for (text, filter) in [
        (r#"{"Records":[{"t":"@","v":1},{"t":"@","v":2}]}"#, "jq -c '.Records[]'"),
        (r#"{"v":1,"tags":["t"],"a b":{"hits":[{"x":"\"","T":"@"}]}}"#, r#"jq -c '."a b".hits[]'"#),
        ("{\n  \"data\": [\n    {\n      \"t\": \"@\"\n    }\n  ]\n}\n", "jq -c '.data[]'"),
        ("{\"data\":[\n{\"t\":\"@\",\"v\":1},\n{\"t\":\"@\",\"v\":2}\n]}\n", "jq -c '.data[]'"),
        ("{\n  \"t\": \"@\",\n  \"v\": 1\n}\n", "`jq -c .`"),
    ] {
        stops(&file(text), &[filter]);
    }
}

#[test]
fn a_json_path_may_go_into_an_array() {
    let scratch = file(r#"{"at":["x","@"],"fills":[{"v":1},{"v":2}]}"#);
    assert!(scratch.ok("run in --time at.1 --window day --agg sum:fills.1.v").ends_with("Z,2\n"));
}
