//! Finds the depths of nodes in a tree that is stored as parent indices. The change: the depths are kept in an array.

#[path = "../common.rs"]
mod common;

#[inline(never)]
fn depth(parents: &[u32], mut node: usize) -> usize {
    let mut steps = 0;
    while node != 0 {
        node = parents[node] as usize;
        steps += 1;
    }
    steps
}

fn main() {
    let run = common::variant();
    let nodes = (1 << 25) / run.shrink;
    let mut state = 1;
    // A parent is up to a 32nd of the tree before its child, so a path has some dozens of nodes.
    let mut parent = |node: usize| node.saturating_sub(1 + common::next_random(&mut state) % (nodes / 32)) as u32;
    let parents: Vec<u32> = (0..nodes).map(&mut parent).collect();
    let mut depths = vec![0_u8; if run.fixed { nodes } else { 0 }];
    for node in 1..depths.len() {
        depths[node] = depths[parents[node] as usize] + 1;
    }
    let queries = if run.shrink > 1 { 5_000_000 } else { 500_000 };
    let picked = (0..queries).map(|_| common::next_random(&mut state) % nodes);
    println!("{}", picked.map(|node| if run.fixed { depths[node].into() } else { depth(&parents, node) }).sum::<usize>());
}
