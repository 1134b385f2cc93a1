//! The runs of one setup.

use super::{Measurement, Setup};

/// The repeats of one setup, slowest first, and the swept flag with its value.
pub struct Repeats {
    pub runs: Vec<Measurement>,
    pub swept: Option<(String, String)>,
}

impl Repeats {
    pub fn median(&self) -> &Measurement {
        &self.runs[(self.runs.len() - 1) / 2]
    }

    pub fn setup(&self) -> Setup {
        self.median().setup
    }

    pub fn sweeps(&self, flag: &str) -> bool {
        self.swept.as_ref().is_some_and(|swept| swept.0 == flag)
    }
}

pub fn title(setup: Setup, swept: &Option<(String, String)>) -> String {
    let name = setup.workload.name;
    swept.as_ref().map_or(name.into(), |(flag, value)| format!("{name}, {flag}={value}"))
}
