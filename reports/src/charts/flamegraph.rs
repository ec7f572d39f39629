//! Call stacks as a flame graph: each function lies on its caller, as wide as its share of the cost.

use memlat_analysis::analyses::call_tree::CallTree;
use memlat_analysis::model::quantity::percent;
use memlat_analysis::query::{self, Scan};
use plotters::style::text_anchor::HPos;

use super::canvas::{self, Area, Font, MARGIN};
use super::palette;
use crate::wording::captions::{self, Labels};

const WIDTH: i32 = 1160;
const ROW: i32 = 18;
const PADDING: i32 = 3;
/// A narrower box has no room for a name that says anything.
const NARROWEST_NAMED: i32 = 30;
/// Enough for a wide graph of deep stacks, and few enough for a browser.
const MAX_CALLS: usize = 20_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Flamegraph {
    pub labels: Labels,
    pub tree: CallTree,
}

impl Flamegraph {
    pub(super) fn of(scan: &Scan) -> Self {
        let (stacks, total) = query::stack_costs(scan);
        Self { labels: captions::flamegraph(scan, &total), tree: CallTree::new(&stacks, MAX_CALLS) }
    }
}

/// The left and right edge of each call, in pixels. Callees start at their caller's left edge.
fn edges(tree: &CallTree) -> Vec<(i32, i32)> {
    let pixels = |cost: u128| (cost as f64 / tree.cost as f64 * f64::from(WIDTH)).round() as i32;
    // The cost to the left of the next call at each depth.
    let mut starts = vec![0];
    let place = tree.calls.iter().map(|call| {
        starts.truncate(call.depth + 1);
        let start = starts[call.depth];
        starts[call.depth] += call.cost;
        starts.push(start);
        (pixels(start), pixels(start + call.cost))
    });
    place.collect()
}

pub fn draw(data: &Flamegraph) -> String {
    let tree = &data.tree;
    let visible: Vec<_> = tree.calls.iter().zip(edges(tree)).filter(|(_, (left, right))| right > left).collect();
    let Some(deepest) = visible.iter().map(|(call, _)| call.depth as i32).max() else {
        return canvas::empty_document(&data.labels);
    };
    canvas::document(&data.labels, (WIDTH + 2 * MARGIN, ROW * (deepest + 1) + MARGIN), |canvas| {
        for (call, (left, right)) in visible {
            let top = ROW * (deepest - call.depth as i32);
            let area = Area { left: MARGIN + left, top, width: (right - left - 1).max(1), height: ROW - 1 };
            let share = percent(call.cost as f64 / tree.cost as f64);
            canvas.fill(area, palette::flame(&call.function));
            if area.width >= NARROWEST_NAMED {
                let room = area.width - 2 * PADDING;
                let whole = format!("{} {share}", call.function);
                let text =
                    if Font::TICK.width_of(&whole) <= room { whole } else { Font::TICK.fit(&call.function, room) };
                canvas.text(&text, (area.left + PADDING, area.centre().1 + 1), Font::TICK, HPos::Left);
            }
            canvas.tip(area, [call.function.to_string(), share]);
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn callees_lie_side_by_side_on_their_caller() {
        let stacks = [("a;b", 1), ("a;c;d", 1), ("a", 1), ("e;f", 1)].map(|(stack, cost)| (stack.into(), cost));
        let quarters = [(0, 3), (0, 1), (1, 2), (1, 2), (3, 4), (3, 4)];
        assert_eq!(edges(&CallTree::new(&stacks, 9)), quarters.map(|(from, to)| (from * WIDTH / 4, to * WIDTH / 4)));
    }
}
