//! Look-ups in Rust's collections. See shapes.c for the `accesses` lines, in which `*` matches any text.
//! With a collection's name and a size as arguments, it looks up random keys for about half a second.

use std::collections::{BTreeMap, HashMap};
use std::hint::black_box;
use std::time::{Duration, Instant};

#[derive(Clone, Default)]
struct Order {
    price: f64,
    quantity: u32,
    _note: [u64; 6],
}

struct Link {
    weight: u64,
    next: Option<Box<Link>>,
}

// accesses: Order.quantity (u64,Order).0 *HashMap<u64,Order>* u8? *Tag*?
#[unsafe(no_mangle)]
#[inline(never)]
fn in_hash_map(orders: &HashMap<u64, Order>, key: u64) -> u32 {
    orders.get(&key).map_or(0, |order| order.quantity)
}

// accesses: Order.price *Node<u64,Order>* *BTreeMap<u64,Order>*
#[unsafe(no_mangle)]
#[inline(never)]
fn in_btree_map(orders: &BTreeMap<u64, Order>, key: u64) -> f64 {
    orders.get(&key).map_or(0.0, |order| order.price)
}

// accesses: Order.price *Vec<Order>*
#[unsafe(no_mangle)]
#[inline(never)]
#[allow(clippy::ptr_arg)]
fn in_vec(orders: &Vec<Order>) -> f64 {
    orders.iter().map(|order| order.price).sum()
}

// accesses: Link.weight Link.next
#[unsafe(no_mangle)]
#[inline(never)]
fn in_list(first: &Link) -> u64 {
    std::iter::successors(Some(first), |link| link.next.as_deref()).map(|link| link.weight).sum()
}

fn repeat(count: u64, look_up: impl Fn(u64) -> f64) {
    let (start, mut random, mut sum) = (Instant::now(), 1u64, 0.0);
    while start.elapsed() < Duration::from_millis(500) {
        for _ in 0..10_000 {
            random = random.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            sum += look_up((random >> 33) % count);
        }
    }
    println!("{sum}");
}

fn main() {
    black_box((in_hash_map as fn(_, _) -> _, in_btree_map as fn(_, _) -> _, in_vec as fn(_) -> _, in_list as fn(_) -> _));
    let arguments: Vec<String> = std::env::args().collect();
    let count: u64 = arguments[2].parse().unwrap();
    let entries = (0..count).map(|key| (key, Order { price: key as f64, ..Order::default() }));
    if arguments[1] == "HashMap" {
        let orders: HashMap<u64, Order> = entries.collect();
        repeat(count, |key| orders[&key].quantity.into());
    } else {
        let orders: BTreeMap<u64, Order> = entries.collect();
        repeat(count, |key| orders[&key].price);
    }
}
