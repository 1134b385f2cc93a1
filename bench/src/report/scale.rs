//! An axis's extent and ticks.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};

use super::{Axis, number};

#[derive(Clone)]
pub struct Scale {
    axis: Axis,
    range: Range<f64>,
    ticks: Vec<f64>,
}

impl Scale {
    /// A scale that shows all of `figures`, with round ticks.
    pub fn new(axis: &Axis, figures: impl Iterator<Item = f64>) -> Self {
        let mut figures: Vec<_> = figures.filter(|&figure| !axis.log || figure > 0.0).collect();
        figures.sort_by(f64::total_cmp);
        let [least, most] =
            [figures.first(), figures.last()].map(|end| end.copied().unwrap_or(1.0));
        let (range, ticks) = if !axis.names.is_empty() {
            (
                -0.4..axis.names.len() as f64 - 0.6,
                (0..axis.names.len()).map(|at| at as f64).collect(),
            )
        } else if axis.log {
            let range = least / 1.5..most * 1.5;
            let steps: &[f64] = if most / least > 300.0 { &[1.0] } else { &[1.0, 2.0, 5.0] };
            let decades = range.start.log10().floor() as i32..=range.end.log10().floor() as i32;
            let ticks =
                decades.flat_map(|decade| steps.iter().map(move |s| s * 10_f64.powi(decade)));
            (range.clone(), ticks.filter(|tick| range.contains(tick)).collect())
        } else {
            let most = if most > 0.0 { most } else { 1.0 };
            let unit = 10_f64.powf((most / 7.0).log10().floor());
            let step = [1.0, 2.0, 5.0].into_iter().find(|step| most <= 7.0 * step * unit);
            let step = step.unwrap_or(10.0) * unit;
            let ticks = (0..=(most * 1.04 / step) as u32).map(|tick| f64::from(tick) * step);
            (0.0..most * 1.04, ticks.collect())
        };
        Self { axis: axis.clone(), range, ticks }
    }

    /// On a logarithmic scale, puts the ticks at `settings` if those are few and well apart.
    pub fn marking(self, settings: impl Iterator<Item = f64>) -> Self {
        let mut ticks: Vec<_> = settings.collect();
        ticks.sort_by(f64::total_cmp);
        ticks.dedup();
        let apart = ticks.len() <= 9 && ticks.windows(2).all(|pair| pair[1] >= 2.0 * pair[0]);
        if self.axis.log && apart { Self { ticks, ..self } } else { self }
    }
}

impl Ranged for Scale {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (from, to): (i32, i32)) -> i32 {
        let Range { start, end } = self.range;
        let [value, start, end] = [value.clamp(start, end), start, end]
            .map(|figure| if self.axis.log { figure.ln() } else { figure });
        from + (f64::from(to - from) * (value - start) / (end - start)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        if hint.weight().allow_light_points() { Vec::new() } else { self.ticks.clone() }
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}

impl ValueFormatter<f64> for Scale {
    fn format_ext(&self, tick: &f64) -> String {
        self.axis.names.get(*tick as usize).cloned().unwrap_or_else(|| number(*tick))
    }
}
