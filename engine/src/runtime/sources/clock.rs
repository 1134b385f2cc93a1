//! Decides when a source thread moves its watermarks by the clock, and how far.

use super::{pacer::Silence, strategy::Timing};

/// How often a quiet thread whose watermarks follow the clock reads it, in milliseconds.
pub(super) const CLOCK_STEP: i64 = 10;

pub(super) struct ClockFollower {
    /// Whether the generators have to be told what the clock reads.
    pub ticks_generators: bool,
    /// How long all input has to be quiet before watermarks move on with the clock.
    pub after_silence: Option<i64>,
    /// Milliseconds between looks at the clock. Each visits every partition, so with more of those
    /// the period is longer.
    period: i64,
    /// The number of the period of the last look, and whether the thread had run out of work then.
    last_look: Option<(i64, bool)>,
}

impl ClockFollower {
    /// `None` if nothing goes by the clock.
    pub fn new(timing: &Timing, partitions: usize) -> Option<Self> {
        (timing.reads_clock || timing.follow_clock_after.is_some()).then_some(Self {
            ticks_generators: timing.reads_clock,
            after_silence: timing.follow_clock_after,
            period: 1 + partitions as i64 / 1000,
            last_look: None,
        })
    }

    /// Whether to look at the clock now. That is once in each period, and once more on running out
    /// of work, since work hides a silence and a manual clock may not move again.
    pub fn is_due(&mut self, elapsed: i64, has_work: bool) -> bool {
        let look = Some((elapsed / self.period, !has_work));
        let is_due = look > self.last_look;
        if is_due {
            self.last_look = look;
        }
        is_due
    }

    /// Where the clock has taken the watermark, if `silence` has lasted long enough.
    pub fn watermark_after(&self, silence: Silence, elapsed: i64) -> Option<i64> {
        let length = elapsed - silence.since;
        (length >= self.after_silence?).then_some(silence.watermark?.saturating_add(length))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn follower() -> ClockFollower {
        ClockFollower {
            ticks_generators: false,
            after_silence: Some(100),
            period: 2,
            last_look: None,
        }
    }

    #[test]
    fn it_looks_once_a_period_and_again_when_work_runs_out() {
        let mut follower = follower();
        let steps = [(0, true), (1, true), (1, false), (1, false), (1, true), (2, true)];
        let looks = steps.map(|(elapsed, has_work)| follower.is_due(elapsed, has_work));
        assert_eq!(looks, [true, false, true, false, false, true]);
    }

    #[test]
    fn a_long_silence_moves_a_watermark_by_its_whole_length() {
        let silence = Silence { since: 50, watermark: Some(7000) };
        assert_eq!(follower().watermark_after(silence, 149), None);
        assert_eq!(follower().watermark_after(silence, 150), Some(7100));
        assert_eq!(follower().watermark_after(Silence { watermark: None, ..silence }, 150), None);
    }
}
