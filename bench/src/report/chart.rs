//! A chart's figures, and what they show.

use serde::Serialize;

#[derive(Serialize)]
pub struct Chart {
    /// Its name in JSON and among exported files.
    #[serde(rename = "chart")]
    pub name: String,
    pub title: String,
    /// Computed from the figures.
    pub finding: String,
    #[serde(flatten)]
    pub plot: Plot,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Plot {
    Lines {
        x: Axis,
        y: Axis,
        series: Vec<Series>,
        /// A stretch of x to shade, and its name.
        #[serde(skip)]
        band: Option<([f64; 2], String)>,
    },
    /// Panels side by side, which have the same rows.
    Bars {
        panels: Vec<Panel>,
        /// How they were measured.
        note: String,
    },
}

#[derive(Clone, Serialize)]
pub struct Axis {
    /// With the unit.
    pub label: String,
    pub log: bool,
    /// If there are any, a coordinate is a position among them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<String>,
}

#[derive(Clone, Serialize)]
pub struct Series {
    pub name: String,
    /// True for what a model says, and false for what was measured.
    pub model: bool,
    pub points: Vec<Point>,
    /// By default, the series' position.
    #[serde(skip)]
    pub colour: Option<usize>,
}

#[derive(Clone, Copy, Serialize)]
pub struct Point {
    pub x: f64,
    pub y: f64,
    /// The least and the most of several repeats.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spread: Option<[f64; 2]>,
}

#[derive(Serialize)]
pub struct Panel {
    pub label: String,
    pub bars: Vec<Bar>,
}

#[derive(Serialize)]
pub struct Bar {
    pub name: String,
    #[serde(skip)]
    pub colour: usize,
    #[serde(flatten)]
    pub point: Option<Point>,
}

impl Chart {
    pub fn new(
        name: impl Into<String>,
        title: impl Into<String>,
        plot: Plot,
        finding: String,
    ) -> Self {
        Self { name: name.into(), title: title.into(), finding, plot }
    }

    pub fn lines(
        name: impl Into<String>,
        title: impl Into<String>,
        [x, y]: [Axis; 2],
        series: Vec<Series>,
        finding: String,
    ) -> Self {
        Self::new(name, title, Plot::Lines { x, y, series, band: None }, finding)
    }

    pub fn shaded(mut self, stretch: std::ops::Range<f64>, name: &str) -> Self {
        if let Plot::Lines { band, .. } = &mut self.plot {
            *band = Some(([stretch.start, stretch.end], name.into()));
        }
        self
    }

    /// Every figure, one to a row, under a header.
    pub fn rows(&self) -> Vec<[String; 5]> {
        let row = |name: &str, x: String, Point { y, spread, .. }: Point| {
            let [least, most] =
                spread.map_or_else(Default::default, |ends| ends.map(|end| end.to_string()));
            [name.into(), x, y.to_string(), least, most]
        };
        let (header, rows): (_, Vec<_>) = match &self.plot {
            Plot::Lines { x, y, series, .. } => {
                let points =
                    series.iter().flat_map(|line| line.points.iter().map(move |&p| (line, p)));
                let name = |at: f64| x.names.get(at as usize).cloned().unwrap_or(at.to_string());
                (
                    ["series", &x.label, &y.label],
                    points.map(|(line, p)| row(&line.name, name(p.x), p)).collect(),
                )
            }
            Plot::Bars { panels, .. } => {
                let bars =
                    panels.iter().flat_map(|panel| panel.bars.iter().map(move |bar| (panel, bar)));
                let rows = bars.filter_map(|(panel, bar)| {
                    Some(row(&bar.name, panel.label.clone(), bar.point?))
                });
                (["series", "quantity", "value"], rows.collect())
            }
        };
        let header = [header[0], header[1], header[2], "least", "most"].map(String::from);
        [header].into_iter().chain(rows).collect()
    }
}

impl Axis {
    pub fn linear(label: &str) -> Self {
        Self { label: label.into(), log: false, names: Vec::new() }
    }

    pub fn log(label: &str) -> Self {
        Self { log: true, ..Self::linear(label) }
    }

    pub fn names(label: &str, names: &[String]) -> Self {
        Self { names: names.into(), ..Self::linear(label) }
    }

    /// Logarithmic if the figures are all positive and some are far larger than others.
    pub fn fitting(label: &str, series: &[Series]) -> Self {
        let figures = series.iter().flat_map(|line| &line.points).map(|point| point.y);
        let (least, most) = (figures.clone().fold(f64::MAX, f64::min), figures.fold(0.0, f64::max));
        Self { log: least > 0.0 && most > 20.0 * least, ..Self::linear(label) }
    }
}

impl Series {
    pub fn new(name: impl Into<String>, points: impl IntoIterator<Item: Into<Point>>) -> Self {
        let points = points.into_iter().map(Into::into);
        let points = points.filter(|point: &Point| point.x.is_finite() && point.y.is_finite());
        Self { name: name.into(), model: false, points: points.collect(), colour: None }
    }

    /// The last point's y.
    pub fn last(&self) -> f64 {
        self.points.last().map_or(f64::NAN, |point| point.y)
    }

    /// The first point's y.
    pub fn first(&self) -> f64 {
        self.points.first().map_or(f64::NAN, |point| point.y)
    }

    /// The y at `x`.
    pub fn at(&self, x: f64) -> f64 {
        self.points.iter().find(|point| point.x == x).map_or(f64::NAN, |point| point.y)
    }

    pub fn coloured(self, colour: usize) -> Self {
        Self { colour: Some(colour), ..self }
    }

    /// The largest y.
    pub fn peak(&self) -> f64 {
        self.points.iter().map(|point| point.y).fold(f64::NAN, f64::max)
    }
}

impl Point {
    /// The lower median of some repeats, with their spread.
    pub fn median(x: f64, repeats: impl Iterator<Item = f64>) -> Option<Self> {
        let mut repeats: Vec<_> = repeats.collect();
        repeats.sort_by(f64::total_cmp);
        let last = repeats.len().checked_sub(1)?;
        Some(Self {
            x,
            y: repeats[last / 2],
            spread: (last > 0).then(|| [repeats[0], repeats[last]]),
        })
    }
}

impl From<(f64, f64)> for Point {
    fn from((x, y): (f64, f64)) -> Self {
        Self { x, y, spread: None }
    }
}

/// A figure to three digits, such as `0.25`, `1,230` or `45.6 M`. One that is missing is a dash.
pub fn number(figure: f64) -> String {
    if !figure.is_finite() {
        return "–".into();
    }
    let rounded: f64 = format!("{figure:.2e}").parse().expect("a number reads back");
    match rounded.abs() {
        1e9.. => format!("{} G", rounded / 1e9),
        1e6.. => format!("{} M", rounded / 1e6),
        1e3.. => indicatif::HumanFloatCount(rounded).to_string(),
        _ => (rounded + 0.0).to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_are_written_to_three_digits() {
        let figures = [0.0, 0.012_345, 12.0, 999.9, 123_456.0, 999_999.0, 45.64e6, 2e9, f64::NAN];
        let texts = ["0", "0.0123", "12", "1,000", "123,000", "1 M", "45.6 M", "2 G", "–"];
        assert_eq!(figures.map(number), texts);
    }
}
