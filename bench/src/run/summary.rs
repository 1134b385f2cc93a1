//! A run's summary in words.

use indicatif::HumanCount;
use weirline::{Outcome, millis};
use weirline_query::{Query, Summary};

use crate::args::show;

/// Such as "1 row" or "1,200 rows".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

/// `exact` rounded up to a duration that is quick to read and type.
pub fn round_up(exact: u64) -> String {
    let steps = [86_400_000, 3_600_000, 60_000, 1000, 100];
    let step = steps.into_iter().find(|step| exact >= 10 * step).unwrap_or(1);
    show(millis(exact.next_multiple_of(step)))
}

/// One matter a line.
pub fn lines(summary: &Summary, query: &Query) -> Vec<String> {
    let mut first = format!(
        "{}, {}, {} late",
        counted(summary.rows, "row"),
        counted(summary.results, "result"),
        HumanCount(summary.late)
    );
    for (count, what) in [
        (summary.filtered, "filtered out"),
        (summary.rejected, "rejected"),
        (summary.in_no_window, "between windows"),
    ] {
        first.extend((count > 0).then(|| format!(", {} {what}", HumanCount(count))));
    }
    let mut lines = vec![first];
    let at = |millis| query.reading.zone.format(millis);
    if let Some(needed) = summary.needed_delay_ms {
        lines.push(format!("--max-delay {} would have kept every late row", round_up(needed)));
    }
    if let Some(jump) = &summary.jump {
        let (late, row, to) = (HumanCount(jump.late), &jump.row, at(jump.watermark));
        lines.push(format!("{late} of them came after {row} made the watermark jump to {to}"));
    }
    if let Some(time) = summary.suspect_time.filter(|_| query.max_delay.is_some()) {
        lines.push(format!(
            "{} too far ahead to move the watermark (see --max-jump), such as one at {}",
            counted(summary.suspects, "row"),
            at(time),
        ));
    }
    if summary.updates > 0 {
        lines.push(format!(
            "{} fired again within --allowed-lateness; a window's last counts",
            counted(summary.updates, "result")
        ));
    }
    if summary.ambiguous_times > 0 {
        let times = counted(summary.ambiguous_times, "time");
        lines.push(format!(
            "{times} ambiguous at a clock change, and placed by the order of the rows"
        ));
    }
    lines.extend(match summary.outcome {
        Outcome::Drained => {
            Some(format!("interrupted: {} cut short", counted(summary.partial, "window")))
        }
        Outcome::Stopped => Some(format!(
            "stopped: {} left open in the checkpoint; the same command goes on from here",
            counted(summary.left_open as u64, "window"),
        )),
        _ => None,
    });
    lines
}
