//! Small files as people have them. Each line of `cases.jsonl` has the files, the command's
//! arguments, and the right output or a part of the right error.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::scratch::Scratch;

#[derive(Deserialize)]
struct Case {
    name: String,
    files: BTreeMap<String, String>,
    args: Vec<String>,
    out: Option<String>,
    error: Option<String>,
}

#[test]
fn each_gives_the_right_result_or_names_the_cause() {
    for line in include_str!("cases.jsonl").lines() {
        let Case { name, files, args, out, error } = serde_json::from_str(line).unwrap();
        let scratch = Scratch::new();
        files.iter().for_each(|(name, text)| scratch.write(name, text));
        let done = scratch.command("").args(args).output().unwrap();
        let [results, message] =
            [done.stdout, done.stderr].map(|it| String::from_utf8(it).unwrap());
        match error {
            Some(cause) => assert!(
                done.status.code() == Some(1) && message.contains(&cause),
                "{name}: {message}"
            ),
            None => {
                assert_eq!((done.status.code(), Some(results)), (Some(0), out), "{name}: {message}")
            }
        }
    }
}
