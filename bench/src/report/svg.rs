//! Draws a chart. It carries its own title, legend and background, so that it can stand alone.

use anyhow::Result;
use plotters::{
    coord::Shift,
    prelude::*,
    style::text_anchor::{HPos, Pos, VPos},
};

use super::{Axis, Chart, Panel, Plot, Series, number, scale::Scale};

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

/// Most of Okabe and Ito's palette, which holds up under colour blindness.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(0, 158, 115),
    RGBColor(213, 94, 0),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(90, 90, 90),
];
const INK: RGBColor = RGBColor(31, 35, 40);
const FAINT: RGBColor = RGBColor(101, 109, 118);
const GRID: RGBColor = RGBColor(228, 231, 235);
const WIDTH: i32 = 860;
const MARGIN: i32 = 16;
/// Below the title.
const TOP: i32 = 52;
const LEGEND_ROW: i32 = 20;
const BAR_ROW: i32 = 34;
/// A generous guess at the width of a character.
const CHARACTER: f64 = 6.6;
/// A line with more points than this has no dots.
const DOTTED: usize = 16;

pub fn svg(chart: &Chart) -> Result<String> {
    let height = match &chart.plot {
        Plot::Lines { series, .. } => legend(series).1 + 330,
        Plot::Bars { panels, .. } => {
            TOP + 56 + BAR_ROW * panels.first().map_or(0, |p| p.bars.len() as i32)
        }
    };
    let mut svg = String::new();
    let area = SVGBackend::with_string(&mut svg, (WIDTH as u32, height as u32)).into_drawing_area();
    area.fill(&WHITE)?;
    let title = font(20, &INK, HPos::Left);
    let bold = TextStyle { font: title.font.style(FontStyle::Bold), ..title };
    area.draw_text(&chart.title, &bold, (MARGIN, 22))?;
    match &chart.plot {
        Plot::Lines { x, y, series, band } => lines(&area, [x, y], series, band.as_ref())?,
        Plot::Bars { panels, note } => {
            bars(&area, panels)?;
            area.draw_text(note, &font(15, &FAINT, HPos::Left), (MARGIN, height - 18))?;
        }
    }
    area.present()?;
    drop(area);
    Ok(svg)
}

fn font(size: u32, colour: &RGBColor, anchor: HPos) -> TextStyle<'_> {
    ("sans-serif", size).into_font().color(colour).pos(Pos::new(anchor, VPos::Center))
}

fn width(text: &str) -> i32 {
    (CHARACTER * text.chars().count() as f64) as i32
}

/// Where each series' entry in the legend starts, and the y below them all.
fn legend(series: &[Series]) -> (Vec<(i32, i32)>, i32) {
    let (mut x, mut y) = (MARGIN, TOP - 4);
    let places = series.iter().map(|line| {
        let needed = 48 + width(&line.name);
        if x + needed > WIDTH {
            (x, y) = (MARGIN, y + LEGEND_ROW);
        }
        x += needed;
        (x - needed, y)
    });
    (places.collect(), y + LEGEND_ROW)
}

fn stroke(area: &Area, path: Vec<(i32, i32)>, style: ShapeStyle, dashed: bool) -> Result<()> {
    match dashed {
        true => area.draw(&plotters::element::DashedPathElement::new(path, 6, 5, style))?,
        false => area.draw(&PathElement::new(path, style))?,
    }
    Ok(())
}

fn lines(
    area: &Area,
    [x, y]: [&Axis; 2],
    series: &[Series],
    band: Option<&([f64; 2], String)>,
) -> Result<()> {
    let points = || series.iter().flat_map(|line| &line.points);
    let across =
        Scale::new(x, points().map(|point| point.x)).marking(points().map(|point| point.x));
    let up = Scale::new(y, points().flat_map(|point| point.spread.unwrap_or([point.y; 2])));
    let (places, top) = legend(series);
    let top = top + if band.is_some() { 12 } else { 0 };
    let mut plot = ChartBuilder::on(area)
        .margin(MARGIN / 2)
        .margin_top(top)
        .margin_right(2 * MARGIN)
        .x_label_area_size(48)
        .y_label_area_size(84)
        .build_cartesian_2d(across, up)?;
    if let Some((ends, name)) = band {
        let [left, right] = ends.map(|end| plot.backend_coord(&(end, 0.0)).0);
        let bottom = plot.backend_coord(&(0.0, 0.0)).1;
        area.draw(&Rectangle::new(
            [(left, top), (right, bottom)],
            RGBColor(253, 246, 227).filled(),
        ))?;
        area.draw_text(name, &font(15, &FAINT, HPos::Center), ((left + right) / 2, top - 9))?;
    }
    plot.configure_mesh()
        .bold_line_style(GRID)
        .axis_style(FAINT)
        .label_style(("sans-serif", 15, &FAINT))
        .axis_desc_style(("sans-serif", 16, &INK))
        .x_desc(&x.label)
        .y_desc(&y.label)
        .draw()?;

    for (position, (line, (left, level))) in series.iter().zip(places).enumerate() {
        let colour = COLOURS[line.colour.unwrap_or(position) % COLOURS.len()];
        // Lines over time often coincide, so each is narrower than the one beneath it.
        let beneath = if band.is_some() { (series.len() - position).min(3) as u32 } else { 1 };
        let style = colour.stroke_width(if line.model { 1 } else { 1 + beneath });
        stroke(area, vec![(left, level), (left + 24, level)], style, line.model)?;
        area.draw_text(&line.name, &font(15, &INK, HPos::Left), (left + 30, level))?;
        let pixel = |x, y| plot.backend_coord(&(x, y));
        stroke(area, line.points.iter().map(|p| pixel(p.x, p.y)).collect(), style, line.model)?;
        for point in line.points.iter().filter(|_| !line.model && line.points.len() <= DOTTED) {
            area.draw(&Circle::new(pixel(point.x, point.y), 4, colour.filled()))?;
            if let Some(ends) = point.spread {
                whisker(area, ends.map(|end| pixel(point.x, end)), (4, 0), colour)?;
            }
        }
    }
    Ok(())
}

fn whisker(
    area: &Area,
    ends: [(i32, i32); 2],
    (dx, dy): (i32, i32),
    colour: RGBColor,
) -> Result<()> {
    let caps = ends.map(|(x, y)| [(x - dx, y - dy), (x + dx, y + dy)]);
    [ends, caps[0], caps[1]]
        .into_iter()
        .try_for_each(|path| stroke(area, path.into(), colour.into(), false))
}

fn bars(area: &Area, panels: &[Panel]) -> Result<()> {
    let Some(first) = panels.first() else { return Ok(()) };
    let level = |row: usize| TOP + 32 + BAR_ROW * row as i32;
    let names = MARGIN + first.bars.iter().map(|bar| width(&bar.name)).max().unwrap_or(0);
    for (row, bar) in first.bars.iter().enumerate() {
        area.draw_text(&bar.name, &font(16, &INK, HPos::Right), (names - 12, level(row)))?;
    }
    let room = (WIDTH - names) / panels.len() as i32;
    for (column, Panel { label, bars }) in (0..).zip(panels) {
        let left = names + column * room;
        area.draw_text(label, &font(16, &FAINT, HPos::Left), (left, TOP + 2))?;
        stroke(
            area,
            vec![(left, level(0) - 16), (left, level(bars.len()) - 18)],
            GRID.into(),
            false,
        )?;
        let reach = |point: super::Point| point.spread.map_or(point.y, |ends| ends[1]);
        let most =
            bars.iter().filter_map(|bar| bar.point.map(reach)).fold(f64::MIN_POSITIVE, f64::max);
        let pixel = |figure: f64| left + ((f64::from(room - 64) * figure / most) as i32).max(2);
        for (row, bar) in bars.iter().enumerate() {
            let (y, colour) = (level(row), COLOURS[bar.colour % COLOURS.len()]);
            let Some(point) = bar.point else {
                area.draw_text("not measured", &font(14, &FAINT, HPos::Left), (left + 8, y))?;
                continue;
            };
            area.draw(&Rectangle::new(
                [(left, y - 11), (pixel(point.y), y + 11)],
                colour.filled(),
            ))?;
            if let Some([from, to]) =
                point.spread.map(|ends| ends.map(pixel)).filter(|e| e[1] - e[0] > 2)
            {
                whisker(area, [(from, y), (to, y)], (0, 4), INK)?;
            }
            area.draw_text(
                &number(point.y),
                &font(16, &INK, HPos::Left),
                (pixel(reach(point)) + 6, y),
            )?;
        }
    }
    Ok(())
}
