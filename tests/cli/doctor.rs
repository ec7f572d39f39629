//! `doctor` on real machines' descriptions, and the causes that it tells apart.

use std::fs;

use memlat_fixtures::platform::{Platform, Vendor};
use serde_json::{Value, json};

use crate::support::{MEMLAT, Sandbox, may_sample, shared, stderr, succeeded};

fn check<'a>(report: &'a Value, name: &str) -> &'a Value {
    ["sources", "access", "counters"]
        .iter()
        .flat_map(|list| report[list].as_array().unwrap())
        .find(|check| check["name"] == name)
        .unwrap()
}

/// Each node's id and how many CPUs it has.
fn nodes(report: &Value) -> Vec<(u64, usize)> {
    report["rows"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| (row["node"].as_u64().unwrap(), row["cpus"].as_array().unwrap().len()))
        .collect()
}

#[test]
fn a_virtual_machine_without_a_pmu_is_not_blamed_on_permissions() {
    let sandbox = Sandbox::new();
    let files = [
        ("sys/devices/system/cpu/online", "0"),
        ("proc/cpuinfo", "vendor_id : GenuineIntel\ncpu family : 6\nmodel : 255\nflags : fpu hypervisor\n"),
    ];
    for (name, text) in files {
        let path = sandbox.path("vm").join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text)).unwrap();
    }
    let cause = "this virtual machine exposes no PMU";
    assert_eq!(check(&sandbox.json(&["doctor", "--sysroot", "vm"]), "pebs")["detail"], cause);
    sandbox.refuses(&["--sysroot", "vm", "record", "--source", "pebs", "--", "true"], 125, cause);
    if may_sample() {
        assert!(
            stderr(&succeeded(sandbox.run(&["--sysroot", "vm", "record", "--", "true"])))
                .lines()
                .next()
                .unwrap()
                .ends_with(cause)
        );
    }
    sandbox.refuses(&["doctor", "--sysroot", "missing"], 1, "lists no CPUs");
}

#[test]
fn a_seccomp_filter_is_recognised() {
    let sandbox = Sandbox::new();
    let output = sandbox
        .command(sandbox.compile("no_perf_events.c", &[]))
        .args([MEMLAT, "record", "--", "touch", "ran"])
        .output()
        .unwrap();
    assert!(
        stderr(&output).contains("seccomp") && stderr(&output).contains("--cap-add PERFMON"),
        "{}",
        stderr(&output)
    );
    assert!(output.status.code() == Some(125) && !sandbox.path("ran").exists());
}

#[test]
#[ignore = "needs ../shared"]
fn every_real_topology_is_read() {
    let sandbox = Sandbox::new();
    for archive in fs::read_dir(shared("data/topologies")).unwrap().map(|entry| entry.unwrap().path()) {
        if archive.extension().is_some_and(|extension| extension == "bz2") {
            succeeded(sandbox.command("tar").arg("xjf").arg(archive).output().unwrap());
        }
    }
    let each = |ids: &[u64], cpus| ids.iter().map(|&id| (id, cpus)).collect::<Vec<_>>();
    let expected = [
        ("128arm-2pa2n8cluster4co", each(&[0, 1, 2, 3], 32), true),
        ("20em64t-hybrid-1p6c2t+2ca4co1t", each(&[0], 20), false),
        ("2arm-2c", each(&[0], 2), false),
        ("32em64t-2n8c+1mic", each(&[0, 1], 8), false),
        ("40intel64-4n10c+pci-conflicts", each(&[0, 1, 2, 3], 10), false),
        ("48amd64-4d2n6c-sparse", each(&[0, 1, 2, 33, 34, 45, 72, 73], 6), true),
        ("fakeheteromemtiers", [each(&[0, 1, 2], 2), each(&[4, 6, 8, 9], 0)].concat(), true),
        // Most of its CPUs are offline.
        ("nvidiagpunumanodes", [each(&[0, 8], 16), each(&[250, 251, 252, 253, 254, 255], 0)].concat(), false),
    ];
    assert_eq!(fs::read_dir(sandbox.path("")).unwrap().count(), expected.len());
    for (tree, expected, has_clusters) in expected {
        let report = sandbox.json(&["doctor", "--sysroot", tree]);
        assert_eq!(
            (nodes(&report), report["layout"].to_string().contains("Sub-NUMA")),
            (expected, has_clusters),
            "{tree}"
        );
        assert!(report["rows"].as_array().unwrap().iter().all(|row| row["memory"] != 0), "{tree}");
    }
}

#[test]
fn every_model_has_its_nodes_and_its_own_source() {
    for processor in Platform::all().map(|platform| platform.processor) {
        let model = processor.name;
        let sandbox = Sandbox::new();
        sandbox.model_machine(model);
        let report = sandbox.json(&["doctor", "--sysroot", "model"]);
        assert_eq!(nodes(&report), if model == "alder-lake" { vec![(0, 2)] } else { vec![(0, 1), (1, 1)] });
        let (own, other) = if processor.vendor == Vendor::Intel { ("pebs", "ibs") } else { ("ibs", "pebs") };
        assert!(
            check(&report, own)["works"] != json!(false) && check(&report, other)["works"] == json!(false),
            "{report}"
        );
        assert!(model != "skylake-sp" || check(&report, "numa")["works"].is_null(), "{report}");
    }
}

#[test]
#[ignore = "needs two quiet CPUs"]
fn the_self_test_passes_on_a_working_source_and_fails_on_a_hollow_one() {
    let sandbox = Sandbox::new();
    let (doctor, self_test) = (sandbox.json(&["doctor"]), sandbox.json(&["doctor", "--self-test"]));
    // Wherever the machine can sample load latency, that is what must have been tested.
    let has_pmu = ["pebs", "ibs"].iter().any(|source| check(&doctor, source)["works"] == true);
    assert_eq!(self_test["self_test"]["tested_pmu"], has_pmu, "{self_test}");
    let rows = self_test["rows"].as_array().unwrap();
    assert!(rows.iter().filter(|row| row["result"] == "passed").count() >= 3, "{rows:?}");
    sandbox.model_machine("stand-in");
    sandbox.refuses(&["doctor", "--self-test", "--sysroot", "model"], 1, "checks failed");
}
