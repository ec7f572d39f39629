//! Three loops of fixtures/programs/walks.c in Rust, with the same arguments and output.

use std::cell::Cell;
use std::hint::black_box;
use std::time::Instant;

const STEPS: usize = 1 << 16;

#[derive(Clone, Default)]
#[repr(C, align(64))]
struct Line<'a> {
    next: Cell<Option<&'a Line<'a>>>,
}

#[derive(Clone, Default)]
#[repr(C, align(64))]
struct Numbered(usize);

/// For a power of two, this visits every line once.
fn following(line: usize, lines: usize) -> usize {
    line.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407) & (lines - 1)
}

type Walk = (usize, Box<dyn FnMut()>);

/// The array's address, and a batch of steps over it.
fn walk(kind: &str, lines: usize) -> Walk {
    if kind == "list" {
        let nodes = &*vec![Line::default(); lines].leak();
        nodes.iter().enumerate().for_each(|(line, node)| node.next.set(Some(&nodes[following(line, lines)])));
        let mut at = &nodes[0];
        let step = move || at = std::iter::successors(Some(at), |node| node.next.get()).nth(STEPS).unwrap();
        return (nodes.as_ptr() as usize, Box::new(step));
    }
    let array: Vec<_> = (0..lines).map(|line| Numbered(following(line, lines))).collect();
    let (start, mut at) = (array.as_ptr() as usize, 0);
    if kind == "chase" {
        return (start, Box::new(move || at = (0..STEPS).fold(at, |at, _| array[at].0)));
    }
    let gather = move || {
        let picks = std::iter::repeat_with(|| {
            at = following(at, 1 << 63);
            (at >> 30) % array.len()
        });
        black_box(picks.take(STEPS).map(|pick| array[pick].0).sum::<usize>());
    };
    (start, Box::new(gather))
}

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let mut walks = [2, 3].map(|which| {
        let bytes = (arguments[which].parse::<usize>().unwrap() << 20).max(64 << 10);
        (walk(&arguments[1], bytes / 64), bytes, 0.0)
    });
    while walks[0].2 < arguments[4].parse().unwrap() {
        for ((_, batch), _, seconds) in &mut walks {
            let start = Instant::now();
            batch();
            *seconds += start.elapsed().as_secs_f64();
        }
    }
    for ((start, _), bytes, seconds) in walks {
        println!("{start:#x} {bytes} {seconds}");
    }
}
