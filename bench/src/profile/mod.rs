//! `weirline profile`: how far out of order files are, and what each delay would lose.

mod disorder;
mod report;

use std::{
    io::{Write, stdout},
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, bail};
use weirline::{
    Job,
    files::{Input, Reader, printable},
    millis,
};

use self::{
    disorder::{DELAYS, Disorder},
    report::{Loss, Profile},
};
use crate::{
    args::{Mode, WindowSpec},
    run::{
        inputs::InputArgs,
        jumps::Jumps,
        messages::{file_error, job_error},
        progress::Progress,
        query::{Query, Windowing},
        schema::{Schema, Wanted},
        totals::Totals,
    },
};

/// Show how far out of order your event files are, and what each --max-delay would lose
#[derive(clap::Args)]
#[command(after_help = "Examples:
  weirline profile orders.csv --time time
  weirline profile logs/*.jsonl.gz --time ts --key user --window session:5m --json")]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
    /// Count the rows that this window would lose, as in `weirline run` [default: any row behind the watermark]
    #[arg(long)]
    window: Option<WindowSpec>,
    /// Count rows that cannot be read, and go on
    #[arg(long)]
    skip_bad_rows: bool,
    /// Print one line of JSON
    #[arg(long)]
    json: bool,
}

pub fn main(args: &Args) -> Result<()> {
    let mut inputs = args.input.inputs()?;
    let wanted = Wanted {
        time: args.input.time.clone(),
        keys: args.input.keys.clone(),
        columns: Vec::new(),
        keeps_text: false,
        keeps_bad_rows: args.skip_bad_rows,
    };
    let schema = Schema::new(wanted, args.input.stated(), &inputs);
    let window = args.window.map(|spec| Windowing { spec, zone: args.input.zone.clone() });
    let mut progress = Progress::attach(&mut inputs, &args.input.files, true);

    let (mut disorder, mut bad_rows) = (Disorder::new(window.clone(), args.input.max_jump), 0);
    for (file, input) in inputs.iter().enumerate() {
        disorder.next_file();
        let mut reader = Reader::new(input.clone(), schema.decoder(file)).peekable();
        while reader.peek().is_some() {
            let rows = reader.by_ref().take(1024).collect::<Result<Vec<_>, _>>();
            let mut rows = rows.map_err(|error| file_error(&error, "--skip-bad-rows"))?;
            bad_rows += rows.extract_if(.., |row| row.is_bad()).count() as u64;
            disorder.add(&rows);
            progress.update(|| disorder.rows);
        }
    }
    if let Some(unseen) = schema.unseen_field() {
        bail!(unseen);
    }

    let mut losses = losses(&disorder);
    let session = window.filter(|window| matches!(window.spec, WindowSpec::Session(_)));
    let can_reread = inputs.iter().all(Input::is_file);
    // A row that is late alone may yet join an open session, which only the job itself can tell.
    if let Some(window) = session.as_ref().filter(|_| can_reread) {
        for loss in losses.iter_mut().filter(|loss| loss.lost > 0) {
            loss.lost = late_rows(args, window, millis(loss.max_delay_ms), &inputs, &schema)?;
        }
        losses.dedup_by_key(|loss| loss.lost);
    }
    drop(progress);

    let profile =
        Profile::new(args, &disorder, &schema, bad_rows, losses, session.is_none() || can_reread);
    let text = if args.json { serde_json::to_string(&profile)? } else { profile.to_string() };
    Ok(writeln!(stdout(), "{}", printable(&text))?)
}

/// Each delay that loses markedly fewer rows than the one before, up to the least that loses none.
fn losses(disorder: &Disorder) -> Vec<Loss> {
    let all = (0..DELAYS.len())
        .map(|step| Loss { max_delay_ms: DELAYS[step], lost: disorder.needed.above(step) });
    let mut losses: Vec<_> = all.take_while(|loss| loss.lost > 0).collect();
    losses.dedup_by(|this, before| this.lost * 10 > before.lost * 9);
    losses.push(Loss { max_delay_ms: disorder.needed.max, lost: 0 });
    losses
}

fn late_rows(
    args: &Args,
    window: &Windowing,
    delay: Duration,
    inputs: &[Input],
    schema: &Arc<Schema>,
) -> Result<u64> {
    let query = Query {
        window: window.clone(),
        totals: Totals::new(&[]),
        max_delay: Some(delay),
        allowed_lateness: Duration::ZERO,
        idle_timeout: None,
        max_jump: args.input.max_jump,
        mode: Mode::Punctuated,
    };
    let job = Job::new();
    let rows = job.read(schema.sources(inputs.to_vec()), query.watermarks(&Jumps::default()));
    drop(query.apply(rows.filter(|row| !row.is_bad())));
    Ok(job.run().map_err(job_error)?.late())
}
