//! Generated samples of data whose size is known.

use std::ops::Range;

use fastrand::Rng;

use super::*;

const MIB: u64 = (1 << 20) / PAGE_BYTES;
const SAMPLE_COUNTS: [usize; 4] = [300, 3000, 30_000, 300_000];

fn visit(ip: u64, page: u64) -> Visit {
    Visit { pool: Some(1), page: (1, page), instruction: (1, ip), mapping_pages: u64::MAX }
}

fn drawn(count: usize, mut draw: impl FnMut(&mut Rng) -> Visit) -> Vec<Visit> {
    let mut random = Rng::with_seed(count as u64);
    (0..count).map(|_| draw(&mut random)).collect()
}

fn uniform(count: usize, pages: Range<u64>) -> Vec<Visit> {
    drawn(count, |random| visit(1, random.u64(pages.clone())))
}

/// Checks that nine in ten samples of each part get its reach.
#[track_caller]
fn check(cache_mebibytes: u64, parts: &[(Vec<Visit>, Reach)]) {
    let all = parts.iter().flat_map(|(visits, _)| visits).copied().collect();
    let footprint = Footprint::of(all, Cache::advertised(Some(cache_mebibytes << 20)));
    for (visits, expected) in parts {
        let found = visits.iter().counts_by(|visit| format!("{}", footprint.pages[&visit.page]));
        let right = found.get(&expected.to_string()).copied().unwrap_or(0);
        assert!(10 * right >= 9 * visits.len(), "not {expected}: {found:?}");
    }
}

#[test]
fn an_array_is_judged_by_its_size_whatever_the_sample_count() {
    for count in SAMPLE_COUNTS {
        for (mebibytes, reach) in
            [(1, Reach::Cached), (2, Reach::Cached), (20, Reach::Unclear), (64, Reach::Memory), (8192, Reach::Memory)]
        {
            check(32, &[(uniform(count, 0..mebibytes * MIB), reach)]);
        }
    }
}

#[test]
fn a_million_samples_do_not_make_large_data_look_hot() {
    check(32, &[(uniform(1_000_000, 0..64 * MIB), Reach::Memory)]);
}

#[test]
fn a_few_samples_decide_only_what_they_can() {
    check(16, &[(uniform(60, 0..64 * MIB), Reach::Memory)]);
    check(16, &[(uniform(10, 0..64 * MIB), Reach::Unclear)]);
    check(16, &[(uniform(10, 0..16), Reach::Cached)]);
}

#[test]
fn a_guest_has_the_cache_that_was_measured_and_never_the_whole_of_its_hosts() {
    let of_array = |mebibytes: u64, measured: Option<u64>| {
        let array = DataSample { instruction: (1, 1), target: DataTarget::Array(ArraySize::About(mebibytes << 20)) };
        Footprint::estimate(Vec::new(), measured.map(|measured| measured << 20), Some(480 << 20)).reach(&array)
    };
    assert_eq!([of_array(128, None), of_array(12, None)], [Reach::Memory, Reach::Unclear]);
    assert_eq!([of_array(12, Some(4)), of_array(3, Some(4))], [Reach::Memory, Reach::Unclear]);
    assert_eq!([of_array(3, None), of_array(3, Some(8))], [Reach::Cached; 2]);
}

#[test]
fn one_instruction_can_touch_hot_and_cold_data() {
    for count in SAMPLE_COUNTS {
        let cold = (uniform(count / 2, MIB..512 * MIB), Reach::Memory);
        check(32, &[(uniform(count / 2, 0..MIB / 4), Reach::Cached), cold]);
    }
}

#[test]
fn rarely_sampled_instructions_are_judged_together() {
    for count in SAMPLE_COUNTS {
        let cold = drawn(count, |random| visit(random.u64(100..900), random.u64(0..256 * MIB)));
        let hot_among_them = drawn(count / 3, |random| visit(random.u64(0..100), random.u64(0..10) * 5000));
        check(32, &[(cold, Reach::Memory), (hot_among_them, Reach::Cached)]);
    }
}

#[test]
fn the_inner_pages_of_a_tree_do_not_hide_its_leaves() {
    let leaves = |ip| drawn(500 + ip as usize, |random| visit(ip, random.u64(0..512 * MIB)));
    let inner = drawn(150, |random| visit(1, Rng::with_seed(random.u64(0..300)).u64(0..512 * MIB)));
    let (leaves, other_leaves) = (leaves(1), leaves(2));
    let footprint = Footprint::of([&inner[..], &leaves, &other_leaves].concat(), Cache::advertised(None));
    let beyond = leaves.iter().filter(|visit| footprint.pages[&visit.page] == Reach::Memory).count();
    assert!(beyond > 450, "{beyond}");
}

#[test]
fn a_few_pages_scattered_over_a_large_heap_are_cached() {
    for count in SAMPLE_COUNTS {
        let scattered = drawn(count, |random| visit(2, Rng::with_seed(random.u64(0..200)).u64(0..1024 * MIB)));
        check(32, &[(scattered.clone(), Reach::Cached)]);
        check(32, &[(scattered, Reach::Cached), (uniform(count, 0..1024 * MIB), Reach::Memory)]);
    }
}

#[test]
fn processes_share_a_buffer_pool_but_not_their_own_memory() {
    let shared = drawn(2000, |random| Visit {
        pool: None,
        instruction: (random.u64(0..200), 1),
        ..visit(1, random.u64(0..256 * MIB))
    });
    let private = drawn(20_000, |random| {
        let process = random.u64(2..200);
        Visit { pool: Some(process), page: (process, random.u64(0..MIB)), ..visit(1, 0) }
    });
    check(32, &[(shared, Reach::Memory), (private, Reach::Cached)]);
}

#[test]
fn a_load_without_an_address_is_like_the_others_at_its_instruction() {
    let footprint = Footprint::of(uniform(300, 0..512 * MIB), Cache::advertised(None));
    let at = |ip| DataSample { instruction: (1, ip), target: DataTarget::Unknown };
    assert_eq!([1, 2].map(|ip| footprint.reach(&at(ip))), [Reach::Memory, Reach::Unclear]);
}
