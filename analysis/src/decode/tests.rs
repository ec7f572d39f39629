use memlat_fixtures::{Format, Sample, source};
use proptest::prelude::*;

use crate::decode::bits;
use crate::sample::{Access, Column, Level, Op};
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
        prop_assert_eq!(batch.stacks().last().unwrap(), &[0x5000, 0x6000][..if_sampled(bits::CALLCHAIN, 2, 0) as usize]);
    }
}
