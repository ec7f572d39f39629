//! Marks random cells as visited, in 8-byte cells. The change: a cell shrinks to a bit.

#[path = "../common.rs"]
mod common;

#[inline(never)]
fn visit(cells: usize, mut mark: impl FnMut(usize)) {
    let mut state = 1;
    (0..100_000_000).for_each(|_| mark(common::next_random(&mut state) & (cells - 1)));
}

fn main() {
    let run = common::variant();
    let cells = (1 << 24) / run.shrink;
    let mut marks = vec![0_u64; if run.fixed { cells / 64 } else { cells }];
    if run.fixed {
        visit(cells, |cell| marks[cell / 64] |= 1 << (cell % 64));
    } else {
        visit(cells, |cell| marks[cell] = 1);
    }
    println!("{}", marks.iter().map(|marks| marks.count_ones()).sum::<u32>());
}
