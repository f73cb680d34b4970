//! A series as stacked bars in inline SVG.
//!
//! Places are percentages of the chart's box, so it fills any width while its text keeps its size.
//! Each step carries its own readout, which the style sheet shows under the pointer.

use std::fmt::Write;

use jiff::tz::TimeZone;
use maud::{Markup, html};

use super::layout::Unit;
use crate::query::{StepLength, TimeSeries, instant, local_as};
use crate::store::{Amount, DAY, Window};
use crate::value::Decimal;

/// A chart has about this many bars at most.
pub const MOST_BARS: usize = 100;
const MOST_TICKS: i64 = 8;

/// One colour of the bars, or a line.
pub struct Layer {
    pub label: &'static str,
    /// A class of the style sheet.
    pub colour: &'static str,
    /// Beside the series's steps.
    pub values: Vec<Decimal>,
}

impl Layer {
    pub fn of(
        label: &'static str,
        colour: &'static str,
        amounts: &[Amount],
        figure: impl Fn(Amount) -> Decimal,
    ) -> Layer {
        Layer {
            label,
            colour,
            values: amounts.iter().copied().map(figure).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.values.iter().all(|value| value.0 == 0)
    }
}

/// What is drawn over the steps of a series.
pub struct Chart<'a> {
    pub series: &'a TimeSeries,
    /// What is counted, as in "Requests".
    pub subject: &'a str,
    pub unit: Unit,
    pub layers: Vec<Layer>,
    /// Drawn over the bars.
    pub line: Option<Layer>,
}

impl Chart<'_> {
    /// `None` where there is nothing to draw.
    pub fn render(mut self) -> Option<Markup> {
        let window = self.series.window()?;
        let has_legend = self.layers.len() > 1 || self.line.is_some();
        self.layers.retain(|layer| !layer.is_empty());
        if self.layers.is_empty() && self.line.as_ref().is_none_or(Layer::is_empty) {
            return None;
        }
        let scale = Scale::of(&self, window);
        let per = format!("{} per {}", self.subject, self.series.length.name);
        Some(html! {
            figure.chart {
                figcaption {
                    span { (per) }
                    @for layer in self.all_layers().filter(|_| has_legend) {
                        span class={ "legend " (layer.colour) } { (layer.label) }
                    }
                }
                svg.plot role="img" aria-label=(per) {
                    @for value in scale.ticks() {
                        @let y = percent(scale.y(value));
                        line.rule x2="100%" y1=(y) y2=(y) {}
                        text.value x="-8" y=(y) dy="4" { (short(value, self.unit)) }
                    }
                    svg viewBox="0 0 100 100" preserveAspectRatio="none" { (self.shapes(&scale)) }
                    (self.time_axis(&scale))
                    @for (index, &step) in self.series.steps.iter().enumerate() {
                        @let [from, to] = scale.edges(step);
                        g.step data-since=(instant(step.since)) data-until=(instant(step.until)) {
                            rect x=(percent(from)) width=(percent(to - from)) height="100%" {}
                            text x="-48" y="-14" { (self.readout(index)) }
                        }
                    }
                }
                p.axis { (axis_title(window)) }
            }
        })
    }

    fn all_layers(&self) -> impl Iterator<Item = &Layer> {
        self.layers.iter().chain(&self.line)
    }

    fn shapes(&self, scale: &Scale) -> Markup {
        let mut stacked = vec![0.0; self.series.steps.len()];
        let mut bars = |layer: &Layer| {
            let mut path = String::new();
            let steps = self.series.steps.iter().zip(&layer.values);
            for ((&step, value), base) in steps.zip(&mut stacked) {
                let [from, to] = scale.edges(step);
                let bottom = scale.y(*base);
                let gap = ((to - from) * 0.08).min(0.5);
                *base += float(*value);
                if value.0 != 0 {
                    let from = from + gap;
                    let to = to - gap;
                    let top = scale.y(*base);
                    // Writing to a string cannot fail.
                    let _ = write!(path, "M{from:.2} {bottom:.2}V{top:.2}H{to:.2}V{bottom:.2}z");
                }
            }
            path
        };
        let level = |(&step, &value)| {
            let [from, to] = scale.edges(step);
            let y = scale.y(float(value));
            format!("{from:.2} {y:.2} {to:.2} {y:.2} ")
        };
        html! {
            @for layer in &self.layers { path class=(layer.colour) d=(bars(layer)) {} }
            @if let Some(line) = &self.line {
                polyline class=(line.colour) points=(String::from_iter(self.series.steps.iter().zip(&line.values).map(level))) {}
            }
        }
    }

    fn time_axis(&self, scale: &Scale) -> Markup {
        let length = StepLength::at_least(scale.window.seconds() / MOST_TICKS);
        let times = length.starts(scale.window, &TimeZone::system());
        // A narrow chart keeps every other label, and among those the dates.
        let kept = times.iter().position(is_midnight).unwrap_or(0) % 2;
        let label = |time: i64| match length.seconds / DAY {
            0 if !is_midnight(&time) => local_as(time, "%H:%M"),
            ..30 => local_as(time, "%b %-d"),
            30..360 => local_as(time, "%b %Y"),
            _ => local_as(time, "%Y"),
        };
        html! {
            @for (index, &time) in times.iter().enumerate() {
                @let x = percent(scale.x(time));
                line.tick x1=(x) x2=(x) y1="100%" y2="103%" {}
                text.time.minor[index % 2 != kept && times.len() > 4] x=(x) y="100%" dy="18" { (label(time)) }
            }
        }
    }

    fn readout(&self, index: usize) -> String {
        let step = self.series.steps[index];
        let mut text = match step.seconds() {
            ..=60 => local_as(step.since, "%b %-d %H:%M"),
            61..DAY => local_as(step.since, "%b %-d %H:%M–") + &local_as(step.until, "%H:%M"),
            _ if is_midnight(&step.since) => local_as(step.since, "%b %-d, %Y"),
            _ => local_as(step.since, "from %b %-d, %Y %H:%M"),
        };
        let is_alone = self.all_layers().count() == 1;
        for Layer { label, values, .. } in self.all_layers() {
            if is_alone || values[index].0 != 0 {
                text += &format!(" · {label}: {}", self.unit.show(values[index]));
            }
        }
        text
    }
}

/// From times and values to percentages of the box, from its top left.
struct Scale {
    window: Window,
    /// The value between two rules, and the numbers of the lowest and the highest rule.
    interval: f64,
    rules: (i64, i64),
}

impl Scale {
    fn of(chart: &Chart, window: Window) -> Scale {
        let stack =
            |index: usize| (chart.layers.iter().map(|layer| float(layer.values[index]))).sum();
        let line = chart.line.iter().flat_map(|line| &line.values);
        let values = (0..chart.series.steps.len())
            .map(stack)
            .chain(line.clone().copied().map(float));
        let (least, most) = values.fold((0.0, 0.0), |(least, most), value: f64| {
            (value.min(least), value.max(most))
        });
        let mut all = chart.all_layers().flat_map(|layer| &layer.values);
        let finest = if all.all(|value| value.0 % 1_000_000_000 == 0) {
            1.0
        } else {
            1e-9
        };
        let rough = ((most - least) / 4.0).max(finest);
        let power = 10_f64.powf(rough.log10().floor());
        let mut round = [1.0, 2.0, 5.0].into_iter().map(|digit| digit * power);
        let interval = round
            .find(|&interval| interval >= rough)
            .unwrap_or(10.0 * power);
        Scale {
            window,
            interval,
            rules: (
                (least / interval).floor() as i64,
                (most / interval).ceil() as i64,
            ),
        }
    }

    fn ticks(&self) -> impl Iterator<Item = f64> {
        (self.rules.0..=self.rules.1).map(|rule| rule as f64 * self.interval)
    }

    fn x(&self, time: i64) -> f64 {
        100.0 * (time - self.window.since) as f64 / self.window.seconds() as f64
    }

    fn edges(&self, step: Window) -> [f64; 2] {
        [self.x(step.since), self.x(step.until)]
    }

    fn y(&self, value: f64) -> f64 {
        100.0 * (self.rules.1 as f64 - value / self.interval)
            / (self.rules.1 - self.rules.0).max(1) as f64
    }
}

fn float(value: Decimal) -> f64 {
    value.0 as f64 / 1e9
}

fn percent(place: f64) -> String {
    format!("{place:.2}%")
}

/// A round value, as in `1.5k` or `20 MB`.
fn short(value: f64, unit: Unit) -> String {
    let thousands = (value.abs().max(1.0).log10() as usize / 3).min(4);
    let number = (value / 1000_f64.powi(thousands as i32) * 1e9).round() / 1e9;
    match unit {
        Unit::Number => format!("{number}{}", ["", "k", "M", "G", "T"][thousands]),
        Unit::Bytes => format!("{number} {}B", ["", "k", "M", "G", "T"][thousands]),
    }
}

fn is_midnight(&time: &i64) -> bool {
    local_as(time, "%H%M") == "0000"
}

/// The days and the zone, which the labels leave out.
fn axis_title(window: Window) -> String {
    let both = |format, between| {
        let mut ends = vec![
            local_as(window.since, format),
            local_as(window.until - 1, format),
        ];
        ends.dedup();
        ends.join(between)
    };
    format!(
        "Time in {}, {}",
        both("%Z", "/"),
        both("%b %-d, %Y", " to ")
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_labels_of_an_axis_are_short_and_exact() {
        let numbers = [0.0, 0.1 * 3.0, 1500.0, -2e6].map(|value| short(value, Unit::Number));
        assert_eq!(numbers, ["0", "0.3", "1.5k", "-2M"]);
        assert_eq!(short(2e10, Unit::Bytes), "20 GB");
    }
}
