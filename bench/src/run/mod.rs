//! `weirline run`: the flags and the display of a query over event files.

mod execute;
mod follow;
pub mod inputs;
#[cfg(feature = "kafka")]
mod kafka;
pub mod messages;
mod options;
pub mod progress;
pub mod summary;
mod watch;

use anyhow::Result;
use weirline::files::Input;

pub use self::options::RunArgs;
use self::{
    execute::{execute, progress},
    follow::follow,
    messages::bad_usage,
};

pub fn main(args: &RunArgs) -> Result<()> {
    match args.input.files.iter().find_map(|path| path.to_str()?.strip_prefix("kafka://")) {
        #[cfg(feature = "kafka")]
        Some(address) => return kafka::main(args, address),
        #[cfg(not(feature = "kafka"))]
        Some(_) => bad_usage("this build cannot read Kafka; build it with --features kafka"),
        None if args.kafka_config.is_some() => bad_usage("--kafka-config needs a kafka:// input"),
        None => {}
    }
    let mut inputs = args.input.inputs()?;
    args.check_outputs()?;
    let gaps = follow(args, &mut inputs);
    let (progress, is_live) = (progress(args, &mut inputs), inputs.iter().any(Input::is_live));
    execute(args, is_live, progress, gaps, |query, outputs| query.spawn(inputs, outputs))
}
