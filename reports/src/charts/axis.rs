//! Where a value lies along an axis, and which round values get a label.

use itertools::Itertools;
use memlat_analysis::model::quantity;

use super::canvas::Area;

/// The leading digits of a log axis's ticks, from the densest choice to the sparsest.
const LOG_TICKS: [&[f64]; 5] = [
    &[1.0, 1.2, 1.4, 1.6, 1.8, 2.0, 2.5, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0],
    &[1.0, 1.5, 2.0, 3.0, 5.0, 7.0],
    &[1.0, 2.0, 5.0],
    &[1.0, 3.0],
    &[1.0],
];
const LINEAR_STEPS: [f64; 3] = [1.0, 2.0, 5.0];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AxisScale {
    Linear,
    /// Linear, in percent.
    Share,
    Log,
    /// Logarithmic, with ticks at powers of two.
    Bytes,
}

#[derive(Clone, Copy)]
pub struct Axis {
    scale: AxisScale,
    low: f64,
    high: f64,
}

pub struct Tick {
    /// Pixels from the axis's low end.
    pub offset: i32,
    pub label: String,
}

impl Axis {
    /// An axis with round ends that holds all the values. A linear one starts at 0.
    pub fn around(scale: AxisScale, values: impl IntoIterator<Item = f64>) -> Self {
        let drawable = values.into_iter().filter(|value| value.is_normal() && *value > 0.0);
        let (least, most) = drawable.minmax().into_option().unwrap_or((1.0, 1.0));
        let (low, high) = match scale {
            AxisScale::Linear | AxisScale::Share => {
                let step = round_values(&LINEAR_STEPS, most / 6.0, most).find(|&step| step >= most / 6.0);
                // Shares that add up to a hair over 1 must not add a step.
                (0.0, step.map_or(most, |step| (most / step - 1e-9).ceil() * step))
            }
            AxisScale::Log => {
                let round = || round_values(LOG_TICKS[1], least, most);
                let low = round().filter(|&value| value <= least).last().unwrap_or(least);
                (low, round().find(|&value| value >= most && value > low).unwrap_or(most * 2.0))
            }
            AxisScale::Bytes => (least.log2().floor().exp2(), most.max(least * 2.0).log2().ceil().exp2()),
        };
        Self { scale, low, high }
    }

    /// A linear axis with exactly these ends.
    pub fn between((low, high): (f64, f64)) -> Self {
        Self { scale: AxisScale::Linear, low, high: if high > low { high } else { low + 1.0 } }
    }

    /// From 0 at the low end to 1 at the high end.
    pub fn position(&self, value: f64) -> f64 {
        let value = value.max(self.low).min(self.high);
        match self.scale {
            AxisScale::Linear | AxisScale::Share => (value - self.low) / (self.high - self.low),
            AxisScale::Log | AxisScale::Bytes => (value / self.low).ln() / (self.high / self.low).ln(),
        }
    }

    /// Pixels from the low end of an axis of this length.
    pub fn offset(&self, value: f64, length: i32) -> i32 {
        (self.position(value) * f64::from(length)).round() as i32
    }

    /// The part of an area that a range of this horizontal axis covers.
    pub fn strip(&self, (from, to): (f64, f64), area: Area) -> Area {
        let [left, right] = [from, to].map(|value| area.left + self.offset(value, area.width));
        Area { left, width: right - left, ..area }
    }

    /// The densest round ticks whose labels, each taking `room` pixels, do not touch.
    pub fn ticks(&self, length: i32, room: impl Fn(&str) -> i32) -> Vec<Tick> {
        let are_apart = |a: &Tick, b: &Tick| 2 * (b.offset - a.offset) >= room(&a.label) + room(&b.label);
        let mut thinned = Vec::new();
        for values in self.tick_choices() {
            let inside = values.into_iter().filter(|value| (self.low..=self.high * (1.0 + 1e-9)).contains(value));
            let ticks = inside.map(|value| Tick { offset: self.offset(value, length), label: self.label(value) });
            let ticks = ticks.collect_vec();
            if ticks.len() < 2 {
                continue;
            }
            if ticks.iter().tuple_windows().all(|(a, b)| are_apart(a, b)) {
                return ticks;
            }
            thinned = ticks.into_iter().coalesce(|a, b| if are_apart(&a, &b) { Err((a, b)) } else { Ok(a) }).collect();
        }
        thinned
    }

    fn tick_choices(&self) -> Vec<Vec<f64>> {
        match self.scale {
            AxisScale::Linear | AxisScale::Share => {
                let range = self.high - self.low;
                round_values(&LINEAR_STEPS, range / 10.0, range)
                    .filter(|&step| step > range / 10.0)
                    .map(|step| (0..10).map(|index| ((self.low / step).ceil() + f64::from(index)) * step).collect())
                    .collect()
            }
            AxisScale::Log => {
                LOG_TICKS.iter().map(|digits| round_values(digits, self.low, self.high).collect()).collect()
            }
            AxisScale::Bytes => {
                (1..=4).map(|step| (0..64).step_by(step).map(|bit| 2_f64.powi(bit)).collect()).collect()
            }
        }
    }

    fn label(&self, value: f64) -> String {
        let plain = |value: f64| format!("{value:.6}").trim_end_matches('0').trim_end_matches('.').to_owned();
        match self.scale {
            AxisScale::Share => plain(value * 100.0) + "%",
            AxisScale::Bytes => quantity::size(value as u64),
            _ if value >= 1e6 => plain(value / 1e6) + "M",
            _ if value >= 1e3 => plain(value / 1e3) + "k",
            _ => plain(value),
        }
    }
}

/// Ascending values with these leading digits, from the decade of `least` to the one after that of `most`.
fn round_values(digits: &'static [f64], least: f64, most: f64) -> impl Iterator<Item = f64> {
    let decades = least.log10().floor() as i32..=most.log10().floor() as i32 + 1;
    decades.flat_map(move |decade| digits.iter().map(move |digit| digit * 10_f64.powi(decade)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(scale: AxisScale, values: &[f64], length: i32) -> String {
        Axis::around(scale, values.iter().copied()).ticks(length, |_| 40).iter().map(|tick| &tick.label).join(" ")
    }

    #[test]
    fn ticks_are_round_and_thin_out() {
        assert_eq!(labels(AxisScale::Log, &[33.0, 4100.0], 600), "50 100 200 500 1k 2k 5k");
        assert_eq!(labels(AxisScale::Log, &[33.0, 4100.0], 100), "100 1k");
        assert_eq!(labels(AxisScale::Share, &[1.0 + 1e-15], 300), "0% 20% 40% 60% 80% 100%");
        assert_eq!(labels(AxisScale::Bytes, &[4096.0, 65536.0], 100), "4 KiB 16 KiB 64 KiB");
    }

    #[test]
    fn one_value_still_gives_a_range() {
        assert_eq!(labels(AxisScale::Log, &[100.0, 0.0, f64::NAN], 600), "100 120 140");
    }
}
