use std::collections::BTreeMap;

use memlat_fixtures::Solver;

use super::*;
use crate::Recording;
use crate::model::sample::Reach;
use crate::query::Query;

/// The generated solver, which has three objects and two nodes, and runs for ten seconds.
fn solver() -> Recording {
    let file = Solver { samples: 6000, ..Solver::default() }.write(tempfile::tempfile().unwrap());
    Recording::from_file(file).unwrap()
}

fn cube(scan: &Scan, most_cells: usize) -> Cube {
    Cube::new(scan, Steps::new(scan, Some(100_000_000), 100, 1).unwrap(), &[], most_cells)
}

#[test]
fn at_every_resolution_the_cells_of_a_choice_add_up_to_its_query() {
    let recording = solver();
    // The steps do not start at a round number.
    let scan = Scan { filter: ["time>=0.7s".parse().unwrap()].into_iter().collect(), ..Scan::of(&recording) };
    let mut cube = cube(&scan, usize::MAX);
    while cube.has_nodes() {
        let edges = cube.step_edges();
        let step = edges.len() / 2 - 1;
        let mut terms = vec![format!("time>={}ns", edges[step]), format!("time<{}ns", edges[step + 1])];
        terms.truncate(if edges.len() > 2 { 2 } else { 1 });
        terms.extend(["cpu-node=1", "reach=memory", "object=/generated/grid"].map(str::to_owned));
        let narrowed = Scan { filter: terms.iter().map(|term| term.parse().unwrap()).collect(), ..scan.clone() };
        let [expected] = narrowed.run([Query::of::<()>()]);

        let mut tables: BTreeMap<&str, Sums> = BTreeMap::new();
        for (scope, detail, sums) in cube.cells() {
            let is_far = scope.nodes()[0].is_some_and(|node| node.0 == 1) && scope.reach() == Some(Reach::Memory);
            if is_far && cube.step(&scope) == Some(step) && scope.object.index() == Some(0) {
                let table = match detail {
                    Detail::Code(_) => "code",
                    Detail::Level(_) => "level",
                    Detail::Latency(_) => "latency",
                    Detail::Address { .. } => "address",
                    other => panic!("{other:?}"),
                };
                *tables.entry(table).or_default() += sums;
            }
        }
        assert_eq!(tables.into_values().collect_vec(), [expected.total(); 4], "{terms:?}");
        assert!(cube.coarsen());
    }
    assert!(!cube.coarsen());
}

#[test]
fn a_cube_takes_the_finest_resolution_that_fits() {
    let recording = solver();
    let scan = Scan::of(&recording);
    let mut by_hand = cube(&scan, usize::MAX);
    while by_hand.cells().len() > 1000 {
        by_hand.coarsen();
    }
    assert!(by_hand.table.rung > 0);
    assert_eq!(cube(&scan, 1000).cells(), by_hand.cells());
}

#[test]
fn a_latency_lies_between_the_edges_of_its_bin() {
    let recording = solver();
    let cube = cube(&Scan::of(&recording), usize::MAX);
    for latency in (1..5000).chain([u32::MAX]) {
        let bin = fill::latency_bin(latency);
        assert!((cube.latency_edge(bin)..cube.latency_edge(bin + 1)).contains(&latency.into()), "{latency}");
    }
}
