//! The events that the built-in metrics need, under their vendors' names so that they can be checked against a list.

use super::generations::*;

/// A PMU, what is counted, and for each set of generations the event's name and terms.
type Row = (&'static str, &'static str, &'static [(Generations, &'static str, &'static str)]);

#[rustfmt::skip]
pub(super) const EVENTS: &[Row] = &[
    ("cpu", "Demand loads served by local DRAM", &[
        (NHM_EP, "MEM_UNCORE_RETIRED.LOCAL_DRAM", "event=0x0f,umask=0x20"),
        (NHM_EX, "OFFCORE_RESPONSE.DEMAND_DATA_RD.LOCAL_DRAM", "event=0xb7,umask=1,offcore_rsp=0x4001"),
        (JKT, "OFFCORE_RESPONSE.DEMAND_DATA_RD.LLC_MISS.LOCAL_DRAM", "event=0xb7,umask=1,offcore_rsp=0x600400001"),
        (IVT, "MEM_LOAD_UOPS_LLC_MISS_RETIRED.LOCAL_DRAM", "event=0xd3,umask=0x03"),
        (HSX | BDX, "MEM_LOAD_UOPS_L3_MISS_RETIRED.LOCAL_DRAM", "event=0xd3,umask=0x01"),
        (SKX_ON, "MEM_LOAD_L3_MISS_RETIRED.LOCAL_DRAM", "event=0xd3,umask=0x01"),
        (SRF, "OCR.DEMAND_DATA_RD.LOCAL_DRAM", "event=0xb7,umask=1,offcore_rsp=0x184000001"),
        (CWF, "OCR.DEMAND_DATA_RD.LOCAL_DRAM", "event=0xb7,umask=1,offcore_rsp=0x784000001"),
        (ZEN2, "ls_refills_from_sys.ls_mabresp_lcl_dram", "event=0x43,umask=0x08"),
        (ZEN3, "ls_dmnd_fills_from_sys.mem_io_local", "event=0x43,umask=0x08"),
        (ZEN4_ON, "ls_dmnd_fills_from_sys.dram_io_near", "event=0x43,umask=0x08"),
    ]),
    ("cpu", "Demand loads served by remote DRAM", &[
        (NHM_EP, "MEM_UNCORE_RETIRED.REMOTE_DRAM", "event=0x0f,umask=0x10"),
        (NHM_EX | WSM_EP, "OFFCORE_RESPONSE.DEMAND_DATA_RD.REMOTE_DRAM", "event=0xb7,umask=1,offcore_rsp=0x2001"),
        (JKT, "OFFCORE_RESPONSE.DEMAND_DATA_RD.LLC_MISS.REMOTE_DRAM", "event=0xb7,umask=1,offcore_rsp=0x67f800001"),
        (IVT, "MEM_LOAD_UOPS_LLC_MISS_RETIRED.REMOTE_DRAM", "event=0xd3,umask=0x0c"),
        (HSX | BDX, "MEM_LOAD_UOPS_L3_MISS_RETIRED.REMOTE_DRAM", "event=0xd3,umask=0x04"),
        (SKX_ON, "MEM_LOAD_L3_MISS_RETIRED.REMOTE_DRAM", "event=0xd3,umask=0x02"),
        (SRF | CWF, "OCR.DEMAND_DATA_RD.REMOTE_DRAM", "event=0xb7,umask=1,offcore_rsp=0x730000001"),
        (ZEN2, "ls_refills_from_sys.ls_mabresp_rmt_dram", "event=0x43,umask=0x40"),
        (ZEN3, "ls_dmnd_fills_from_sys.mem_io_remote", "event=0x43,umask=0x40"),
        (ZEN4_ON, "ls_dmnd_fills_from_sys.dram_io_far", "event=0x43,umask=0x40"),
    ]),
    ("cpu", "Demand loads served by a modified line in another socket's cache", &[
        (NHM_EP | NHM_EX | WSM_EP, "OFFCORE_RESPONSE.DEMAND_DATA_RD.REMOTE_CACHE_HITM", "event=0xb7,umask=1,offcore_rsp=0x801"),
        (JKT, "OFFCORE_RESPONSE.DEMAND_DATA_RD.LLC_MISS.REMOTE_HITM", "event=0xb7,umask=1,offcore_rsp=0x107fc00001"),
        (IVT, "MEM_LOAD_UOPS_LLC_MISS_RETIRED.REMOTE_HITM", "event=0xd3,umask=0x10"),
        (HSX | BDX, "MEM_LOAD_UOPS_L3_MISS_RETIRED.REMOTE_HITM", "event=0xd3,umask=0x10"),
        (SKX_ON, "MEM_LOAD_L3_MISS_RETIRED.REMOTE_HITM", "event=0xd3,umask=0x04"),
        (CWF, "MEM_LOAD_UOPS_L3_MISS_RETIRED.REMOTE_FWD_HITM", "event=0xd3,umask=0x08"),
    ]),
    ("cpu", "Demand loads served by a clean line in another socket's cache", &[
        (JKT, "OFFCORE_RESPONSE.DEMAND_DATA_RD.LLC_MISS.REMOTE_HIT_FORWARD", "event=0xb7,umask=1,offcore_rsp=0x87f820001"),
        (IVT, "MEM_LOAD_UOPS_LLC_MISS_RETIRED.REMOTE_FWD", "event=0xd3,umask=0x20"),
        (HSX | BDX, "MEM_LOAD_UOPS_L3_MISS_RETIRED.REMOTE_FWD", "event=0xd3,umask=0x20"),
        (SKX_ON, "MEM_LOAD_L3_MISS_RETIRED.REMOTE_FWD", "event=0xd3,umask=0x08"),
        (CWF, "MEM_LOAD_UOPS_L3_MISS_RETIRED.REMOTE_FWD_NONM", "event=0xd3,umask=0x04"),
    ]),
    ("cpu", "Demand loads served by a remote cache", &[
        (NHM_EP | NHM_EX, "OFFCORE_RESPONSE.DEMAND_DATA_RD.REMOTE_CACHE", "event=0xb7,umask=1,offcore_rsp=0x1801"),
        (ZEN2, "ls_refills_from_sys.ls_mabresp_rmt_cache", "event=0x43,umask=0x10"),
        (ZEN3, "ls_dmnd_fills_from_sys.ext_cache_remote", "event=0x43,umask=0x10"),
        (ZEN4_ON, "ls_dmnd_fills_from_sys.far_cache", "event=0x43,umask=0x10"),
    ]),

    ("uncore_imc", "64-byte reads from DRAM", &[
        (JKT | IVT | HSX | BDX | SKX, "UNC_M_CAS_COUNT.RD", "event=0x04,umask=0x03"),
        (ICX, "UNC_M_CAS_COUNT.RD", "event=0x04,umask=0x0f"),
        (SPR, "UNC_M_CAS_COUNT.RD", "event=0x05,umask=0xcf"),
    ]),
    ("uncore_imc", "64-byte writes to DRAM", &[
        (JKT | IVT | HSX | BDX | SKX, "UNC_M_CAS_COUNT.WR", "event=0x04,umask=0x0c"),
        (ICX, "UNC_M_CAS_COUNT.WR", "event=0x04,umask=0x30"),
        (SPR, "UNC_M_CAS_COUNT.WR", "event=0x05,umask=0xf0"),
    ]),
    ("uncore_imc", "64-byte reads from one DRAM sub-channel", &[
        (GNR | SRF | CWF, "UNC_M_CAS_COUNT_SCH0.RD", "event=0x05,umask=0xcf"),
        (GNR | SRF | CWF, "UNC_M_CAS_COUNT_SCH1.RD", "event=0x06,umask=0xcf"),
    ]),
    ("uncore_imc", "64-byte writes to one DRAM sub-channel", &[
        (GNR | SRF | CWF, "UNC_M_CAS_COUNT_SCH0.WR", "event=0x05,umask=0xf0"),
        (GNR | SRF | CWF, "UNC_M_CAS_COUNT_SCH1.WR", "event=0x06,umask=0xf0"),
    ]),
    ("amd_umc", "64-byte reads from DRAM", &[(ZEN4_ON, "umc_cas_cmd.rd", "event=0x0a,rdwrmask=1")]),
    ("amd_umc", "64-byte writes to DRAM", &[(ZEN4_ON, "umc_cas_cmd.wr", "event=0x0a,rdwrmask=2")]),
    ("uncore_qpi", "8-byte flits of data sent to other sockets", &[
        (JKT | IVT | HSX | BDX, "UNC_Q_TxL_FLITS_G0.DATA", "event=0,umask=0x02"),
    ]),
    ("uncore_upi", "Flits of data sent to other sockets, nine to a cache line", &[
        (SKX_ON | SRF | CWF, "UNC_UPI_TxL_FLITS.ALL_DATA", "event=0x02,umask=0x0f"),
    ]),
    ("amd_df", "64-byte beats of data sent on one link to the other socket", &[
        (ZEN4, "local_socket_outbound_data_beats_link0", "event=0xb5f,umask=0xf3e"),
        (ZEN4, "local_socket_outbound_data_beats_link1", "event=0xb9f,umask=0xf3e"),
        (ZEN4, "local_socket_outbound_data_beats_link2", "event=0xbdf,umask=0xf3e"),
        (ZEN4, "local_socket_outbound_data_beats_link3", "event=0xc1f,umask=0xf3e"),
        (ZEN4, "local_socket_outbound_data_beats_link4", "event=0xc5f,umask=0xf3e"),
        (ZEN4, "local_socket_outbound_data_beats_link5", "event=0xc9f,umask=0xf3e"),
        (ZEN4, "local_socket_outbound_data_beats_link6", "event=0xcdf,umask=0xf3e"),
        (ZEN4, "local_socket_outbound_data_beats_link7", "event=0xd1f,umask=0xf3e"),
    ]),

    ("cpu", "Cycles in which this thread was not halted", &[
        (FOUR_SLOTS, "CPU_CLK_UNHALTED.THREAD", "event=0x3c"),
        (SRF, "CPU_CLK_UNHALTED.CORE", "event=0x3c"),
        (ZEN4_ON, "ls_not_halted_cyc", "event=0x76"),
    ]),
    ("cpu", "Cycles in which either thread of the core was not halted", &[
        (FOUR_SLOTS, "CPU_CLK_UNHALTED.THREAD_ANY", "event=0x3c,any=1"),
    ]),
    ("cpu", "Reference ticks in which this thread was not halted", &[
        (FOUR_SLOTS, "CPU_CLK_UNHALTED.REF_XCLK", "event=0x3c,umask=0x01"),
    ]),
    ("cpu", "Reference ticks in which this thread had the core to itself", &[
        (FOUR_SLOTS, "CPU_CLK_UNHALTED.ONE_THREAD_ACTIVE", "event=0x3c,umask=0x02"),
    ]),
    ("cpu", "Instructions retired", &[(BEFORE_SKYLAKE, "INST_RETIRED.ANY", "event=0xc0")]),
    ("cpu", "Slots that the front end left empty", &[
        (FOUR_SLOTS, "IDQ_UOPS_NOT_DELIVERED.CORE", "event=0x9c,umask=0x01"),
        (SRF, "TOPDOWN_FE_BOUND.ALL_P", "event=0x71"),
        (ZEN4_ON, "de_no_dispatch_per_slot.no_ops_from_frontend", "event=0x1a0,umask=0x01"),
    ]),
    ("cpu", "Cycles in which the front end delivered nothing", &[
        (BEFORE_SKYLAKE, "IDQ_UOPS_NOT_DELIVERED.CYCLES_0_UOPS_DELIV.CORE", "event=0x9c,umask=0x01,cmask=4"),
    ]),
    ("cpu", "Micro-operations sent to the back end", &[
        (FOUR_SLOTS, "UOPS_ISSUED.ANY", "event=0x0e,umask=0x01"),
        (ZEN4_ON, "de_src_op_disp.all", "event=0xaa,umask=0x07"),
    ]),
    ("cpu", "Slots whose micro-operation retired", &[
        (FOUR_SLOTS, "UOPS_RETIRED.RETIRE_SLOTS", "event=0xc2,umask=0x02"),
        (SRF, "TOPDOWN_RETIRING.ALL_P", "event=0x72"),
        (ZEN4_ON, "ex_ret_ops", "event=0xc1"),
    ]),
    ("cpu", "Slots lost to wrong guesses", &[(SRF, "TOPDOWN_BAD_SPECULATION.ALL_P", "event=0x73")]),
    ("cpu", "Slots that the back end could not take", &[
        (ZEN4_ON, "de_no_dispatch_per_slot.backend_stalls", "event=0x1a0,umask=0x1e"),
    ]),
    ("cpu", "Cycles in which this thread recovered from a wrong guess", &[
        (BEFORE_SKYLAKE, "INT_MISC.RECOVERY_CYCLES", "event=0x0d,umask=0x03,cmask=1"),
        (SKYLAKE, "INT_MISC.RECOVERY_CYCLES", "event=0x0d,umask=0x01"),
    ]),
    ("cpu", "Cycles in which either thread of the core recovered from a wrong guess", &[
        (BEFORE_SKYLAKE, "INT_MISC.RECOVERY_CYCLES_ANY", "event=0x0d,umask=0x03,cmask=1,any=1"),
        (SKYLAKE, "INT_MISC.RECOVERY_CYCLES_ANY", "event=0x0d,umask=0x01,any=1"),
    ]),
    ("cpu", "Times that the pipeline was cleared", &[
        (SUNNY_COVE, "INT_MISC.CLEARS_COUNT", "event=0x0d,umask=0x01,cmask=1,edge=1"),
    ]),
    ("cpu", "Slots that were dropped through no fault of the front end", &[
        (SUNNY_COVE, "INT_MISC.UOP_DROPPING", "event=0x0d,umask=0x10"),
        (GOLDEN_COVE, "INT_MISC.UOP_DROPPING", "event=0xad,umask=0x10"),
    ]),

    ("cpu", "Stalled cycles", &[
        (BEFORE_SKYLAKE, "CYCLE_ACTIVITY.CYCLES_NO_EXECUTE", "event=0xa3,umask=0x04,cmask=4"),
        (SKYLAKE | SUNNY_COVE, "CYCLE_ACTIVITY.STALLS_TOTAL", "event=0xa3,umask=0x04,cmask=4"),
        (ZEN4_ON, "ex_no_retire.not_complete", "event=0xd6,umask=0x02"),
    ]),
    ("cpu", "Stalled cycles with a load outstanding", &[
        (BEFORE_SKYLAKE, "CYCLE_ACTIVITY.STALLS_LDM_PENDING", "event=0xa3,umask=0x06,cmask=6"),
        (SKYLAKE | SUNNY_COVE, "CYCLE_ACTIVITY.STALLS_MEM_ANY", "event=0xa3,umask=0x14,cmask=20"),
        (ZEN4_ON, "ex_no_retire.load_not_complete", "event=0xd6,umask=0xa2"),
    ]),
    ("cpu", "Cycles lost to a full store buffer", &[
        (BEFORE_SKYLAKE, "RESOURCE_STALLS.SB", "event=0xa2,umask=0x08"),
        (SKYLAKE, "EXE_ACTIVITY.BOUND_ON_STORES", "event=0xa6,umask=0x40"),
        (SUNNY_COVE, "EXE_ACTIVITY.BOUND_ON_STORES", "event=0xa6,umask=0x40,cmask=2"),
    ]),
    ("cpu", "Cycles in which just so many micro-operations executed", &[
        (SKYLAKE | SUNNY_COVE, "EXE_ACTIVITY.1_PORTS_UTIL", "event=0xa6,umask=0x02"),
        (SKYLAKE | SUNNY_COVE, "EXE_ACTIVITY.2_PORTS_UTIL", "event=0xa6,umask=0x04"),
    ]),
    ("cpu", "Micro-operations that this thread executed", &[
        (IVT | IVB | BDX | BDW, "UOPS_EXECUTED.THREAD", "event=0xb1,umask=0x01"),
    ]),
    ("cpu", "Micro-operations that the core executed", &[(HSX | HSW, "UOPS_EXECUTED.CORE", "event=0xb1,umask=0x02")]),
    ("cpu", "Cycles with nothing waiting to execute", &[
        (BEFORE_SKYLAKE, "RS_EVENTS.EMPTY_CYCLES", "event=0x5e,umask=0x01"),
    ]),
];
