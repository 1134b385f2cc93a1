//! `weirline sample`: made-up orders to try `run` and `profile` on.

use std::io::{BufWriter, Write, stdout};

use anyhow::Result;
use weirline_query::Zone;

use crate::bench::workload::mix;

const SHOPS: [&str; 3] = ["north", "south", "harbour"];
/// Nine in the morning of 3 March 2025, UTC.
const START: i64 = 1_740_992_400_000;

/// Print made-up orders, a little out of order, to try `run` and `profile` on
#[derive(clap::Args)]
#[command(after_help = "Example:\n  weirline sample > orders.csv")]
pub struct SampleArgs {
    /// How many; there are about five a second
    #[arg(long, value_name = "N", default_value_t = 600)]
    rows: u32,
    /// Chooses the orders
    #[arg(long, value_name = "X", default_value_t = 1)]
    seed: u64,
    /// The format
    #[arg(long, value_name = "F", default_value = "csv")]
    format: SampleFormat,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum SampleFormat {
    Csv,
    #[value(alias = "ndjson", alias = "json")]
    Jsonl,
}

pub fn main(args: &SampleArgs) -> Result<()> {
    let zone = Zone::default();
    let mut out = BufWriter::new(stdout().lock());
    if args.format == SampleFormat::Csv {
        writeln!(out, "time,shop,customer,amount")?;
    }
    for row in 0..args.rows {
        let mut state = mix(args.seed) ^ u64::from(row);
        let mut below = |limit: u64| {
            state = mix(state);
            state % limit
        };
        // Most orders arrive within a second, and one in twenty after a retry.
        let longest = if below(20) == 0 { 20_000 } else { 1000 };
        let arrival = START + 1000 + 195 * i64::from(row);
        let time = zone.format((arrival - below(longest) as i64).max(START));
        let (shop, customer) = (SHOPS[below(3) as usize], below(500));
        let amount = format!("{}.{:02}", 1 + below(80), below(100));
        match args.format {
            SampleFormat::Csv => writeln!(out, "{time},{shop},c{customer},{amount}"),
            SampleFormat::Jsonl => writeln!(
                out,
                r#"{{"time":"{time}","shop":"{shop}","customer":"c{customer}","amount":{amount}}}"#
            ),
        }?;
    }
    Ok(out.flush()?)
}
