//! The manual shows what the command prints.

use crate::scratch::Scratch;

#[test]
fn the_examples_of_the_manual_are_true() {
    let manual = include_str!("../../../docs/files.md").replace("\\\n", " ");
    let sessions =
        manual.split("```console\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let examples =
        Vec::from_iter(sessions.flat_map(|session| session.split("$ weirline ").skip(1)));
    assert!(examples.len() >= 3);
    let scratch = Scratch::new();
    for example in examples {
        let (line, shown) = example.split_once('\n').unwrap();
        if let Some((line, file)) = line.split_once(" > ") {
            scratch.write(file, scratch.ok(line));
        } else {
            let (results, summary) = scratch.both(line);
            assert_eq!(results + &summary, shown);
        }
    }
}
