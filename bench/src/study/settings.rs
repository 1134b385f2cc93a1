//! A scenario's settings, which `--set` changes.

use std::time::Duration;

use weirline::{limits::MAX_PARALLELISM, millis};

use crate::args::{duration, show};

pub struct Setting {
    pub name: &'static str,
    /// A setting takes a list if its default is one.
    pub default: &'static str,
    pub kind: Kind,
    pub about: &'static str,
}

#[derive(Clone, Copy)]
pub enum Kind {
    /// From 1 to this.
    Count(u64),
    /// From so many milliseconds to an hour.
    Duration(u64),
    /// Above 0 and below 1.
    Share,
}

impl Setting {
    pub const SOURCES: Self =
        Self::new("sources", "2", Kind::Count(MAX_PARALLELISM), "source threads");
    pub const WORKERS: Self =
        Self::new("workers", "2", Kind::Count(MAX_PARALLELISM), "worker threads");

    pub const fn new(
        name: &'static str,
        default: &'static str,
        kind: Kind,
        about: &'static str,
    ) -> Self {
        Self { name, default, kind, about }
    }

    pub const fn duration(default: &'static str) -> Self {
        Self::new("duration", default, Kind::Duration(100), "how long each run at a set rate lasts")
    }

    pub const fn rate(default: &'static str) -> Self {
        Self::new("rate", default, Kind::Count(1_000_000_000), "events a second offered in all")
    }

    /// Its values in rising order. Durations are in milliseconds.
    fn read(&self, text: &str) -> Result<Vec<f64>, String> {
        let value = |text: &str| match self.kind {
            Kind::Count(most) => {
                let count = text.parse().ok().filter(|count| (1..=most).contains(count));
                count
                    .map(|count| count as f64)
                    .ok_or(format!("expected a whole number from 1 to {most}"))
            }
            Kind::Duration(least) => {
                Some(duration(text).map_err(|error| error.to_string())?.as_millis() as f64)
                    .filter(|length| (least as f64..=3.6e6).contains(length))
                    .ok_or(format!("expected {} to 1h", show(millis(least))))
            }
            Kind::Share => {
                let share = text.parse().ok().filter(|&share| share > 0.0 && share < 1.0);
                share.ok_or("expected a number between 0 and 1".into())
            }
        };
        let mut values = text.split(',').map(value).collect::<Result<Vec<_>, _>>()?;
        values.sort_by(f64::total_cmp);
        values.dedup();
        match values.len() == 1 || self.default.contains(',') {
            true => Ok(values),
            false => Err("expected one value".into()),
        }
    }
}

/// Each setting's name, text and values. Asking for another name is a bug.
pub struct Settings(Vec<(&'static str, String, Vec<f64>)>);

impl Settings {
    /// The defaults, but for what `given` names. Of two with one name, the later holds.
    pub fn new(settings: &[Setting], given: &[(String, String)]) -> Result<Self, String> {
        let read = |setting: &Setting| {
            let given = given.iter().rfind(|(name, _)| name == setting.name);
            let text = given.map_or(setting.default, |(_, text)| text);
            let values = setting
                .read(text)
                .map_err(|problem| format!("--set {}: {problem}", setting.name))?;
            Ok((setting.name, text.into(), values))
        };
        settings.iter().map(read).collect::<Result<_, _>>().map(Self)
    }

    pub fn all(&self, name: &str) -> &[f64] {
        &self.0.iter().find(|setting| setting.0 == name).expect("the scenario declares it").2
    }

    pub fn one(&self, name: &str) -> f64 {
        self.all(name)[0]
    }

    pub fn duration(&self, name: &str) -> Duration {
        millis(self.one(name) as u64)
    }

    pub fn texts(&self) -> Vec<(&'static str, String)> {
        self.0.iter().map(|(name, text, _)| (*name, text.replace(',', ", "))).collect()
    }
}
