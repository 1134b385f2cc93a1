//! `weirline trace`: what one worker does at each step of a script.

mod table;

use std::{
    fs::File,
    io::{self, BufReader, BufWriter, Read, Write},
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use weirline_script::{Case, Outcome};

/// Steps scripts of records and watermarks through one worker, and shows what fires.
///
/// A script is a line of JSON, such as
///
/// {"name":"demo","inputs":1,"window":{"kind":"tumbling","size":10},"steps":[{"input":0,"record":["a",1,5]},{"input":0,"watermark":10},{"input":0,"end":true}]}
#[derive(clap::Args)]
pub struct TraceArgs {
    /// Scripts, one a line; - for standard input
    file: PathBuf,
    /// Only the script of this name
    #[arg(long, value_name = "NAME")]
    case: Option<String>,
    /// Print a line of JSON for each script
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Trace<'a> {
    name: &'a str,
    steps: &'a [Outcome],
}

pub fn main(args: &TraceArgs) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    let traced = match args.file.to_str() {
        Some("-") => trace(args, io::stdin().lock(), &mut out),
        _ => {
            File::open(&args.file).map_err(Into::into).and_then(|file| trace(args, file, &mut out))
        }
    };
    out.flush()?;
    traced.with_context(|| args.file.display().to_string())
}

fn trace(args: &TraceArgs, scripts: impl Read, out: &mut impl Write) -> Result<()> {
    let mut found = false;
    for case in serde_json::Deserializer::from_reader(BufReader::new(scripts)).into_iter() {
        let case: Case = case?;
        if args.case.as_ref().is_some_and(|name| *name != case.name) {
            continue;
        }
        let steps = case.play().with_context(|| format!("case {:?}", case.name))?;
        if args.json {
            writeln!(
                out,
                "{}",
                serde_json::to_string(&Trace { name: &case.name, steps: &steps })?
            )?;
        } else {
            writeln!(out, "{}{}", if found { "\n" } else { "" }, table::show(&case, &steps))?;
        }
        found = true;
    }
    if let Some(name) = &args.case {
        ensure!(found, "no case is named {name:?}");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn traced(scripts: &str, json: bool) -> Result<String> {
        let (args, mut out) = (TraceArgs { file: PathBuf::new(), case: None, json }, Vec::new());
        trace(&args, scripts.as_bytes(), &mut out)?;
        Ok(String::from_utf8(out)?)
    }

    fn script(steps: &str) -> String {
        let window = r#"{"kind":"tumbling","size":10,"offset":-3}"#;
        format!(r#"{{"name":"demo","inputs":1,"window":{window},"steps":[{steps}]}}"#)
    }

    #[test]
    fn json_has_an_outcome_for_each_step_whatever_it_expects() {
        let steps =
            r#"{"input":0,"record":["a",1,5],"expect":{"idle":true}},{"input":0,"end":true}"#;
        assert_eq!(
            traced(&script(steps), true).unwrap().trim_end(),
            r#"{"name":"demo","steps":[{},{"watermark":"end","fired":[["a",-3,7,1,5]]}]}"#
        );
    }

    #[test]
    fn a_bad_script_is_refused_with_its_place() {
        let error = |scripts: &str| format!("{:#}", traced(scripts, true).unwrap_err());
        let stray = script(r#"{"input":1,"watermark":3}"#);
        assert_eq!(error(&stray), r#"case "demo": step 1: there is no input 1"#);
        let twice = script(r#"{"input":0,"end":true},{"input":0,"end":true}"#);
        assert_eq!(error(&twice), r#"case "demo": step 2: input 0 has ended"#);
        assert!(error(&script("").replace("10", "0")).contains("size must be greater than zero"));
        assert!(error(&format!("{}\n{{\"name\":7}}", script(""))).contains("line 2"));
    }

    #[test]
    fn a_key_cannot_steer_the_terminal() {
        let steps = r#"{"input":0,"record":["\u001b[2J",1,5]},{"input":0,"end":true}"#;
        assert!(!traced(&script(steps), false).unwrap().contains('\u{1b}'));
    }

    #[test]
    fn the_course_shows_the_tables_of_its_scripts() {
        let course = include_str!("../../../docs/time.md");
        for script in include_str!("../../../docs/time.jsonl").lines() {
            let table = traced(script, false).unwrap();
            assert!(course.contains(&table), "docs/time.md lacks\n{table}");
        }
    }
}
