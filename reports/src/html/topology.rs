//! The machine's nodes, with the loads drawn as bands from each node's CPUs down to each node's memory.

use std::cmp::Reverse;

use itertools::Itertools;
use maud::{Markup, html};
use memlat_analysis::analyses::summary::{Choice, NodeMatrix, Summary};
use memlat_analysis::model::ids::NodeId;
use memlat_analysis::model::quantity::{counted, percent, size};
use memlat_analysis::model::topology::{Node, Topology};

use super::matrix::{MAX_NODES, tip};
use super::tables::{Views, choice_name};
use crate::text::summary::node;

const PAGE_WIDTH: f64 = 1000.0;
/// The least and the most room for a node.
const PITCH: (f64, f64) = (104.0, 300.0);
const GAP: f64 = 10.0;
const BOX_HEIGHT: f64 = 46.0;
const CPU_TOP: f64 = 44.0;
const MEMORY_TOP: f64 = 236.0;
const HEIGHT: f64 = MEMORY_TOP + BOX_HEIGHT + GAP + 1.0;
const MAX_BANDS: usize = 256;

type Place = Option<NodeId>;

struct Layout<'a> {
    matrix: &'a NodeMatrix,
    places: Vec<Place>,
    pitch: f64,
    /// The width of a band that had all the loads.
    scale: f64,
}

pub fn topology(topology: &Topology, summary: &Summary, views: &Views) -> Option<Markup> {
    let matrix = &summary.matrix;
    let places = matrix.cpu_nodes.iter().chain(&matrix.mem_nodes).copied();
    let places = places.sorted_by_key(|&place| (place.is_none(), place)).dedup().take(MAX_NODES).collect_vec();
    places.first()?.and(matrix.share(|_| true))?;
    let pitch = (PAGE_WIDTH / places.len() as f64).clamp(PITCH.0, PITCH.1).floor();
    let mut layout = Layout { matrix, places, pitch, scale: 0.0 };
    let shares = layout
        .places
        .iter()
        .flat_map(|&place| [layout.share(|pair| pair.0 == place), layout.share(|pair| pair.1 == place)]);
    layout.scale = (pitch - 5.0 * GAP).min(150.0) / shares.fold(0.01, f64::max);
    let bands = matrix.cells.iter().sorted_by_key(|(_, (sums, _))| Reverse(sums.weight)).take(MAX_BANDS);
    let width = pitch * layout.places.len() as f64;
    Some(html! {
        p.note {
            "A band runs from the CPUs that asked to the memory that held the page. Its width is its share of the "
            (matrix.counted().loads_of(summary.about.source)) "."
        }
        svg.topology width=(width) viewBox=(format!("0 0 {width} {HEIGHT}")) role="img" aria-label="Loads between nodes" {
            @for (index, &place) in layout.places.iter().enumerate() {
                (layout.node(index, place, place.and_then(|id| topology.node(id)), topology))
            }
            @for (&(from, home), group) in bands {
                @if let Some(outline) = layout.band(from, home) {
                    @let choice = Choice::Nodes(from, home);
                    @let kind = if from.and(home).is_none() { "unknown" } else if from == home { "local" } else { "remote" };
                    path class=(kind) d=(outline) data-choose=[views.id(&choice)] {
                        title { (tip(&choice_name(&choice), group, &matrix.total)) }
                    }
                }
            }
        }
        ul.keys { li.local { "local" } li.remote { "remote" } li.unknown { "node unknown" } }
    })
}

impl Layout<'_> {
    fn share(&self, keep: impl Fn(&(Place, Place)) -> bool) -> f64 {
        self.matrix.share(keep).expect("a matrix without cells is not drawn")
    }

    fn centre(&self, index: usize) -> f64 {
        self.pitch * (index as f64 + 0.5)
    }

    /// A band's outline. The bands of a node lie side by side in the order of their other ends.
    fn band(&self, from: Place, home: Place) -> Option<String> {
        let own = self.share(|&pair| pair == (from, home));
        let is_before = |a: Place, b: Place| (a.is_none(), a) < (b.is_none(), b);
        let end = |place, all: f64, before: f64| {
            let index = self.places.iter().position(|&known| known == place)?;
            Some(self.centre(index) + self.scale * (before - all / 2.0))
        };
        let start =
            end(from, self.share(|pair| pair.0 == from), self.share(|pair| pair.0 == from && is_before(pair.1, home)))?;
        let end =
            end(home, self.share(|pair| pair.1 == home), self.share(|pair| pair.1 == home && is_before(pair.0, from)))?;
        let (top, middle) = (CPU_TOP + BOX_HEIGHT, (CPU_TOP + BOX_HEIGHT + MEMORY_TOP) / 2.0);
        let width = (self.scale * own).max(0.6);
        let (start_right, end_right) = (start + width, end + width);
        Some(format!(
            "M{start:.1} {top}C{start:.1} {middle} {end:.1} {middle} {end:.1} {MEMORY_TOP}H{end_right:.1}\
             C{end_right:.1} {middle} {start_right:.1} {middle} {start_right:.1} {top}Z"
        ))
    }

    fn node(&self, index: usize, place: Place, known: Option<&Node>, topology: &Topology) -> Markup {
        let (centre, left) = (self.centre(index), self.pitch * index as f64 + GAP / 2.0);
        let sockets = known.map(|known| topology.sockets_of(known)).unwrap_or_default();
        let cpus = known.map_or("CPUs".to_owned(), |known| counted(known.cpus.len() as u64, "CPU"));
        let memory = known.and_then(|known| known.memory_bytes).map_or("memory".to_owned(), size);
        let parts = [
            (CPU_TOP, &self.matrix.cpu_nodes, cpus, "asks", self.share(|pair| pair.0 == place), "no CPUs"),
            (MEMORY_TOP, &self.matrix.mem_nodes, memory, "serves", self.share(|pair| pair.1 == place), "no memory"),
        ];
        html! {
            rect.node x=(left) y="1" width=(self.pitch - GAP) height=(HEIGHT - 2.0) rx="8" {}
            text.strong x=(centre) y="20" { (node(place)) }
            @if !sockets.is_empty() { text.faint x=(centre) y="35" { "socket " (sockets.iter().join(", ")) } }
            @for (top, places, name, verb, share, absent) in parts {
                @if places.contains(&place) {
                    rect.part x=(left + GAP) y=(top) width=(self.pitch - 3.0 * GAP) height=(BOX_HEIGHT) rx="5" {}
                    text x=(centre) y=(top + 20.0) { (name) }
                    text.faint x=(centre) y=(top + 36.0) { (verb) " " (percent(share)) }
                } @else if place.is_some() {
                    text.faint x=(centre) y=(top + 28.0) { (absent) }
                }
            }
        }
    }
}
