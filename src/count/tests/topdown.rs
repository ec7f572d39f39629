//! Each script is worked by hand to give 10% front end, 5% bad speculation, 25% retiring and 60% back end.

use super::*;

const LEVEL_ONE: [&str; 4] = ["frontend_bound", "bad_speculation", "retiring", "backend_bound"];
const SHARES: [f64; 4] = [0.1, 0.05, 0.25, 0.6];

/// Of 4,000 slots: undelivered, issued and retired.
const FOUR_SLOTS: [(u64, u64); 3] = [(0x019c, 400), (0x010e, 1120), (0x02c2, 1000)];
/// (500 + 100) / (525 + 100 + 0.25 * 300 + 100) is three quarters.
const SKYLAKE_STALLS: [(u64, u64); 4] = [(0x1400_14a3, 500), (0x0400_04a3, 525), (0x02a6, 100), (0x04a6, 300)];

fn passes() -> CountOptions {
    CountOptions { overflow: Overflow::Passes, ..CountOptions::default() }
}

fn assert_shares(outcome: &Outcome, memory: Option<f64>) {
    assert_eq!(LEVEL_ONE.map(|name| outcome.values(name)).concat(), SHARES.map(Some));
    assert_eq!(outcome.values("memory_bound"), [memory]);
    assert_eq!(outcome.values("core_bound"), [memory.map(|memory| ((0.6 - memory) * 1e6).round() / 1e6)]);
    assert!(is_memory_bound(&outcome.counts));
}

#[test]
fn skylake_splits_the_back_end_when_it_may_run_again() {
    let script = [&FOUR_SLOTS[..], &SKYLAKE_STALLS, &[(0x3c, 1000), (0x010d, 20), (0x40a6, 100)]].concat();
    let model = Model::new("skylake-sp");
    let once = count(&model, CountOptions::default(), "-m topdown", by_config(&script));
    assert_shares(&once, None);
    assert_eq!(once.statuses()[..4], [Exactness::Exact; 4]);
    assert!(once.notes.starts_with("Not measured: memory_bound, core_bound") && once.notes.contains("--passes"));
    assert_shares(&count(&model, passes(), "-m topdown", by_config(&script)), Some(0.45));
}

#[test]
fn haswell_has_its_own_recovery_and_stall_events() {
    // (400 + 50) / (450 + (500 - 400) - 0 + 50) is three quarters.
    let stalls = [(0x0600_06a3, 400), (0x08a2, 50), (0x0400_04a3, 450), (0x0100_02b1, 500), (0x0200_02b1, 400)];
    let unused = [(0x0300_02b1, 1), (0xc0, 900), (0x015e, 77), (0x0400_019c, 50)];
    let script = [&FOUR_SLOTS[..], &stalls, &unused, &[(0x3c, 1000), (0x0100_030d, 20)]].concat();
    assert_shares(&count(&Model::new("haswell-ep"), passes(), "-m topdown", by_config(&script)), Some(0.45));
}

#[test]
fn smt_halves_what_both_threads_count() {
    let model = Model::new("skylake-sp").with(SMT, "1").with(WATCHDOG, "0");
    let machine_wide = CountOptions { is_machine_wide: true, sees_siblings: true, ..CountOptions::default() };
    let script = [&FOUR_SLOTS[..], &[(0x20_003c, 2000), (0x20_010d, 40)]].concat();
    let outcome = count(&model, machine_wide, "-m topdown", by_config(&script));
    assert_shares(&outcome, None);
    assert_eq!(outcome.groups.iter().map(|group| group.1).collect_vec(), [Some(0), Some(1)]);

    // A thread that has the core to itself for a quarter of its 1,600 cycles gets 1,000 cycles' worth of slots.
    let script = [&FOUR_SLOTS[..], &[(0x3c, 1600), (0x023c, 10), (0x013c, 40), (0x010d, 20)]].concat();
    let outcome = count(&model, passes(), &format!("-m {}", LEVEL_ONE.join(",")), by_config(&script));
    assert_eq!(LEVEL_ONE.map(|name| outcome.values(name)).concat(), SHARES.map(Some));
}

#[test]
fn slots_leads_its_group_from_ice_lake_on() {
    // A hundredth of the slots is dropped, which the front end is not blamed for.
    let shares =
        |backend| [(0x400, 10_000), (0x8000, 2500), (0x8100, 6400 - backend), (0x8200, 1100), (0x8300, backend)];
    let icelake =
        [&shares(5900)[..], &SKYLAKE_STALLS, &[(0x100d, 100), (0x0104_010d, 20), (0x0200_40a6, 100)]].concat();
    let golden_cove = [&shares(6000)[..], &[(0x10ad, 100), (0x8700, 4500)]].concat();
    let models = [
        ("icelake-sp", &icelake, None),
        ("sapphire-rapids", &golden_cove, None),
        ("granite-rapids", &golden_cove, None),
        ("alder-lake", &golden_cove, Some(0)),
    ];
    for (name, script, cpu) in models {
        let outcome = count(&Model::new(name), CountOptions::default(), "-m topdown", by_config(script));
        assert_shares(&outcome, Some(0.45));
        assert_eq!(outcome.statuses(), [Exactness::Exact; 6], "{name}");
        let [(4, on, configs)] = &outcome.groups[..] else { panic!("{name}: {:?}", outcome.groups) };
        assert_eq!((*on, configs[0], configs.len()), (cpu, 0x400, script.len()), "{name}");
    }
    let typed = count(&Model::new("icelake-sp"), CountOptions::default(), "r1d1,topdown-retiring", |_| 1);
    assert_eq!(typed.groups, [(4, None, vec![0x400, 0x1d1, 0x8000])]);
}

#[test]
fn zen_has_six_or_eight_slots_and_a_share_for_the_sibling() {
    for (name, cycles) in [("zen4", 4000), ("zen5", 3000)] {
        let script = |backend| {
            [
                (0x76, cycles),
                (0x1_0000_01a0, 2400),
                (0x07aa, 7200),
                (0xc1, 6000),
                (0x1_0000_1ea0, backend),
                (0xa2d6, 75),
                (0x02d6, 100),
            ]
        };
        let model = Model::new(name);
        assert_shares(&count(&model, CountOptions::default(), "-m topdown", by_config(&script(14_400))), None);
        assert_shares(&count(&model, passes(), "-m topdown", by_config(&script(14_400))), Some(0.45));
        let contended = count(&model, CountOptions::default(), "-m topdown", by_config(&script(2400)));
        assert_eq!(contended.values("smt_contention"), [Some(0.5)]);
        assert!(!is_memory_bound(&contended.counts));
    }
}

#[test]
fn shares_out_of_range_are_invalid_together() {
    let too_few_cycles = [&FOUR_SLOTS[..], &[(0x3c, 200), (0x010d, 20)]].concat();
    let half_the_slots =
        [(0x400, 20_000), (0x8000, 2500), (0x8100, 400), (0x8200, 1100), (0x8300, 6000), (0x10ad, 0), (0x8700, 1)];
    for (name, script) in [("skylake-sp", &too_few_cycles[..]), ("sapphire-rapids", &half_the_slots)] {
        let outcome = count(&Model::new(name), CountOptions::default(), "-m topdown", by_config(script));
        assert_eq!(outcome.statuses()[..4], [Exactness::Invalid; 4], "{name}");
        assert!(outcome.counts.iter().all(|count| count.number().is_none()) && outcome.notes.contains("Invalid"));
    }
}
