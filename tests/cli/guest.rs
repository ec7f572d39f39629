//! `record` on a real kernel with three nodes, where it may also change settings and record the whole machine.

use serde_json::Value;

use crate::record::own_faults;
use crate::support::Sandbox;

const PAGES: &str = "1000:0:0 2000:0:1 3000:2:2 500:3:1";
const CELLS: [(u64, u64, u64); 4] = [(0, 0, 1000), (0, 1, 2000), (1, 2, 3000), (1, 1, 500)];

fn cell(rows: &[Value], from: u64, home: impl Into<Value> + Copy) -> u64 {
    own_faults(rows, |row| row["cpu_node"] == from && row["mem_node"] == home.into())
}

#[test]
#[ignore = "needs the guest"]
fn pages_land_in_the_right_cells_for_root_and_for_a_user() {
    let sandbox = Sandbox::new();
    let touch = sandbox.compile("touch_pages.c", &[]);
    let script = format!(
        "echo 0 > /proc/sys/kernel/numa_balancing; echo 2 > /proc/sys/kernel/perf_event_paranoid
        memlat record --source faults -o /out/root.mlat -- touch_pages 0 {PAGES}
        su user -c 'memlat record --source faults -o /out/user.mlat -- touch_pages 1 {PAGES}'
        su user -c 'memlat record --source faults -o /out/hasty.mlat -- touch_pages 0 {PAGES}'
        su user -c \"memlat record --source faults -o /out/exec.mlat -- sh -c 'numactl -m 1 /usr/local/bin/churn execs 40'\"
        echo +pids > /sys/fs/cgroup/cgroup.subtree_control; mkdir /sys/fs/cgroup/job
        memlat record --source faults -o /out/cgroup.mlat --cgroup /job -- \\
            sh -c 'touch_pages 0 77; echo $$ > /sys/fs/cgroup/job/cgroup.procs; touch_pages 0 {PAGES}'
        memlat record --source faults -o /out/machine.mlat -a -- touch_pages 0 {PAGES}
        memlat record --source faults -o /out/unplugged.mlat -- sh -c 'echo 0 > /sys/devices/system/cpu/cpu1/online; touch_pages 0 {PAGES}'
        memlat record --source faults -o /out/offline.mlat -- touch_pages 0 {PAGES}
        unshare -pf memlat record --source faults -o /out/namespace.mlat -- touch_pages 0 {PAGES}"
    );
    sandbox.in_guest(&[&touch, &sandbox.compile("churn.c", &[])], &script);
    let rows = |name: &str| sandbox.rows(&["report", &format!("{name}.mlat"), "--by", "cpu-node,mem-node,page"]);
    for name in ["root", "user", "cgroup", "machine", "unplugged", "offline", "namespace"] {
        let rows = rows(name);
        assert_eq!(CELLS.map(|(from, home, _)| (from, home, cell(&rows, from, home))), CELLS, "{name}");
        assert_eq!(own_faults(&rows, |_| true), 6500, "{name}");
    }
    // Pages that were gone before the look-up are unknown, and none is in a wrong cell.
    let hasty = rows("hasty");
    assert!(CELLS.iter().all(|&(from, home, pages)| cell(&hasty, from, home) <= pages));
    let right: u64 = CELLS.iter().map(|&(from, home, _)| cell(&hasty, from, home)).sum();
    assert_eq!(right + own_faults(&hasty, |row| row["mem_node"].is_null()), 6500);
    assert_eq!(own_faults(&rows("exec"), |row| row["mem_node"] == 1 || row["mem_node"].is_null()), 160);
}

#[test]
#[ignore = "needs the guest"]
fn a_user_is_told_what_stands_in_the_way() {
    let sandbox = Sandbox::new();
    let touch = sandbox.compile("touch_pages.c", &[]);
    let script = "
        as_user() { su user -c \"$2\" > /out/$1.txt 2>&1 || echo status $? >> /out/$1.txt; }
        as_user paranoid 'memlat record -- touch /out/ran'
        as_user doctor 'memlat doctor'
        as_user demo 'memlat demo -o /out/demo.svg'
        echo 2 > /proc/sys/kernel/perf_event_paranoid
        as_user machine 'memlat record -a -- touch /out/ran'
        as_user other 'memlat record -p 1 -- touch /out/ran'
        as_user pebs 'memlat record --source pebs -- touch /out/ran'
        echo 16 > /proc/sys/kernel/perf_event_mlock_kb
        as_user tight 'ulimit -l 0; memlat record -- touch_pages 0 10'
        echo 0 > /proc/sys/kernel/perf_event_mlock_kb
        as_user locked 'ulimit -l 0; memlat record -- touch /out/ran'
        mkdir /tmp/small; mount -t tmpfs -o size=4k small /tmp/small; echo PERFILE2 earlier > /tmp/small/x.mlat
        memlat record -o /tmp/small/x.mlat -- touch /out/ran > /out/full.txt 2>&1 || cat /tmp/small/x.mlat >> /out/full.txt";
    sandbox.in_guest(&[&touch], script);
    let sysctl = "sudo sysctl kernel.perf_event_paranoid=2";
    let expected: [(&str, &[&str]); 9] = [
        ("paranoid", &["perf_event_paranoid is 3", sysctl, "status 125"]),
        ("doctor", &["perf_event_paranoid is 3", sysctl]),
        ("demo", &[sysctl, "wrote /out/demo.svg"]),
        ("machine", &["perf_event_paranoid=0", "status 125"]),
        ("other", &["belongs to another user", "status 125"]),
        ("pebs", &["--source timer", "status 125"]),
        ("tight", &["next: memlat report"]),
        ("locked", &["locked memory", "status 125"]),
        ("full", &["No space left", "earlier"]),
    ];
    for (name, phrases) in expected {
        let said = std::fs::read_to_string(sandbox.path(&format!("{name}.txt"))).unwrap();
        assert!(phrases.iter().all(|phrase| said.contains(phrase)), "{name}: {said}");
    }
    assert!(!sandbox.path("ran").exists() && sandbox.path("demo.svg").exists());
}

#[test]
#[ignore = "needs the guest"]
fn attaching_works_when_short_threads_have_lower_ids_than_their_process() {
    let sandbox = Sandbox::new();
    // The counters that stay open spare the kernel patching its code under the busy threads.
    let script = "
        memlat stat -e page-faults,minor-faults -o /dev/null -- sleep 900 & sleep 1
        echo 30000 > /proc/sys/kernel/ns_last_pid; churn threads 1000000 &
        echo 500 > /proc/sys/kernel/ns_last_pid
        for attempt in $(seq 5); do memlat record --source faults -o /out/churn.mlat -p $! --duration 50ms; done
        kill $!";
    sandbox.in_guest(&[&sandbox.compile("churn.c", &[])], script);
    assert_eq!(sandbox.rows(&["report", "churn.mlat", "--by", "process"])[0]["process"], 30001);
}
