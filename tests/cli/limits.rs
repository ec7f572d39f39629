//! Generated files with absurd content. Each is read under a cap on memory and processor time.

use std::iter::repeat_n;
use std::process::Output;

use memlat_analysis::format::mlat::{Encoder, Writer};
use memlat_analysis::model::header::Header;
use memlat_analysis::model::ids::{CpuId, NodeId};
use memlat_analysis::model::sample::{Access, Batch, Column, Op};
use memlat_analysis::model::sideband::Sideband;
use memlat_analysis::model::topology::Node;
use memlat_fixtures::{Format, Machine, Sample, source};
use serde_json::Value;

use crate::support::{MEMLAT, Sandbox, stderr, stdout, succeeded};

fn capped(sandbox: &Sandbox, arguments: &str) -> Output {
    let script = format!("ulimit -v 1500000; ulimit -t 100; exec \"$0\" {arguments}");
    sandbox.command("sh").args(["-c", &script, MEMLAT]).env("RAYON_NUM_THREADS", "2").output().unwrap()
}

#[track_caller]
fn refuses(sandbox: &Sandbox, arguments: &str, cause: &str) {
    let output = capped(sandbox, arguments);
    assert!(output.status.code() == Some(1) && stderr(&output).contains(cause), "{}", stderr(&output));
}

#[track_caller]
fn rows(sandbox: &Sandbox, keys: &str) -> Vec<Value> {
    let output = succeeded(capped(sandbox, &format!("report --by {keys} --format json")));
    serde_json::from_slice::<Value>(&output.stdout).unwrap()["rows"].as_array().unwrap().clone()
}

/// `count` loads with these values.
fn loads(count: usize, values: &[(Column, u64)]) -> Batch {
    let mut batch = Batch::default();
    (0..count).for_each(|_| batch.push(&[values, &[(Column::Access, Access::new(Op::Load).0)]].concat()));
    batch
}

/// A folder whose default recording has `copies` of one block of samples.
fn recorded<'a>(
    header: &Header,
    sideband: impl IntoIterator<Item = &'a Sideband>,
    samples: &Batch,
    copies: usize,
) -> Sandbox {
    let (sandbox, mut encoder) = (Sandbox::new(), Encoder::default());
    let mut writer = Writer::new(sandbox.create("memlat.mlat"), header).unwrap();
    writer.sideband(sideband).unwrap();
    encoder.push(samples, &mut Vec::new());
    repeat_n(&encoder.flush().unwrap(), copies).for_each(|block| writer.block(block).unwrap());
    writer.finish().unwrap();
    sandbox
}

/// Each node has one CPU.
fn machine(nodes: impl IntoIterator<Item = (u32, u32)>) -> Header {
    let mut header = Header::default();
    header.topology.nodes = nodes.into_iter().map(|(node, cpu)| Node::new(NodeId(node), vec![CpuId(cpu)])).collect();
    header
}

#[test]
fn an_impossible_machine_is_refused() {
    let cases =
        [([(0, 0), (4096, 1)], "4096 nodes"), ([(0, 0), (1, u32::MAX)], "32768 CPUs"), ([(1, 0), (1, 1)], "repeated")];
    for (nodes, cause) in cases {
        refuses(&recorded(&machine(nodes), [], &loads(1, &[]), 1), "report", cause);
    }
}

#[test]
fn the_largest_machine_gets_a_matrix_that_says_it_is_cut() {
    let sandbox =
        recorded(&machine((0..4096).map(|id| (id, id))), [], &loads(1, &[(Column::Cpu, 1), (Column::Home, 1)]), 1);
    for command in ["report", "plot --kind matrix -o -"] {
        assert!(stdout(&succeeded(capped(&sandbox, command))).contains("first 256"), "{command}");
    }
}

#[test]
fn values_that_no_sample_can_have_are_unknown() {
    let absurd =
        [(Column::Home, 5000), (Column::Latency, (1 << 32) + 7), (Column::Pid, (1 << 32) + 7), (Column::Period, 0)];
    let row = &rows(&recorded(&Header::default(), [], &loads(3, &absurd), 1), "mem-node,process")[0];
    assert!(["mem_node", "process", "latency_max"].iter().all(|column| row[column].is_null()), "{row}");
    assert_eq!(row["share"], 1.0);
}

#[test]
fn sideband_may_compress_to_almost_nothing_but_not_without_end() {
    let throttled = |times| recorded(&Header::default(), repeat_n(&Sideband::Throttled, times), &loads(1, &[]), 1);
    assert!(stdout(&succeeded(capped(&throttled(80_000), "report"))).contains("throttled 80,000 times"));
    refuses(&throttled(1_100_000), "report", "1,048,576 side-band records plus 1");
    let remark = Sideband::Remark { text: "a".repeat(1 << 20) };
    let sandbox = recorded(&Header::default(), repeat_n(&remark, 80), &loads(1, &[]), 1);
    refuses(&sandbox, "report", "67,108,864 bytes plus 1000");
}

#[test]
fn many_forks_of_a_process_with_many_mappings_fit_in_memory() {
    let sandbox = Sandbox::new();
    let mut file = sandbox.perf_data("memlat.mlat", Machine::regular(1, 1), Format::default());
    let page = |number: u64| number << 13..(number << 13) + 4096;
    (1..=10_000).for_each(|number| file.map(1, 1, page(number), "rw-p", ("/generated/table", 1, 0)));
    for child in 2..=10_000 {
        file.fork(2, 1, child, child);
        file.map(3, child, page(20_000), "rw-p", ("/generated/own", 2, 0));
    }
    for number in [7, 20_000] {
        file.sample(&Sample {
            time: 4,
            pid: 10_000,
            address: page(number).start,
            source: source::L1,
            ..Sample::default()
        });
    }
    file.finish();
    let names: Vec<Value> = rows(&sandbox, "mapping").iter().map(|row| row["mapping"].clone()).collect();
    assert_eq!(names, ["/generated/own", "/generated/table"]);
}

#[test]
fn an_endless_device_is_refused() {
    let sandbox = Sandbox::new();
    refuses(&sandbox, "report /dev/zero", "neither");
    refuses(&sandbox, "report - < /dev/zero", "neither");
    refuses(&sandbox, "report /dev/null", "empty");
}
