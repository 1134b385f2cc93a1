//! The report: one page that needs no network and runs no script.

use std::fmt::Write;

use anyhow::Result;

use super::{Section, cores, svg::svg};

const HEAD: &str = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
body { font: 16px/1.5 system-ui, sans-serif; color: #1f2328; background: #fff; max-width: 862px; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 3rem; border-bottom: 1px solid #d0d7de }
a { color: #0072b2; margin-right: 1rem }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 0 1.5rem; font-size: 14px }
dt { color: #656d76 }
dd { margin: 0; overflow-wrap: anywhere }
aside { border-left: 4px solid #e69f00; padding: .25rem .75rem; background: #fdf6e3; font-size: 14px }
figure { margin: 1.5rem 0; border: 1px solid #d0d7de; border-radius: 6px; overflow: hidden; break-inside: avoid }
figcaption { padding: .75rem 1rem; background: #f6f8fa }
svg { display: block; width: 100%; height: auto }
</style>
"#;

fn text(raw: &str) -> String {
    raw.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

fn list(entries: &[(&str, String)]) -> String {
    let entry =
        |(name, value): &(&str, String)| format!("<dt>{}</dt><dd>{}</dd>", text(name), text(value));
    format!("<dl>{}</dl>", entries.iter().map(entry).collect::<String>())
}

fn machine() -> String {
    let info = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = info.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let model = model.map_or(String::new(), |(_, model)| format!("{model}, "));
    format!("{model}{} cores, {} on {}", cores(), std::env::consts::OS, std::env::consts::ARCH)
}

pub fn page(title: &str, command: String, sections: &[Section]) -> Result<String> {
    let build =
        if cfg!(debug_assertions) { "debug build: timings mean little" } else { "release build" };
    let facts = list(&[
        ("command", command),
        ("machine", machine()),
        ("version", format!("{}, {build}", env!("CARGO_PKG_VERSION"))),
        ("written", format!("{:.0}", jiff::Timestamp::now())),
        ("answers", "every run's was checked against a single-threaded reference".into()),
    ]);
    let title = text(title);
    let mut page = format!("{HEAD}<title>{title}</title>\n<h1>{title}</h1>\n{facts}\n<nav>");
    for Section { name, .. } in sections.iter().filter(|_| sections.len() > 1) {
        write!(page, r##"<a href="#{name}">{name}</a> "##)?;
    }
    page += "</nav>\n";
    for section @ Section { name, about, settings, .. } in sections {
        writeln!(page, r#"<h2 id="{name}">{name}</h2><p>{}</p>{}"#, text(about), list(settings))?;
        if let Some(caveat) = section.caveat() {
            writeln!(page, "<aside>{caveat}</aside>")?;
        }
        for chart in &section.charts {
            writeln!(
                page,
                "<figure>{}<figcaption>{}</figcaption></figure>",
                svg(chart)?,
                text(&chart.finding)
            )?;
        }
    }
    Ok(page + "</html>\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::{Axis, Bar, Chart, Panel, Plot, Series};

    #[test]
    fn names_stay_text_wherever_they_stand() {
        let name = || String::from("</text><script>alert(1)</script>");
        let (axis, series) = (Axis::names(&name(), &[name()]), Series::new(name(), [(0.0, 1.0)]));
        let bars = vec![Bar { name: name(), colour: 0, point: None }];
        let charts = vec![
            Chart::lines("a", name(), [axis, Axis::log(&name())], vec![series], name()),
            Chart::new(
                "b",
                name(),
                Plot::Bars { panels: vec![Panel { label: name(), bars }], note: name() },
                name(),
            ),
        ];
        let section = Section {
            name: "s",
            about: "",
            settings: vec![("n", name())],
            most_threads: 1,
            charts,
        };
        let page = page(&name(), name(), &[section]).unwrap();
        assert!(!page.contains("<script"));
        assert_eq!(page.matches("&lt;script&gt;").count(), 15);
    }
}
