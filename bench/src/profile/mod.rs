//! `weirline profile`: how far out of order files are, and what each delay would lose.

mod report;

use std::io::{Write, stdout};

use anyhow::Result;
use weirline::internal::printable;
use weirline_query::profile::Profiler;

use self::report::Report;
use crate::{
    args::{WindowSpec, signed_millis},
    run::{inputs::InputArgs, messages::query_error, progress::Progress},
};

/// Show how far out of order your event files are, and what each --max-delay would lose
#[derive(clap::Args)]
#[command(after_help = "Examples:
  weirline profile orders.csv --time time
  weirline profile logs/*.jsonl.gz --time ts --key user --window session:5m --json")]
pub struct ProfileArgs {
    #[command(flatten)]
    input: InputArgs,
    /// Count the rows that this window would lose, as in `weirline run` [default: any row behind the watermark]
    #[arg(long)]
    window: Option<WindowSpec>,
    /// Start those windows this much later, or earlier if negative
    #[arg(long, value_name = "D", value_parser = signed_millis, default_value = "0", allow_hyphen_values = true, requires = "window")]
    offset: i64,
    /// Count rows that cannot be read, and go on
    #[arg(long)]
    skip_bad_rows: bool,
    /// Print one line of JSON
    #[arg(long)]
    json: bool,
}

pub fn main(args: &ProfileArgs) -> Result<()> {
    let mut inputs = args.input.inputs()?;
    let mut profiler = Profiler::new(args.input.reading());
    (profiler.window, profiler.skips_bad_rows) = (args.window, args.skip_bad_rows);
    profiler.offset_ms = args.offset;
    let mut progress = Progress::attach(&mut inputs, &args.input.files, true);
    let profile = profiler.run(&inputs, |rows| progress.update(|| rows));
    drop(progress);

    let profile = profile.map_err(|error| query_error(error, "--skip-bad-rows"))?;
    let report = Report::new(profile, args.window, &args.input.zone);
    let text = if args.json { serde_json::to_string(&report)? } else { report.to_string() };
    Ok(writeln!(stdout(), "{}", printable(&text))?)
}
