//! The flags of `run`.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, bail};
use clap::ValueHint::{DirPath, FilePath};
use same_file::Handle;
use weirline::limits::{MAX_PARALLELISM, MAX_PARTITIONS};
use weirline_query::{Format, Measure, PartitionBy, Query, Style};

use super::{
    inputs::{FileFormat, InputArgs, is_stdin},
    messages::bad_usage,
};
use crate::args::{Mode, WindowSpec, count_up_to, duration, positive_duration, signed_millis};

const TIME: &str = "Lateness";
const OUTPUT: &str = "Output";
const LIVE: &str = "Live input and restarts";

/// Aggregate your own event files over windows of event time
#[derive(clap::Args)]
#[command(after_help = "Results go to standard output, and a summary to standard error.
Without --max-delay nothing is ever late, and every window fires at the end of input.

Examples:
  weirline run orders.csv --time time --key shop --window tumbling:1m --agg count,sum:amount
  weirline run logs/*.gz --time ts --key req.path --window sliding:5m/1m --agg p99:ms
  weirline run app.log --follow --time ts --key user --window session:5m --max-delay 3s \\
      --output sessions.csv --checkpoint state/")]
pub struct RunArgs {
    #[command(flatten)]
    pub input: InputArgs,
    /// 10s, sliding:60s/10s, session:5m, day, week, month, year or all, by the clock of --zone
    #[arg(long)]
    pub window: WindowSpec,
    /// Start the windows this much later, or earlier if negative
    #[arg(long, value_name = "D", value_parser = signed_millis, default_value = "0", allow_hyphen_values = true)]
    offset: i64,
    /// Also give a key's empty windows between its first and its last
    #[arg(long)]
    fill: bool,
    /// count, and sum, min, max, mean, median, p99 (any percentile), stddev, first, last or distinct of a field: sum:cents
    #[arg(long, value_name = "LIST", value_parser = Measure::parse_list, default_value = "count")]
    agg: Vec<std::vec::Vec<Measure>>,
    /// Worker threads [default: one for each core]
    #[arg(long, value_name = "N", value_parser = count_up_to(MAX_PARALLELISM))]
    pub workers: Option<usize>,

    /// How far the watermark trails the largest time; `weirline profile` helps to choose it
    #[arg(long, value_name = "D", value_parser = duration, help_heading = TIME)]
    pub max_delay: Option<Duration>,
    /// How long after its end a window takes rows, and fires again for each
    #[arg(long, value_name = "D", value_parser = duration, default_value = "0", help_heading = TIME)]
    pub allowed_lateness: Duration,
    /// When watermarks are sent: punctuated, periodic, periodic:50ms/1000 or immediate
    #[arg(long, value_name = "MODE", default_value = "punctuated", help_heading = TIME)]
    pub watermarks: Mode,
    /// Give each value of this field its own watermark, for devices that share a file
    #[arg(long, value_name = "FIELD", requires = "partitions", help_heading = TIME)]
    pub partition_by: Option<String>,
    /// How many values that field has
    #[arg(long, value_name = "N", requires = "partition_by", value_parser = count_up_to(MAX_PARTITIONS), help_heading = TIME)]
    pub partitions: Option<usize>,

    /// Write results to this file, which is replaced only by a run that succeeds
    #[arg(long, short, value_name = "FILE", value_hint = FilePath, help_heading = OUTPUT)]
    pub output: Option<PathBuf>,
    /// The format of results [default: csv, or tsv or jsonl for an --output so named]
    #[arg(long, value_name = "F", help_heading = OUTPUT)]
    format: Option<FileFormat>,
    /// Write window bounds as milliseconds since 1970
    #[arg(long, help_heading = OUTPUT)]
    epoch_ms: bool,
    /// In CSV, put no apostrophe before text that a spreadsheet would run as a formula
    #[arg(long, help_heading = OUTPUT)]
    verbatim: bool,
    /// Write late rows to this file, as JSON Lines
    #[arg(long, value_name = "FILE", value_hint = FilePath, help_heading = OUTPUT)]
    pub late: Option<PathBuf>,
    /// Write rows that cannot be read to this file, as JSON Lines, and go on
    #[arg(long, value_name = "FILE", value_hint = FilePath, help_heading = OUTPUT)]
    pub rejects: Option<PathBuf>,
    /// Write the counts of rows and results to this file, as JSON
    #[arg(long, value_name = "FILE", value_hint = FilePath, help_heading = OUTPUT)]
    pub summary: Option<PathBuf>,

    /// Show watermarks, threads, channels and a diagnosis on standard error, live
    #[arg(long, help_heading = LIVE)]
    pub watch: bool,
    /// Wait for more at the end of the newest file, or of all, through rotation and truncation
    #[arg(long, value_name = "WHICH", num_args = 0..=1, require_equals = true, default_missing_value = "newest", help_heading = LIVE)]
    pub follow: Option<Follow>,
    /// Let the watermark go on without a partition that has been quiet for this long
    #[arg(long, value_name = "D", value_parser = positive_duration, help_heading = LIVE)]
    pub idle_timeout: Option<Duration>,
    /// Keep checkpoints in this folder and go on from the latest; output files are then exactly-once
    #[arg(long, value_name = "DIR", value_hint = DirPath, help_heading = LIVE)]
    pub checkpoint: Option<PathBuf>,
    /// The time between checkpoints
    #[arg(long, value_name = "D", value_parser = positive_duration, default_value = "10s", requires = "checkpoint", help_heading = LIVE)]
    pub checkpoint_every: Duration,
    /// For kafka://HOST:PORT/TOPIC in place of FILE: client properties, one NAME=VALUE a line
    #[arg(long, value_name = "FILE", value_hint = FilePath, help_heading = LIVE, hide = cfg!(not(feature = "kafka")))]
    pub kafka_config: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Follow {
    Newest,
    All,
}

pub fn has_extension(path: &Path, any_of: &[&str]) -> bool {
    path.extension().is_some_and(|found| any_of.iter().any(|each| found.eq_ignore_ascii_case(each)))
}

impl RunArgs {
    pub fn query(&self) -> Query {
        let mut query = Query::new(self.input.reading(), self.window);
        (query.offset_ms, query.fill) = (self.offset, self.fill);
        query.measures = self.agg.concat();
        query.max_delay = self.max_delay;
        query.allowed_lateness = self.allowed_lateness;
        query.idle_timeout = self.idle_timeout;
        query.mode = self.watermarks;
        let split = self.partition_by.clone().zip(self.partitions);
        query.partition_by = split.map(|(field, count)| PartitionBy { field, count });
        query.workers = self.workers;
        query
    }

    pub fn style(&self) -> Style {
        let is_named = |any_of| self.output.as_deref().is_some_and(|it| has_extension(it, any_of));
        let format = match self.format {
            Some(FileFormat::Tsv) => Format::Tsv,
            Some(FileFormat::Jsonl) => Format::Jsonl,
            None if is_named(&["jsonl", "ndjson"]) => Format::Jsonl,
            None if is_named(&["tsv"]) => Format::Tsv,
            Some(FileFormat::Csv) | None => Format::Csv,
        };
        let mut style = Style::default();
        style.format = format;
        style.epoch_ms = self.epoch_ms;
        style.verbatim = self.verbatim;
        style
    }

    /// Refuses outputs that would overwrite an input or each other, under whatever name.
    pub fn check_outputs(&self) -> Result<()> {
        // Only files on disk are opened: opening a named pipe would wait for its other end.
        let on_disk = |handle: Option<Handle>| {
            handle.filter(|it| it.as_file().metadata().is_ok_and(|it| it.is_file()))
        };
        let open = |path: &Path| path.is_file().then(|| Handle::from_path(path).ok()).flatten();
        let flags = [
            ("--output", &self.output),
            ("--late", &self.late),
            ("--rejects", &self.rejects),
            ("--summary", &self.summary),
        ];
        let (mut existing, mut places) = (Vec::new(), HashSet::new());
        for (flag, path) in
            flags.into_iter().filter_map(|(flag, path)| Some((flag, path.as_deref()?)))
        {
            if has_extension(path, &["gz", "zst"]) {
                bad_usage(format!(
                    "{flag} is not written compressed; pipe standard output to a compressor"
                ));
            }
            let folder =
                path.parent().filter(|_| path.components().count() > 1).unwrap_or(".".as_ref());
            let place = path.canonicalize().or_else(|_| {
                folder.canonicalize().map(|it| it.join(path.file_name().unwrap_or_default()))
            });
            if (path.is_file() || !path.exists()) && place.is_ok_and(|place| !places.insert(place))
            {
                bad_usage(format!("{flag} names the same file as another output"));
            }
            existing.extend(open(path).map(|file| (flag, file)));
        }
        if self.output.is_none() {
            existing.extend(on_disk(Handle::stdout().ok()).map(|file| ("standard output", file)));
        }
        for path in self.input.files.iter().filter(|_| !existing.is_empty()) {
            let input = if is_stdin(path) { on_disk(Handle::stdin().ok()) } else { open(path) };
            if let Some((flag, _)) =
                existing.iter().find(|(_, output)| Some(output) == input.as_ref())
            {
                bail!("{flag} would overwrite the input {}", path.display());
            }
        }
        Ok(())
    }
}
