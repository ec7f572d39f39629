//! The built-in metrics. TopDown follows Intel's TMA method and AMD's pipeline utilisation.

use super::generations::*;

pub const TOPDOWN: &str = "topdown";
pub const NUMA: &str = "numa";
pub const BANDWIDTH: &str = "bandwidth";
/// In the order in which they get counters when there are too few.
pub const GROUPS: [&str; 3] = [TOPDOWN, NUMA, BANDWIDTH];

pub const BACKEND_BOUND: &str = "backend_bound";
pub const MEMORY_BOUND: &str = "memory_bound";

/// One share out of range discredits them all, since they divide the same slots.
pub(super) const TOPDOWN_CHECKS: &[&str] =
    &["frontend_bound", "bad_speculation", "retiring", BACKEND_BOUND, "slots_accounted", "1 / slots_accounted"];

pub(super) struct MetricRow {
    pub name: &'static str,
    pub group: Option<&'static str>,
    pub unit: &'static str,
    pub is_extra: bool,
    pub description: &'static str,
    /// The first that applies is used.
    pub expressions: Expressions,
}

type Expressions = &'static [(Generations, &'static str)];

/// A value that only other metrics use.
const fn step(name: &'static str, expressions: Expressions) -> MetricRow {
    MetricRow { name, group: None, unit: "", is_extra: false, description: "", expressions }
}

const fn metric(
    (group, unit): (&'static str, &'static str),
    name: &'static str,
    description: &'static str,
    expressions: Expressions,
) -> MetricRow {
    MetricRow { name, group: Some(group), unit, is_extra: false, description, expressions }
}

const fn extra(row: MetricRow) -> MetricRow {
    MetricRow { is_extra: true, ..row }
}

const LOADS: (&str, &str) = (NUMA, "loads");
const RATE: (&str, &str) = (BANDWIDTH, "MiB/s");
const SLOTS: (&str, &str) = (TOPDOWN, "share");

const ONE_CHANNEL: Generations = JKT | IVT | HSX | BDX | SKX | ICX | SPR;
const SLOTS_GROUP: Generations = SUNNY_COVE | GOLDEN_COVE | OTHER;
const INTEL_TOPDOWN: Generations = FOUR_SLOTS | SLOTS_GROUP | SRF;

#[rustfmt::skip]
pub(super) const METRICS: &[MetricRow] = &[
    metric(LOADS, "local_dram_loads", "Demand loads served by local DRAM; prefetches and stores are not counted", &[
        (NHM_EP, "MEM_UNCORE_RETIRED.LOCAL_DRAM"),
        (NHM_EX, "OFFCORE_RESPONSE.DEMAND_DATA_RD.LOCAL_DRAM"),
        // Two responses in one mask. The first also takes in clean lines from the other socket's cache.
        (WSM_EP, "cpu@event=0xb7,umask=1,offcore_rsp=0x5001@"),
        (JKT, "OFFCORE_RESPONSE.DEMAND_DATA_RD.LLC_MISS.LOCAL_DRAM"),
        (IVT, "MEM_LOAD_UOPS_LLC_MISS_RETIRED.LOCAL_DRAM"),
        (HSX | BDX, "MEM_LOAD_UOPS_L3_MISS_RETIRED.LOCAL_DRAM"),
        (SKX_ON, "MEM_LOAD_L3_MISS_RETIRED.LOCAL_DRAM"),
        (SRF | CWF, "OCR.DEMAND_DATA_RD.LOCAL_DRAM"),
        (ZEN2, "ls_refills_from_sys.ls_mabresp_lcl_dram"),
        (ZEN3, "ls_dmnd_fills_from_sys.mem_io_local"),
        (ZEN4_ON, "ls_dmnd_fills_from_sys.dram_io_near"),
    ]),
    metric(LOADS, "remote_dram_loads", "Demand loads served by another socket's DRAM (on AMD, another node's)", &[
        (NHM_EP, "MEM_UNCORE_RETIRED.REMOTE_DRAM"),
        (NHM_EX | WSM_EP, "OFFCORE_RESPONSE.DEMAND_DATA_RD.REMOTE_DRAM"),
        (JKT, "OFFCORE_RESPONSE.DEMAND_DATA_RD.LLC_MISS.REMOTE_DRAM"),
        (IVT, "MEM_LOAD_UOPS_LLC_MISS_RETIRED.REMOTE_DRAM"),
        (HSX | BDX, "MEM_LOAD_UOPS_L3_MISS_RETIRED.REMOTE_DRAM"),
        (SKX_ON, "MEM_LOAD_L3_MISS_RETIRED.REMOTE_DRAM"),
        (SRF | CWF, "OCR.DEMAND_DATA_RD.REMOTE_DRAM"),
        (ZEN2, "ls_refills_from_sys.ls_mabresp_rmt_dram"),
        (ZEN3, "ls_dmnd_fills_from_sys.mem_io_remote"),
        (ZEN4_ON, "ls_dmnd_fills_from_sys.dram_io_far"),
    ]),
    extra(metric(LOADS, "remote_cache_loads", "Demand loads served by another socket's cache (on AMD, another node's)", &[
        (NHM_EP | NHM_EX, "OFFCORE_RESPONSE.DEMAND_DATA_RD.REMOTE_CACHE"),
        (WSM_EP, "OFFCORE_RESPONSE.DEMAND_DATA_RD.REMOTE_CACHE_HITM"),
        (JKT, "OFFCORE_RESPONSE.DEMAND_DATA_RD.LLC_MISS.REMOTE_HITM
               + OFFCORE_RESPONSE.DEMAND_DATA_RD.LLC_MISS.REMOTE_HIT_FORWARD"),
        (IVT, "MEM_LOAD_UOPS_LLC_MISS_RETIRED.REMOTE_HITM + MEM_LOAD_UOPS_LLC_MISS_RETIRED.REMOTE_FWD"),
        (HSX | BDX, "MEM_LOAD_UOPS_L3_MISS_RETIRED.REMOTE_HITM + MEM_LOAD_UOPS_L3_MISS_RETIRED.REMOTE_FWD"),
        (SKX_ON, "MEM_LOAD_L3_MISS_RETIRED.REMOTE_HITM + MEM_LOAD_L3_MISS_RETIRED.REMOTE_FWD"),
        (CWF, "MEM_LOAD_UOPS_L3_MISS_RETIRED.REMOTE_FWD_HITM + MEM_LOAD_UOPS_L3_MISS_RETIRED.REMOTE_FWD_NONM"),
        (ZEN2, "ls_refills_from_sys.ls_mabresp_rmt_cache"),
        (ZEN3, "ls_dmnd_fills_from_sys.ext_cache_remote"),
        (ZEN4_ON, "ls_dmnd_fills_from_sys.far_cache"),
    ])),
    metric((NUMA, "share"), "remote_share", "The remote part of the demand loads that DRAM served", &[
        (SERVERS, "remote_dram_loads / (local_dram_loads + remote_dram_loads)"),
    ]),

    step("mib_per_line", &[(SERVERS, "64 / 1048576")]),
    metric(RATE, "dram_read", "All that a socket reads from its DRAM: every program, prefetches and devices", &[
        (NHM_EP | WSM_EP, "uncore@qmc_normal_reads_any@ * mib_per_line / duration_time"),
        (ONE_CHANNEL, "UNC_M_CAS_COUNT.RD * mib_per_line / duration_time"),
        (GNR | SRF | CWF, "(UNC_M_CAS_COUNT_SCH0.RD + UNC_M_CAS_COUNT_SCH1.RD) * mib_per_line / duration_time"),
        (ZEN4_ON, "umc_cas_cmd.rd * mib_per_line / duration_time"),
        (OTHER | BDW, "(uncore_imc@cas_count_read_sch0@ + uncore_imc@cas_count_read_sch1@
                        if has_event(cas_count_read_sch0) else uncore_imc@cas_count_read@) / duration_time"),
    ]),
    metric(RATE, "dram_write", "All that a socket writes to its DRAM: every program, write-backs and devices", &[
        (NHM_EP | WSM_EP, "uncore@qmc_writes_full_any@ * mib_per_line / duration_time"),
        (ONE_CHANNEL, "UNC_M_CAS_COUNT.WR * mib_per_line / duration_time"),
        (GNR | SRF | CWF, "(UNC_M_CAS_COUNT_SCH0.WR + UNC_M_CAS_COUNT_SCH1.WR) * mib_per_line / duration_time"),
        (ZEN4_ON, "umc_cas_cmd.wr * mib_per_line / duration_time"),
        (OTHER | BDW, "(uncore_imc@cas_count_write_sch0@ + uncore_imc@cas_count_write_sch1@
                        if has_event(cas_count_write_sch0) else uncore_imc@cas_count_write@) / duration_time"),
    ]),
    extra(metric(RATE, "link_sent", "Data that a socket sends to the others, without the protocol's own traffic", &[
        (JKT | IVT | HSX | BDX, "UNC_Q_TxL_FLITS_G0.DATA / 8 * mib_per_line / duration_time"),
        (SKX_ON | SRF | CWF, "UNC_UPI_TxL_FLITS.ALL_DATA / 9 * mib_per_line / duration_time"),
        (ZEN4, "(local_socket_outbound_data_beats_link0 + local_socket_outbound_data_beats_link1
                 + local_socket_outbound_data_beats_link2 + local_socket_outbound_data_beats_link3
                 + local_socket_outbound_data_beats_link4 + local_socket_outbound_data_beats_link5
                 + local_socket_outbound_data_beats_link6 + local_socket_outbound_data_beats_link7)
                * mib_per_line / duration_time"),
    ])),

    // Under SMT a thread has all four slots only while its sibling is halted.
    step("pipeline_slots", &[
        (FOUR_SLOTS, "4 * (CPU_CLK_UNHALTED.THREAD if #smt_on < 1
                      else CPU_CLK_UNHALTED.THREAD_ANY / 2 if #core_wide
                      else CPU_CLK_UNHALTED.THREAD / 2
                           * (1 + CPU_CLK_UNHALTED.ONE_THREAD_ACTIVE / CPU_CLK_UNHALTED.REF_XCLK))"),
        (SLOTS_GROUP, "topdown-retiring + topdown-bad-spec + topdown-fe-bound + topdown-be-bound"),
        (SRF, "6 * CPU_CLK_UNHALTED.CORE"),
        (ZEN4, "6 * ls_not_halted_cyc"),
        (ZEN5, "8 * ls_not_halted_cyc"),
    ]),
    step("slots_accounted", &[
        (SLOTS_GROUP, "pipeline_slots / slots"),
        (ZEN4_ON, "max(1, frontend_bound + bad_speculation + retiring + backend_bound)"),
        (FOUR_SLOTS | SRF, "1"),
    ]),
    step("recovery_cycles", &[
        (FOUR_SLOTS, "INT_MISC.RECOVERY_CYCLES_ANY / 2 if #smt_on & #any_thread else INT_MISC.RECOVERY_CYCLES"),
    ]),
    metric(SLOTS, "frontend_bound", "Slots left empty while instructions were fetched or decoded", &[
        (FOUR_SLOTS, "IDQ_UOPS_NOT_DELIVERED.CORE / pipeline_slots"),
        (SUNNY_COVE | GOLDEN_COVE, "topdown-fe-bound / pipeline_slots - INT_MISC.UOP_DROPPING / slots"),
        (OTHER, "topdown-fe-bound / pipeline_slots"),
        (SRF, "TOPDOWN_FE_BOUND.ALL_P / pipeline_slots"),
        (ZEN4_ON, "de_no_dispatch_per_slot.no_ops_from_frontend / pipeline_slots"),
    ]),
    metric(SLOTS, "bad_speculation", "Slots spent on work that was thrown away, and on recovering", &[
        (FOUR_SLOTS, "(UOPS_ISSUED.ANY - UOPS_RETIRED.RETIRE_SLOTS + 4 * recovery_cycles) / pipeline_slots"),
        (SUNNY_COVE, "max(0, 1 - frontend_bound - retiring - topdown-be-bound / pipeline_slots
                             - 5 * INT_MISC.CLEARS_COUNT / slots)"),
        (GOLDEN_COVE | OTHER, "max(0, 1 - frontend_bound - retiring - topdown-be-bound / pipeline_slots)"),
        (SRF, "TOPDOWN_BAD_SPECULATION.ALL_P / pipeline_slots"),
        (ZEN4_ON, "(de_src_op_disp.all - ex_ret_ops) / pipeline_slots"),
    ]),
    metric(SLOTS, "retiring", "Slots that did useful work", &[
        (FOUR_SLOTS, "UOPS_RETIRED.RETIRE_SLOTS / pipeline_slots"),
        (SLOTS_GROUP, "topdown-retiring / pipeline_slots"),
        (SRF, "TOPDOWN_RETIRING.ALL_P / pipeline_slots"),
        (ZEN4_ON, "ex_ret_ops / pipeline_slots"),
    ]),
    metric(SLOTS, BACKEND_BOUND, "Slots that waited for data or for an execution unit", &[
        (INTEL_TOPDOWN, "1 - (frontend_bound + bad_speculation + retiring)"),
        (ZEN4_ON, "de_no_dispatch_per_slot.backend_stalls / pipeline_slots"),
    ]),
    // The remainder, because its own event would take the sixth counter, which the NMI watchdog holds.
    metric(SLOTS, "smt_contention", "Slots that went to the core's other thread", &[
        (ZEN4_ON, "1 - (frontend_bound + bad_speculation + retiring + backend_bound)"),
    ]),

    step("underused_cycles", &[
        (HSX | HSW, "(cpu@UOPS_EXECUTED.CORE,cmask=1@ - (cpu@UOPS_EXECUTED.CORE,cmask=3@ if is_high_ipc
                      else cpu@UOPS_EXECUTED.CORE,cmask=2@)) / (2 if #smt_on else 1)"),
        (BEFORE_SKYLAKE, "cpu@UOPS_EXECUTED.THREAD,cmask=1@ - (cpu@UOPS_EXECUTED.THREAD,cmask=3@ if is_high_ipc
                          else cpu@UOPS_EXECUTED.THREAD,cmask=2@)"),
    ]),
    step("is_high_ipc", &[(BEFORE_SKYLAKE, "INST_RETIRED.ANY / CPU_CLK_UNHALTED.THREAD > 1.8")]),
    step("starved_cycles", &[
        (BEFORE_SKYLAKE, "RS_EVENTS.EMPTY_CYCLES
                          if 4 * IDQ_UOPS_NOT_DELIVERED.CYCLES_0_UOPS_DELIV.CORE / pipeline_slots > 0.1 else 0"),
    ]),
    extra(metric(SLOTS, MEMORY_BOUND, "The part of backend_bound that waited for the caches or for memory", &[
        (BEFORE_SKYLAKE, "backend_bound
            * (min(CPU_CLK_UNHALTED.THREAD, CYCLE_ACTIVITY.STALLS_LDM_PENDING) + RESOURCE_STALLS.SB)
            / (min(CPU_CLK_UNHALTED.THREAD, CYCLE_ACTIVITY.CYCLES_NO_EXECUTE)
               + underused_cycles - starved_cycles + RESOURCE_STALLS.SB)"),
        (SKYLAKE | SUNNY_COVE, "backend_bound * (CYCLE_ACTIVITY.STALLS_MEM_ANY + EXE_ACTIVITY.BOUND_ON_STORES)
            / (CYCLE_ACTIVITY.STALLS_TOTAL + EXE_ACTIVITY.1_PORTS_UTIL + retiring * EXE_ACTIVITY.2_PORTS_UTIL
               + EXE_ACTIVITY.BOUND_ON_STORES)"),
        (GOLDEN_COVE | OTHER, "topdown-mem-bound / pipeline_slots"),
        (ZEN4_ON, "backend_bound * ex_no_retire.load_not_complete / ex_no_retire.not_complete"),
    ])),
    extra(metric(SLOTS, "core_bound", "The rest of backend_bound: dependencies and busy execution units", &[
        (FOUR_SLOTS | SLOTS_GROUP | ZEN4_ON, "backend_bound - memory_bound"),
    ])),
];
