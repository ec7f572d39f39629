//! One recorder for each rank of a job.

use std::fs;
use std::os::unix::process::CommandExt;

use crate::support::{MEMLAT, Sandbox, may_sample, project, stderr, succeeded};

#[test]
#[ignore = "needs Open MPI"]
fn an_mpi_job_is_reported_by_rank() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    succeeded(
        sandbox.command("mpicc").arg(project("fixtures/programs/ranks.c")).args(["-o", "ranks"]).output().unwrap(),
    );
    let mut job = sandbox.command("mpirun");
    job.args([
        "--allow-run-as-root",
        "--oversubscribe",
        "-n",
        "2",
        "--mca",
        "pml",
        "ob1",
        "--mca",
        "btl",
        "self,vader",
    ]);
    job.args(["--mca", "oob_tcp_if_include", "lo", "--timeout", "120"]);
    job.args([MEMLAT, "record", "--source", "faults", "-o", "run-%h-%r.mlat", "--", "./ranks"]);
    succeeded(job.output().unwrap());

    let host = nix::unistd::gethostname().unwrap().into_string().unwrap();
    let files = [0, 1].map(|rank| format!("run-{host}-{rank}.mlat"));
    let rows = sandbox.rows(&["report", &files[0], &files[1], "--by", "host,rank", "--where", "mapping=*memfd:block*"]);
    let seen: Vec<_> =
        rows.iter().map(|row| (row["host"].as_str(), row["rank"].as_u64(), row["samples"].as_u64())).collect();
    assert_eq!(seen, [(Some(&*host), Some(1), Some(2000)), (Some(&*host), Some(0), Some(1000))]);
}

/// Each workload says that it is being recorded, then waits until all are.
const JOB: &str = r#"
    ulimit -l 8192; ulimit -n 1024
    mkfifo go; exec 3<>go
    for rank in $(seq 0 127); do
        OMPI_COMM_WORLD_RANK=$rank ./memlat record -o run-%r.mlat -- sh -c ": >ready-$rank; read line <go" || : >failed &
    done
    until [ -e failed ] || [ $(ls | grep -c ready) = 128 ]; do sleep 1; done
    seq 128 >&3
    wait
    [ ! -e failed ]"#;
const NOBODY: u32 = 65534;

#[test]
#[ignore = "needs room for 128 recorders"]
fn a_user_runs_128_recorders_at_once_within_the_default_limits() {
    let sandbox = Sandbox::new();
    fs::copy(MEMLAT, sandbox.path("memlat")).unwrap();
    let mut job = sandbox.command("sh");
    if nix::unistd::geteuid().is_root() {
        std::os::unix::fs::chown(sandbox.path("."), Some(NOBODY), Some(NOBODY)).unwrap();
        job.uid(NOBODY).gid(NOBODY);
    }
    let output = job.args(["-c", JOB]).output().unwrap();
    if !sandbox.path("ready-0").exists() && stderr(&output).contains("perf_event_paranoid") {
        return crate::support::skip("this kernel lets no unprivileged user sample");
    }
    succeeded(output);
    let files: Vec<String> = (0..128).map(|rank| format!("run-{rank}.mlat")).collect();
    let arguments: Vec<&str> = ["report", "--by", "rank"].into_iter().chain(files.iter().map(String::as_str)).collect();
    let about = &sandbox.json(&arguments)["recording"];
    assert!(about["recordings"] == 128 && about["lost"] == 0 && about["complete"] == true, "{about}");
}
