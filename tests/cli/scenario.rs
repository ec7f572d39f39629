//! `memlat scenario`.

use assert_cmd::Command;
use clap::ValueEnum;
use memlat::scenarios::{Resources, Scenario};

use crate::support::{MEMLAT, Sandbox};

#[test]
fn each_scenario_runs_in_silence_or_says_what_it_needs() {
    let resources = Resources::find().unwrap();
    for scenario in Scenario::value_variants() {
        let args = ["scenario", &scenario.to_string(), "--seconds", "10ms", "--size", "1k"];
        let result = Command::new(MEMLAT).args(args).assert().stdout("");
        if resources.meet(scenario.requirement()) {
            result.success().stderr("");
        } else {
            let message =
                format!("error: {scenario} needs {}, which this process does not have\n", scenario.requirement());
            result.code(1).stderr(message);
        }
    }
}

#[test]
fn a_size_beyond_the_free_memory_is_refused() {
    let result = Command::new(MEMLAT).args(["scenario", "healthy", "--size", "1000T"]).assert().code(1);
    assert!(String::from_utf8_lossy(&result.get_output().stderr).contains("to spare"));
}

#[test]
#[ignore = "needs the three-node guest"]
fn data_and_threads_are_where_each_scenario_says() {
    // Each line: the scenario, the nodes of its grid once all 64 MiB are there, and the CPUs of its workers.
    let script = r#"for name in healthy serial-first-touch misplaced shared-by-all slow-tier dram remote-dram; do
        memlat scenario $name --size 64M --seconds 100 &
        until grep -q anon=16384 /proc/$!/numa_maps; do sleep 1; done; sleep 2
        echo $name $(grep anon=16384 /proc/$!/numa_maps | grep -o 'N[0-9]') \
            $(grep -h Cpus_allowed_list /proc/$!/task/*/status | cut -f2 | grep -v -- - | sort)
        kill $!; wait
    done 2>/dev/null"#;
    let expected = [
        "healthy N0 N1 0 1 2 3",
        "serial-first-touch N0 0 1 2 3",
        "misplaced N0 2",
        "shared-by-all N0 0 1 2 3",
        "slow-tier N2 0",
        "dram N0 0",
        "remote-dram N1 0",
    ];
    assert_eq!(Sandbox::new().in_guest(&[], script).lines().collect::<Vec<_>>(), expected);
}
