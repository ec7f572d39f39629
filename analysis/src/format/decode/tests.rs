use memlat_fixtures::{Format, Sample, source};
use proptest::prelude::*;

use crate::format::decode::{Decoder, EventFormat, Homes, Scratch, bits};
use crate::model::ids::NodeId;
use crate::model::sample::{Access, Batch, Column, Columns, Level, Op, Snoop, Tlb};
use crate::tests::{all_samples, generated, seeded};

/// Every field that can come before or between those that memlat reads.
const ALL_FIELDS: u64 = (1 << 25) - 1 - (1 << 20);

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, ..seeded() })]

    #[test]
    fn any_choice_of_fields_decodes_to_the_same_sample(choice in 0..=ALL_FIELDS, is_pipe: bool, attr_bytes in prop::sample::select(vec![104, 128, 136, 256])) {
        let one_weight = if choice & bits::WEIGHT == 0 { choice } else { choice & !bits::WEIGHT_STRUCT };
        let sample_type = one_weight & ALL_FIELDS | bits::ADDR;
        let recording = generated(Format { sample_type, is_pipe, attr_bytes, ..Format::default() }, |file| {
            let physical = file.machine.physical(1, 0x7000);
            let sample = Sample { time: 9, cpu: 3, pid: 10, tid: 11, ip: 0x4000, address: 0x7008, physical, latency: 250, period: 77, source: source::REMOTE_DRAM, page_size: 4096, callers: &[0x5000, 0x6000], interrupted_at: None };
            (0..3).for_each(|_| file.sample(&sample));
        });
        let batch = all_samples(&recording);
        let if_sampled = |fields: u64, value: u64, otherwise: u64| if sample_type & fields == 0 { otherwise } else { value };
        let expected = [
            (Column::Time, if_sampled(bits::TIME, 9, 0)),
            (Column::Cpu, if_sampled(bits::CPU, 3 + 1, 0)),
            (Column::Pid, if_sampled(bits::TID, 10 + 1, 0)),
            (Column::Tid, if_sampled(bits::TID, 11 + 1, 0)),
            (Column::Ip, if_sampled(bits::IP, 0x4000, 0)),
            (Column::Address, 0x7008),
            (Column::Latency, if_sampled(bits::WEIGHT | bits::WEIGHT_STRUCT, 250, 0)),
            (Column::InstructionLatency, if_sampled(bits::WEIGHT_STRUCT, 259, 0)),
            (Column::Period, if_sampled(bits::PERIOD, 77, 1000)),
            (Column::Home, if_sampled(bits::PHYS_ADDR, 1 + 1, 0)),
            (Column::PageSize, if_sampled(bits::DATA_PAGE_SIZE, 4096, 0)),
            (Column::StackDepth, if_sampled(bits::CALLCHAIN, 2, 0)),
        ];
        for (column, value) in expected {
            prop_assert_eq!(&batch[column], &[value; 3], "{:?}", column);
        }
        let access = Access(batch[Column::Access][2]);
        prop_assert_eq!((access.op(), access.level()), (Some(Op::Load), (sample_type & bits::DATA_SRC != 0).then_some(Level::RemoteDram)));
        prop_assert_eq!(batch.frames_of(2..3), &[0x5000, 0x6000][..if_sampled(bits::CALLCHAIN, 2, 0) as usize]);
    }
}

#[test]
fn samples_of_one_size_keep_their_own_events_layouts() {
    let format = |fields, op| EventFormat {
        sample_type: bits::IDENTIFIER | fields,
        period: 5,
        op: Some(op),
        ..EventFormat::default()
    };
    let formats = [format(bits::ADDR | bits::WEIGHT, Op::Load), format(bits::IP | bits::ADDR, Op::Store)];
    let mut decoder = Decoder::new(&formats, Homes::Only(NodeId(0)));
    [(70, 0), (71, 1)].into_iter().for_each(|(id, event)| decoder.add_id(id, event));
    let records = [[70, 0x10, 200], [70, 0x20, 300], [71, 0x4000, 0x30], [72, 1, 1], [70, 0, 400]];
    let bytes = records.map(|[id, a, b]| [32 << 48 | 9, id, a, b].map(u64::to_le_bytes));
    let (bytes, mut rows, mut batch) = (bytes.as_flattened().as_flattened(), Vec::new(), Batch::default());
    assert_eq!(decoder.split(bytes, bytes.len(), &mut rows, |_| {}).unreadable, 1);
    decoder.fill(bytes, &rows, Columns::STORED, &mut Scratch::default(), &mut batch);
    let expected = [
        (Column::Address, [0x10, 0x20, 0x30, 0]),
        (Column::Latency, [200, 300, 0, 400]),
        (Column::Ip, [0, 0, 0x4000, 0]),
        (Column::Home, [1, 1, 1, 0]),
        (Column::Period, [5; 4]),
        (Column::Access, [Op::Load, Op::Load, Op::Store, Op::Load].map(|op| Access::new(op).0)),
    ];
    expected.into_iter().for_each(|(column, values)| assert_eq!(batch[column], values, "{column:?}"));
}

/// Decodes one sample record with this body.
fn decode(format: EventFormat, body: &[u8]) -> Batch {
    let header = (8 + body.len() as u64) << 48 | 9;
    let bytes = [&header.to_le_bytes(), body].concat();
    let (decoder, mut rows, mut batch) = (Decoder::new(&[format], Homes::Only(NodeId(0))), vec![], Batch::default());
    assert_eq!(decoder.split(&bytes, bytes.len(), &mut rows, |_| {}).unreadable, 0);
    decoder.fill(&bytes, &rows, Columns::STORED, &mut Scratch::default(), &mut batch);
    batch
}

fn bytes_of(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

#[test]
fn a_call_chain_keeps_only_what_can_be_a_caller() {
    let [kernel, user, deferred] = [-128_i64, -512, -640].map(|marker| marker as u64);
    let (ip, in_kernel) = (0x4000, 0xffff_ffff_8100_0000);
    let cases: [(&str, &[u64], &[u64]); 5] = [
        ("an ordinary chain", &[user, ip, 0x5000], &[0x5000]),
        ("a stray frame pointer", &[user, ip, 0x5000, in_kernel, 0x6000], &[0x5000]),
        ("the end of the frames", &[user, ip, 0, 0x6000], &[]),
        ("a deferred user part", &[kernel, ip, in_kernel, deferred, 0x77], &[in_kernel]),
        ("a late interrupt", &[user, 0x5000, 0x6000], &[ip, 0x5001, 0x6000]),
    ];
    let format = EventFormat { sample_type: bits::IP | bits::CALLCHAIN, ..EventFormat::default() };
    for (case, chain, frames) in cases {
        assert_eq!(decode(format, &bytes_of(&[&[ip, chain.len() as u64], chain].concat())).frames, frames, "{case}");
    }
}

#[test]
fn samples_that_perf_filtered_out_are_not_lost() {
    let decoder = Decoder::new(&[EventFormat::default()], Homes::Only(NodeId(0)));
    let lost_samples = |misc: u64| decoder.sideband(&bytes_of(&[16 << 48 | misc << 32 | 13, 39_600]));
    assert!(lost_samples(0).is_some() && lost_samples(1 << 15).is_none());
}

const ZEN_3_CAPS: u32 = 0x3ff;
const ZEN_4_CAPS: u32 = 0xbff;
/// A load with both addresses that missed the L1 and the L2, and waited 300 cycles.
const SLOW_LOAD: u64 = 300 << 32 | 1 << 20 | 3 << 17 | 1 << 7 | 1;

/// An IBS sample for which the kernel gave this address, weight and data source.
fn ibs_sample(from_kernel: [u64; 3], caps: u32, data2: u64, data3: u64) -> Batch {
    let sample_type = bits::ADDR | bits::RAW | bits::WEIGHT_STRUCT | bits::DATA_SRC;
    let [address, weight, source] = from_kernel;
    let size_and_caps = u64::from(caps) << 32 | 60;
    let words = [address, size_and_caps, 0, 0x4000, 0, data2, data3, 0x7008, 0x9008, weight, source];
    decode(EventFormat { sample_type, is_amd: true, op: Some(Op::Other), ..EventFormat::default() }, &bytes_of(&words))
}

#[test]
fn before_linux_6_1_an_ibs_sample_is_read_from_its_registers() {
    let cases = [
        (ZEN_3_CAPS, 0x13, SLOW_LOAD, Level::RemoteDram, None),
        (ZEN_3_CAPS, 0x02, SLOW_LOAD, Level::L3, None),
        (ZEN_3_CAPS, 0x04, SLOW_LOAD, Level::RemoteCache, None),
        (ZEN_3_CAPS, 0x03, SLOW_LOAD & !(1 << 20) | 1 << 16, Level::Lfb, None),
        (ZEN_4_CAPS, 0x03, SLOW_LOAD, Level::LocalDram, None),
        (ZEN_4_CAPS, 0x02, SLOW_LOAD, Level::NearCache, Some(Snoop::Hitm)),
        (ZEN_4_CAPS, 0x21, SLOW_LOAD, Level::L3, None),
        (ZEN_4_CAPS, 0x40, SLOW_LOAD, Level::Cxl, None),
        (ZEN_4_CAPS, 0x00, SLOW_LOAD & !(1 << 20), Level::L2, None),
    ];
    for (caps, data2, data3, level, snoop) in cases {
        let batch = ibs_sample([0, 0, source::NONE], caps, data2, data3);
        let expected = Access::new(Op::Load).with_level(Some(level)).with_snoop(snoop).with_tlb(Some(Tlb::Hit));
        assert_eq!(Access(batch[Column::Access][0]), expected, "{level}");
        assert_eq!([Column::Address, Column::Latency, Column::Home].map(|column| batch[column][0]), [0x7008, 300, 1]);
    }
}

#[test]
fn an_ibs_load_counts_its_translation_but_not_its_retirement() {
    let from_kernel = [0x7008, 900 << 32 | 300, source::with_tlb_miss(source::LOCAL_DRAM)];
    let batch = ibs_sample(from_kernel, ZEN_4_CAPS, 0x03, SLOW_LOAD | 80 << 48 | 3 << 2);
    assert_eq!([Column::Latency, Column::InstructionLatency].map(|column| batch[column][0]), [300, 380]);
}

#[test]
fn a_software_prefetch_is_not_a_load() {
    let batch = ibs_sample([0x7008, 300, source::LOCAL_DRAM], ZEN_4_CAPS, 0x03, SLOW_LOAD | 1 << 21);
    assert_eq!((Access(batch[Column::Access][0]).op(), batch[Column::Latency][0]), (Some(Op::Other), 0));
}
