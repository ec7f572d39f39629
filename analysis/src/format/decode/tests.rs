use memlat_fixtures::{Format, Sample, source};
use proptest::prelude::*;

use crate::format::decode::{Decoder, EventFormat, Homes, Scratch, bits};
use crate::model::ids::NodeId;
use crate::model::sample::{Access, Batch, Column, Columns, Level, Op};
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
            let sample = Sample { time: 9, cpu: 3, pid: 10, tid: 11, ip: 0x4000, address: 0x7008, physical, latency: 250, period: 77, source: source::REMOTE_DRAM, page_size: 4096, callers: &[0x5000, 0x6000] };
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
