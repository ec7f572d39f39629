//! Pins the exact events of every source on every modelled processor, behind a kernel that refuses what the real one does.

mod clocks;
mod ibs;
mod pebs;

use itertools::Itertools;
use memlat_analysis::format::decode::bits;
use memlat_analysis::model::header::{Rate, Source};
use memlat_analysis::model::ids::CpuId;
use memlat_fixtures::platform::Platform;
use nix::errno::Errno;

use super::group::open_group;
use super::plan::{Plan, Planner};
use crate::error::Problem;
use crate::events::{EventsDir, sampling_events};
use crate::kernel::test_kernel::{Model, Opened, TestKernel};
use crate::kernel::{Attr, Encoding, Kernel, Scope, Subject};
use crate::record::sources::Request;

const WORKLOAD: Subject = Subject::Thread(1234);
const TIMES: u64 = bits::FORMAT_TIME_ENABLED | bits::FORMAT_TIME_RUNNING;
const FIELDS: u64 = bits::IDENTIFIER
    | bits::IP
    | bits::TID
    | bits::TIME
    | bits::ADDR
    | bits::CPU
    | bits::PERIOD
    | bits::REGS_USER
    | bits::DATA_SRC
    | bits::WEIGHT_STRUCT
    | bits::PHYS_ADDR
    | bits::DATA_PAGE_SIZE;

/// A leader as root gets it from a current kernel, with default options.
fn leader(kind: u32, config: u64, config1: u64) -> Attr {
    Attr {
        encoding: Encoding { kind, config: [config, config1, 0] },
        rate: Some(Rate::Frequency(4000)),
        sample_type: FIELDS,
        read_format: bits::FORMAT_LOST | TIMES,
        precise_ip: 2,
        disabled: true,
        enable_on_exec: true,
        inherit: true,
        timestamps: true,
        sample_regs_user: 1 << 7,
        ..Attr::default()
    }
}

fn member(attr: Attr) -> Attr {
    Attr { disabled: false, enable_on_exec: false, ..attr }
}

fn fit(model: &Model, kernel: &TestKernel, source: Source, request: &Request) -> Result<Plan, Problem> {
    Planner { kernel, machine: &model.machine, subject: WORKLOAD }.fit(source, request)
}

/// Plans and opens a source, and returns each of its own groups with its CPU.
fn open(model: &Model, kernel: &TestKernel, source: Source, request: &Request) -> Vec<(u32, Vec<Attr>)> {
    let plan = fit(model, kernel, source, request).unwrap();
    let tried = kernel.opened().len();
    for group in plan.design.groups.iter().filter(|group| group.events[0].role.is_the_sources()) {
        for &cpu in &group.cpus {
            open_group(kernel, group, Scope { subject: plan.design.subject_of(group, WORKLOAD), cpu: Some(cpu) }, true)
                .unwrap();
        }
    }
    let opened = kernel.opened().split_off(tried);
    let group =
        |events: &[Opened]| (events[0].scope.cpu.unwrap().0, events.iter().map(|event| event.attr.clone()).collect());
    opened.chunk_by(|_, next| next.leader.is_some()).map(group).collect()
}

fn on_both_cpus(groups: &[Vec<Attr>]) -> Vec<(u32, Vec<Attr>)> {
    groups.iter().flat_map(|group| [0, 1].map(|cpu| (cpu, group.clone()))).collect()
}

fn as_root(name: &str, source: Source, request: &Request) -> Vec<(u32, Vec<Attr>)> {
    let model = Model::new(name);
    open(&model, &TestKernel::new(&model), source, request)
}
