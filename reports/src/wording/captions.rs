//! The words around each chart. A caption says what was measured, so that the chart can travel alone.

use super::shares;
use itertools::Itertools;
use memlat_analysis::analyses::history::{BandwidthCounter, History};
use memlat_analysis::analyses::hotness::Hotness;
use memlat_analysis::analyses::node_grid::NodeGrid;
use memlat_analysis::analyses::provenance::Provenance;
use memlat_analysis::analyses::remote::Counted;
use memlat_analysis::analyses::strips::Strip;
use memlat_analysis::analyses::summary::{NodeMatrix, Summary};
use memlat_analysis::model::header::Source;
use memlat_analysis::model::limits;
use memlat_analysis::model::quantity::{count, counted, percent, size};
use memlat_analysis::query::table::{Field, Unit, Value};
use memlat_analysis::query::{Key, Scan, Steps, Sums};

pub const LATENCY_AXIS: &str = "Latency (core cycles)";
pub const ONE_NODE: &str = "The machine has one node.";
pub const LEGEND_HAS_SHARES: &str = "The legend has each series's share of the loads.";
pub const THIN_PAIRS_LEFT_OUT: &str = "Pairs with few samples are left out.";

/// The words around a chart.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Labels {
    /// What the chart shows.
    pub title: String,
    /// What was measured, and how.
    pub caption: String,
    /// The horizontal axis, with its unit.
    pub x: String,
    /// The vertical axis, with its unit.
    pub y: String,
}

/// The samples, their source and threshold, the processor and the selection.
pub fn provenance(from: &Provenance) -> String {
    let kind = match from.source {
        Source::Pebs => "PEBS sample",
        Source::Ibs => "IBS sample",
        Source::Timer => "timer sample",
        Source::Faults => "page-fault sample",
    };
    let mut facts = counted(from.samples, kind);
    if from.are_loads && from.source.measures_cpu_time() {
        facts += " at loads";
    }
    if let Some(cycles) = from.ldlat {
        facts += &format!(" with a threshold of {cycles} cycles");
    }
    if from.recordings > 1 {
        facts += &format!(" from {} recordings", from.recordings);
    }
    if !from.processors.is_empty() {
        facts += &format!(", on {}", from.processors.join(" and "));
    }
    if !from.terms.is_empty() {
        facts += &format!(", where {}", from.terms.join(" and "));
    }
    match from.lost {
        0 => facts + ".",
        lost => format!("{facts}; {} lost.", count(lost)),
    }
}

/// The chart's own `remarks`, of which any may be empty, and then its [`provenance`].
pub fn caption(scan: &Scan, total: &Sums, remarks: &[&str]) -> String {
    let facts = provenance(&Provenance::new(scan, total));
    remarks.iter().copied().filter(|remark| !remark.is_empty()).chain([&*facts]).join(" ")
}

/// What [`Sums::cost`] measures.
pub fn cost_name(scan: &Scan, total: &Sums) -> &'static str {
    if total.has_latency() { "load latency" } else { shares::selected(scan) }
}

/// What to say when no sample has a home.
pub fn without_homes(scan: &Scan) -> &'static str {
    if scan.recordings.iter().any(|recording| recording.header.from_perf) {
        "The pages' nodes are unknown: give perf the option --phys-data."
    } else {
        "The pages' nodes are unknown."
    }
}

/// The values of some keys as one name. A number needs its key's name to be understood.
pub fn series_name(fields: impl Iterator<Item = Field>, values: &[Value]) -> String {
    let mut name = String::new();
    let mut previous = None;
    for (field, value) in fields.zip(values) {
        name += match (previous.as_deref(), &*field.name) {
            (None, _) => "",
            (Some("cpu_node"), "mem_node") => " → ",
            _ => ", ",
        };
        name += &match (&*field.name, value) {
            (_, Value::Text(text)) => text.to_string(),
            (_, Value::Int(bytes)) if field.unit == Unit::Bytes => size(*bytes),
            ("cpu_node", _) => format!("CPU node {value}"),
            ("mem_node", _) => format!("memory node {value}"),
            (key, _) => format!("{} {value}", key.replace('_', " ")),
        };
        previous = Some(field.name);
    }
    name
}

fn time_axis(steps: &Steps) -> String {
    format!("Seconds from the start, in steps of {:?}", steps.length())
}

/// For a histogram or a CDF. `subject` is what the series are split by.
pub fn distribution(scan: &Scan, total: &Sums, subject: &str, y: &str, remarks: &[&str]) -> Labels {
    Labels {
        title: format!("Load latency by {subject}"),
        caption: caption(scan, total, remarks),
        x: LATENCY_AXIS.to_owned(),
        y: y.to_owned(),
    }
}

/// For the bars that stand in for a distribution.
pub fn bars(scan: &Scan, total: &Sums, subject: &str, remark: &str) -> Labels {
    let why = if total.samples > 0 { "These samples have no latency, so the bars show shares." } else { "" };
    Labels {
        title: format!("Share of {} by {subject}", shares::selected(scan)),
        caption: caption(scan, total, &[why, remark]),
        x: format!("Share of {}", shares::selected(scan)),
        y: String::new(),
    }
}

/// How a node matrix is drawn.
pub struct MatrixView {
    /// Its columns are levels, not nodes.
    pub is_by_level: bool,
    pub leads_with_latency: bool,
    pub has_thin_cells: bool,
}

/// For the node matrix, whose cells add up to `total`.
pub fn matrix(scan: &Scan, grid: &NodeGrid, total: &Sums, view: MatrixView) -> Labels {
    let MatrixView { is_by_level, leads_with_latency, has_thin_cells } = view;
    let across = if is_by_level { "Level" } else { "Memory node" };
    let counted = if is_by_level { Counted::All } else { grid.matrix.counted() };
    let median = if leads_with_latency { "its median latency and " } else { "" };
    let shares = format!("Each cell has {median}its share of the {}.", shares::counted(counted, scan.source()));
    let omission = omitted_nodes(&grid.matrix).filter(|_| !is_by_level);
    let mut remarks = vec![&*shares];
    if grid.lacks_homes {
        remarks.push(without_homes(scan));
    } else if total.samples > 0 {
        remarks.push("A frame marks local memory.");
    }
    if counted == Counted::All && !is_by_level && total.samples > 0 {
        remarks.push("No sample says whether it left the caches.");
    }
    if total.has_latency() {
        remarks.push("Latencies are in core cycles.");
    }
    if has_thin_cells {
        remarks.push("* marks few samples.");
    }
    remarks.extend(omission.as_deref());
    Labels {
        title: format!("CPU node by {}", across.to_lowercase()),
        caption: caption(scan, total, &remarks),
        x: across.to_owned(),
        y: "CPU node".to_owned(),
    }
}

/// For the timeline. `has_nodes` says whether anything could be remote.
pub fn timeline(scan: &Scan, steps: &Steps, history: &History, has_nodes: bool) -> Labels {
    let remark = if history.total.samples == 0 {
        ""
    } else if history.steps.is_empty() {
        "The samples have no times."
    } else if !has_nodes {
        "The machine has one node, so nothing is remote."
    } else if !history.has_homes {
        without_homes(scan)
    } else {
        ""
    };
    let title = if history.total.has_latency() {
        "Load latency over time".to_owned()
    } else if history.has_memory_bound() {
        "Time spent waiting for memory, over the run".to_owned()
    } else {
        format!("Where in the run the {} fell", shares::selected(scan))
    };
    Labels { title, caption: caption(scan, &history.total, &[remark]), x: time_axis(steps), y: String::new() }
}

/// Time in the kernel cannot be put into steps unless it was sampled.
pub fn sampled_cpu_time(scan: &Scan) -> &'static str {
    if scan.recordings.iter().all(|recording| recording.header.sampled_kernel) { "CPU time" } else { "user CPU time" }
}

pub fn memory_bound_panel(scan: &Scan) -> String {
    format!("Memory-bound share of the {}", sampled_cpu_time(scan))
}

/// The name of a line of recorded bandwidth.
pub fn counter(counter: &BandwidthCounter) -> String {
    let socket = counter.socket.map(|socket| format!("socket {socket}"));
    counter.host.iter().chain(&socket).chain([&counter.name]).join(", ")
}

/// What follows the name of a strip's object: its rank, or its process if `all` strips are not of one.
pub fn owner_of_strip(scan: &Scan, all: &[Strip], strip: &Strip) -> String {
    let is_one_process = all.iter().map(|strip| (strip.of.recording, strip.of.process)).all_equal();
    match (scan.recordings[strip.of.recording].header.rank, strip.of.process.id) {
        (Some(rank), _) => format!(", rank {rank}"),
        (None, Some(pid)) if !is_one_process => format!(", process {pid}"),
        _ => String::new(),
    }
}

/// For a heatmap that is coloured by `key`, or else by cost.
pub fn heatmap(scan: &Scan, steps: &Steps, total: &Sums, key: Option<Key>) -> Labels {
    let cost = cost_name(scan, total);
    let colour = match key {
        Some(key) => format!("Colour is the {key} with most of a cell's {cost}."),
        None => format!("Colour is a cell's share of all {cost}."),
    };
    Labels {
        title: "The costliest objects, by address and time".to_owned(),
        caption: caption(scan, total, &[&colour, "White has no sample."]),
        x: time_axis(steps),
        y: "Offset in the sampled range".to_owned(),
    }
}

pub fn hotness(scan: &Scan, hotness: &Hotness) -> Labels {
    let cost = cost_name(scan, &hotness.total);
    let headline = match [0.5, 0.9].map(|share| hotness.bytes_with(share).map(size)) {
        [Some(half), Some(most)] => format!("About {half} has half of the {cost}, and {most} has 90%."),
        _ => String::new(),
    };
    let loads = shares::counted(hotness.counted, scan.source());
    let scope = format!("It counts {loads}; sizes are estimated from the spread of their addresses.");
    Labels {
        title: format!("Share of {cost} in the hottest memory"),
        caption: caption(scan, &hotness.total, &[&headline, &scope]),
        x: "Size of the hottest memory".to_owned(),
        y: format!("Share of {cost}"),
    }
}

pub fn flamegraph(scan: &Scan, total: &Sums) -> Labels {
    let cost = cost_name(scan, total);
    let reading = format!("Each function lies on its caller, as wide as its share of the {cost}.");
    let callers = if total.samples == 0 || scan.has_stacks() {
        ""
    } else {
        "The recording has no call stacks, so only inlined calls show: record with -g."
    };
    Labels {
        title: format!("Share of {cost} by call stack"),
        caption: caption(scan, total, &[&reading, callers]),
        ..Labels::default()
    }
}

/// What to say under a matrix that has too many nodes to show.
pub fn omitted_nodes(matrix: &NodeMatrix) -> Option<String> {
    let most = limits::MATRIX_NODES;
    matrix.is_cut().then(|| format!("Only the first {most} nodes are shown; --by cpu-node,mem-node has all."))
}

/// Which loads the summary's matrix has.
pub fn matrix_subject(summary: &Summary) -> String {
    let matrix = &summary.matrix;
    let part = matrix.total.share(&summary.loads).map(percent).unwrap_or_default();
    match summary.about.source {
        Source::Faults => "Minor faults".to_owned(),
        Source::Timer if matrix.is_beyond_caches => {
            format!("Time at data larger than the caches ({part} of the time at loads)")
        }
        _ if matrix.is_beyond_caches => format!("Loads that left the local caches ({part} of all)"),
        _ => "All loads".to_owned(),
    }
}
