//! Finds the oldest session. The change: the time stamps get a vector of their own.

use std::hint::black_box;

#[path = "../common.rs"]
mod common;

struct Session {
    last_seen: u32,
    _token: [u8; 316],
}

#[inline(never)]
fn oldest(stamps: impl Iterator<Item = u32>) -> u64 {
    stamps.min().unwrap_or(0).into()
}

fn main() {
    let run = common::variant();
    let mut state = 1;
    let stamps: Vec<u32> = (0..(1 << 20) / run.shrink).map(|_| common::next_random(&mut state) as u32).collect();
    let sessions: Vec<Session> = stamps.iter().map(|&last_seen| Session { last_seen, _token: [1; 316] }).collect();
    let pass = |_| match run.fixed {
        true => oldest(black_box(&stamps).iter().copied()),
        false => oldest(black_box(&sessions).iter().map(|session| session.last_seen)),
    };
    println!("{}", (0..150 * run.shrink).map(pass).sum::<u64>());
}
