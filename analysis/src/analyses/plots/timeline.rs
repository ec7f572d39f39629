//! Latency, remote share and recorded bandwidth over time.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::caption::{self, caption, counted_loads};
use super::{Steps, TooManySteps};
use crate::analyses::chart_data::{Chart, Labels, Panel, Reading, Series, Timeline};
use crate::analyses::remote::{Counted, Traffic};
use crate::model::ids::Nanos;
use crate::model::sample::Column;
use crate::model::sideband::Sideband;
use crate::query::table::Unit;
use crate::query::{Groups, Query, Scan};

const MAX_STEPS: u64 = 200;
/// Enough for a 99th percentile that is not just the maximum.
const SAMPLES_PER_STEP: u64 = 200;
const PERCENTS: [u8; 3] = [50, 90, 99];

/// The run in steps of `interval`, or of a round length that suits it.
pub fn timeline(scan: &Scan, interval: Option<Nanos>) -> Result<Chart, TooManySteps> {
    let steps = Steps::new(scan, interval, MAX_STEPS, SAMPLES_PER_STEP)?;
    let [reach, locality] = Traffic::COLUMNS;
    let [latencies, traffic] = steps.applied_to(scan).run([
        scan.loads(Query::by(&[Column::Interval]).with_spread()),
        scan.loads(Query::by(&[reach, locality, Column::Interval])),
    ]);
    let (total, by_step) = (latencies.total(), latencies.roll_up(|key| steps.index(key[0])));
    let mut panels = Vec::new();
    if total.has_latency() {
        let values = (0..steps.len())
            .map(|step| by_step.get(&step).map(|(_, spread)| spread.percentiles(PERCENTS)))
            .collect_vec();
        let percentile = |at: usize| {
            line(&steps, &format!("p{}", PERCENTS[at]), |step| values[step]?[at].map(|cycles| cycles.0.into()))
        };
        let series = (0..PERCENTS.len()).map(percentile).collect();
        panels.push(Panel { title: "Latency (core cycles)".to_owned(), unit: Unit::Cycles, series });
    } else {
        let share = |step| Some(by_step.get(&step).map_or(0.0, |(sums, _)| sums.cost_share(&total)));
        let title = format!("Each step's part of the whole run's {}", scan.share_of());
        panels.push(Panel { title, unit: Unit::Share, series: vec![line(&steps, "", share)] });
    }
    let has_nodes = scan.recordings.iter().any(|recording| recording.header.topology.nodes.len() != 1);
    let remote = remote_share(scan, &steps, &traffic).filter(|_| has_nodes);
    let remark = match remote {
        _ if total.samples == 0 => "",
        _ if by_step.is_empty() => "The samples have no times.",
        None if !has_nodes => "The machine has one node, so nothing is remote.",
        None if traffic.iter().all(|(key, _)| key[1] == 0) => caption::without_homes(scan),
        _ => "",
    };
    panels.extend(remote.into_iter().chain(bandwidth(scan, &steps)));
    panels.retain(|_| !by_step.is_empty());
    let title = if total.has_latency() {
        "Load latency over time".to_owned()
    } else {
        format!("Where in the run the {} fell", scan.share_of())
    };
    let labels = Labels { title, caption: caption(scan, &total, &[remark]), x: steps.label(), y: String::new() };
    Ok(Chart::Timeline(Timeline { labels, span: steps.span(), panels }))
}

fn line(steps: &Steps, name: &str, value: impl Fn(usize) -> Option<f64>) -> Series<Reading> {
    Series::new(name, (0..steps.len()).map(|step| (steps.seconds(step as f64 + 0.5), value(step))).collect())
}

fn remote_share(scan: &Scan, steps: &Steps, groups: &Groups) -> Option<Panel> {
    let counted = Counted::among(groups.iter().map(|(key, _)| key[0]));
    let mut by_step = vec![Traffic::default(); steps.len()];
    for (key, sums) in groups.iter() {
        by_step[steps.index(key[2])?].add_group(counted, key, sums);
    }
    by_step.iter().any(|traffic| traffic.remote_share().is_some()).then(|| Panel {
        title: format!("Remote share of {}", counted_loads(scan, counted)),
        unit: Unit::Share,
        series: vec![line(steps, "", |step| by_step[step].remote_share())],
    })
}

/// A panel for each unit of bytes a second that counters were recorded in.
fn bandwidth(scan: &Scan, steps: &Steps) -> Vec<Panel> {
    // The counters are the host's, so every rank on it recorded the same.
    let recordings = scan
        .recordings
        .iter()
        .filter(|recording| recording.notes().iter().any(|note| matches!(note, Sideband::Counts { .. })));
    let recordings = recordings.unique_by(|recording| &recording.header.host).collect_vec();
    let mut readings: BTreeMap<(&str, String), Vec<Reading>> = BTreeMap::new();
    for recording in &recordings {
        let Some(start) = recording.header.start else { continue };
        let host = recording.header.host.as_ref().filter(|_| recordings.len() > 1);
        let mut began = 0.0;
        for note in recording.notes() {
            let Sideband::Counts { time, values } = note else { continue };
            let ended = time.saturating_sub(start) as f64 / 1e9;
            let middle = f64::midpoint(std::mem::replace(&mut began, ended), ended);
            let is_shown = (steps.span().0..=steps.span().1).contains(&middle);
            for count in values.iter().filter(|count| is_shown && count.unit.ends_with("B/s")) {
                let socket = count.socket.map(|socket| format!("socket {socket}"));
                let name = host.into_iter().chain(&socket).chain([&count.name]).join(", ");
                readings.entry((&count.unit, name)).or_default().push((middle, count.value));
            }
        }
    }
    readings.retain(|_, points| points.iter().any(|point| point.1.is_some()));
    let by_unit = readings.into_iter().chunk_by(|((unit, _), _)| *unit);
    let panels = by_unit.into_iter().map(|(unit, readings)| Panel {
        title: format!("Bandwidth ({unit})"),
        unit: Unit::Number,
        series: readings.map(|((_, name), points)| Series::new(name, thinned(&points))).collect(),
    });
    panels.collect()
}

/// The means of runs of readings, so that a day's recording draws no more points than a minute's.
fn thinned(points: &[Reading]) -> Vec<Reading> {
    let mean = |run: &[Reading]| {
        let sum: Option<f64> = run.iter().map(|point| point.1).sum();
        (f64::midpoint(run[0].0, run[run.len() - 1].0), sum.map(|sum| sum / run.len() as f64))
    };
    points.chunks(points.len().div_ceil(2 * MAX_STEPS as usize)).map(mean).collect()
}
