//! One recorder for each rank of a job.

use crate::support::{MEMLAT, Sandbox, may_sample, project, succeeded};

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

#[test]
#[ignore = "needs the three-node guest"]
fn a_user_runs_128_recorders_at_once_within_the_default_limits() {
    let sandbox = Sandbox::new();
    // Each workload says that it is being recorded, then waits until all are.
    let script = r#"
        echo 2 >/proc/sys/kernel/perf_event_paranoid
        mkdir -m 777 /tmp/job; cd /tmp/job; mkfifo -m 666 go
        cat >job.sh <<'END'
ulimit -l 8192; ulimit -n 1024
exec 3<>go
for rank in $(seq 0 127); do
    OMPI_COMM_WORLD_RANK=$rank memlat record -o run-%r.mlat -- sh -c ": >ready-$rank; read line <go" 2>>log || : >failed &
done
until [ -e failed ] || [ $(ls | grep -c ready) = 128 ]; do sleep 1; done
seq 128 >&3
wait
END
        su user -c 'sh job.sh'
        if [ -e failed ]; then cat log; exit 1; fi
        memlat report run-*.mlat --by rank,op -o /out/ranks.json"#;
    sandbox.in_guest(&[], script);
    let report: serde_json::Value =
        serde_json::from_slice(&std::fs::read(sandbox.path("ranks.json")).unwrap()).unwrap();
    assert_eq!((&report["recording"]["recordings"], &report["recording"]["lost"]), (&128.into(), &0.into()));
    assert_eq!(report["recording"]["complete"], true);
}
