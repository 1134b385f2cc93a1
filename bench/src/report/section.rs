//! One experiment's part of a report.

use super::Chart;

/// The charts of one experiment.
pub struct Section {
    pub name: &'static str,
    pub about: &'static str,
    pub settings: Vec<(&'static str, String)>,
    /// Of any one run.
    pub most_threads: usize,
    pub charts: Vec<Chart>,
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

impl Section {
    pub(super) fn caveat(&self) -> Option<String> {
        let (threads, cores) = (self.most_threads, cores());
        (threads > cores).then(|| {
            format!(
                "Up to {threads} threads shared {cores} cores: message counts carry over to a larger \
                 machine, and timings do not."
            )
        })
    }

    /// Its settings and its caveat, as plain text.
    pub fn preamble(&self) -> String {
        let settings: Vec<_> =
            self.settings.iter().map(|(name, value)| format!("{name} {value}")).collect();
        [settings.join("; ")].into_iter().chain(self.caveat()).collect::<Vec<_>>().join("\n")
    }
}
