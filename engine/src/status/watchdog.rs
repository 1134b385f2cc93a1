//! Warns, through `tracing`, of late records and of results that are stuck.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use super::{Cause, Diagnosis, Status};

const ROUND: Duration = Duration::from_secs(1);
/// How long a watermark may stand still before that is worth a warning, in milliseconds. Each
/// repeat then waits twice as long.
const PATIENCE: i64 = 10_000;
/// The least time between warnings of late records, in milliseconds.
const LATE_EVERY: i64 = 60_000;

/// But for `due`, its times are those of the job's clock.
pub(super) struct Watchdog {
    due: Instant,
    cause: Cause,
    /// Each operator's late records that need no further warning.
    late: BTreeMap<usize, u64>,
    late_warned_at: Option<i64>,
    standstill: Option<Standstill>,
}

struct Standstill {
    watermark: Option<i64>,
    since: i64,
    warn_after: i64,
}

impl Default for Watchdog {
    fn default() -> Self {
        let (late, late_warned_at, standstill) = Default::default();
        Self {
            due: Instant::now() + ROUND,
            cause: Cause::Healthy,
            late,
            late_warned_at,
            standstill,
        }
    }
}

impl Watchdog {
    /// When to [`inspect`](Self::inspect) next.
    pub fn due(&self) -> Instant {
        self.due
    }

    pub fn inspect(&mut self, status: &Status, earlier: &Status, now: i64) {
        if self.late_warned_at.is_none_or(|at| now - at >= LATE_EVERY) && self.warn_of_late(status)
        {
            self.late_warned_at = Some(now);
        }
        let diagnosis = status.diagnose(earlier);
        if std::mem::replace(&mut self.cause, diagnosis.cause) != diagnosis.cause {
            tracing::debug!(cause = diagnosis.cause.name(), "{diagnosis}");
        }
        self.warn_if_stuck(&diagnosis, now);
        self.due = Instant::now() + ROUND;
    }

    /// Takes it that an earlier run of the job has warned of these.
    pub fn overlook_late(&mut self, operator: usize, late: u64) {
        self.late.insert(operator, late);
    }

    /// Warns of the late records since the last warning. Returns whether there were any.
    pub fn warn_of_late(&mut self, status: &Status) -> bool {
        let mut any = false;
        for (position, operator) in status.operators.iter().enumerate() {
            let total = operator.counts.late;
            let late = total - self.late.insert(position, total).unwrap_or(0);
            if late > 0 {
                any = true;
                let advice = match operator.kind.allows_lateness {
                    true => {
                        "Records came after their windows had closed, and are in no result. To keep \
                             them, raise the watermark's bound, set allowed_lateness, or read late()."
                    }
                    false => {
                        "Records came behind the watermark, and are in no result. To keep them, \
                              raise the watermark's bound, or read late()."
                    }
                };
                tracing::warn!(operator = operator.name, late, total, "{advice}");
            }
        }
        any
    }

    fn warn_if_stuck(&mut self, diagnosis: &Diagnosis, now: i64) {
        let Diagnosis { cause, firing_at, watermark, .. } = *diagnosis;
        if cause == Cause::Healthy || (cause == Cause::AllQuiet && firing_at.is_none()) {
            self.standstill = None;
            return;
        }
        self.standstill.take_if(|standstill| standstill.watermark != watermark);
        let Standstill { since, warn_after, .. } = self.standstill.get_or_insert(Standstill {
            watermark,
            since: now,
            warn_after: PATIENCE,
        });
        let stood = now - *since;
        if stood >= *warn_after {
            *warn_after = stood.saturating_mul(2);
            let (seconds, remedy) = (stood / 1000, &diagnosis.remedy);
            tracing::warn!(
                cause = cause.name(),
                seconds,
                "Results are stuck. {diagnosis} {remedy}"
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::status::{Counts, OperatorCounts};

    #[test]
    fn late_records_are_warned_of_at_once_and_then_once_a_minute() {
        let mut watchdog = Watchdog::default();
        let mut warned_at = Vec::new();
        for second in 0..200 {
            let counts = Counts { late: (second as u64).saturating_sub(4), ..Counts::default() };
            let operators =
                vec![OperatorCounts { name: "window-0".into(), counts, kind: Default::default() }];
            let status = Status { operators, ..Status::default() };
            watchdog.inspect(&status, &status, second * 1000);
            warned_at.extend(watchdog.late_warned_at.filter(|&at| at == second * 1000));
        }
        assert_eq!(warned_at, [5000, 65_000, 125_000, 185_000]);
    }

    #[test]
    fn a_standstill_is_warned_of_ever_more_rarely_and_afresh_once_the_watermark_has_moved() {
        let mut watchdog = Watchdog::default();
        let mut waits = Vec::new();
        for second in 0..100 {
            let diagnosis = Diagnosis {
                cause: Cause::AllQuiet,
                firing_at: Some(10),
                watermark: Some(second / 85),
                explanation: String::new(),
                remedy: String::new(),
            };
            watchdog.warn_if_stuck(&diagnosis, second * 1000);
            waits.extend(watchdog.standstill.as_ref().map(|s| s.warn_after / 1000));
        }
        waits.dedup();
        assert_eq!(waits, [10, 20, 40, 80, 160, 10, 20]);
    }
}
