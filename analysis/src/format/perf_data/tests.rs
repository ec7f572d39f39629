use std::io::{Cursor, Write};

use memlat_fixtures::{Format, Sample, Server, bits, source};
use proptest::prelude::*;

use crate::Error;
use crate::Recording;
use crate::model::header::Source;
use crate::model::sample::{Access, Column, Op};
use crate::query::{Breakdown, Key, Scan};
use crate::tests::{all_samples, generated, open, scanned, seeded};

fn server(samples: u64, format: Format) -> Vec<u8> {
    Server { samples, format, ..Server::default() }.write(Cursor::new(Vec::new())).into_inner()
}

#[test]
fn every_container_holds_the_same_samples() {
    let plain = all_samples(&open(&server(20_000, Format::default())).unwrap());
    assert_eq!(plain.len, 20_000);
    for (is_pipe, is_compressed) in [(true, false), (false, true), (true, true)] {
        let recording = open(&server(20_000, Format { is_pipe, is_compressed, ..Format::default() })).unwrap();
        assert!(all_samples(&recording) == plain && recording.defects().is_empty(), "{is_pipe} {is_compressed}");
    }
}

#[test]
fn a_stripe_that_starts_among_false_headers_is_read_again() {
    // Each frame reads as a record of eight bytes, so most guesses of a stripe's start are wrong.
    let callers = [8 << 48 | 9; 100];
    let recording = generated(Format { sample_type: bits::USUAL | bits::CALLCHAIN, ..Format::default() }, |file| {
        (1..=200)
            .for_each(|time| file.sample(&Sample { time, source: source::L1, callers: &callers, ..Sample::default() }));
    });
    assert_eq!(all_samples(&recording)[Column::Time], Vec::from_iter(1..=200));
    assert!(recording.defects().is_empty());
}

#[test]
fn a_file_of_a_killed_perf_gives_what_it_holds() {
    let mut bytes = server(1000, Format::default());
    let word = |at: usize| u64::from_le_bytes(bytes[at..at + 8].try_into().unwrap()) as usize;
    // Its last record is cut in half, and the one before is a sample.
    bytes.truncate(word(40) + word(48) - 8 - 40);
    bytes[48..56].fill(0);
    let recording = open(&bytes).unwrap();
    assert_eq!((all_samples(&recording).len, recording.header.ldlat), (999, Some(30)));
    assert!(recording.defects()[0].contains("did not finish"));
    assert!(all_samples(&recording)[Column::Home].iter().all(|&home| home == 0));
}

#[test]
fn a_file_that_shrinks_while_it_is_read_is_incomplete() {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(&server(5000, Format::default())).unwrap();
    let recording = Recording::from_file(file.try_clone().unwrap()).unwrap();
    file.set_len(200_000).unwrap();
    let scan = Scan::of(&recording);
    let read = scanned(&scan).len as u64;
    assert!((1..5000).contains(&read) && read == scan.samples() && !scan.defects(&recording).is_empty());
}

#[test]
fn ibs_operations_that_touch_no_memory_stay_out_of_the_tables() {
    let recording = generated(Format { event: ("ibs_op//", 11, 0, 0), ..Format::default() }, |file| {
        [source::NONE, source::L1, source::LOCAL_DRAM]
            .into_iter()
            .for_each(|source| file.sample(&Sample { source, ..Sample::default() }));
    });
    assert_eq!((recording.header.source, recording.header.ldlat), (Source::Ibs, None));
    assert_eq!(Breakdown::new(&Scan::of(&recording), &[Key::Level], None).total.samples, 2);
}

#[test]
fn the_samples_of_a_store_event_are_stores_whatever_they_say() {
    let format = Format { event: ("cpu_atom/mem-stores/P", 10, 0x6d0, 0), ..Format::default() };
    let recording = generated(format, |file| file.sample(&Sample { source: source::L2, ..Sample::default() }));
    assert_eq!(Access(all_samples(&recording)[Column::Access][0]).op(), Some(Op::Store));
}

#[test]
fn a_decompression_bomb_is_refused() {
    let sample = [&[9, 0, 0, 0, 0, 0, 0, 0x80][..], &[0; 0x8000 - 8]].concat();
    let throttle = [5, 0, 0, 0, 0, 0, 8, 0].repeat(4096);
    for (records, limit) in [(sample, "bytes plus"), (throttle, "side-band records plus")] {
        let mut bytes = server(0, Format { is_pipe: true, ..Format::default() });
        let frame = zstd::bulk::compress(&records.repeat(256), 1).unwrap();
        (0..100).for_each(|_| {
            bytes.extend([&[81, 0, 0, 0, 0, 0][..], &(frame.len() as u16 + 8).to_le_bytes(), &frame].concat())
        });
        assert!(matches!(open(&bytes), Err(Error::TooLarge(cause)) if cause.contains(limit)), "{limit}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 8, ..seeded() })]

    #[test]
    fn threads_cannot_change_a_result(seed: u64, threads in 2..9_usize) {
        let bytes = Server { samples: 6000, mappings: 9, seed, ..Server::default() }.write(Cursor::new(Vec::new())).into_inner();
        let with_threads = |threads| {
            rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
                let recording = open(&bytes).unwrap();
                let keys: [&[Key]; 3] = [&[Key::Level], &[Key::Thread, Key::Mapping], &[Key::Line]];
                keys.map(|keys| Breakdown::new(&Scan::of(&recording), keys, None).table().rows.collect::<Vec<_>>())
            })
        };
        prop_assert!(with_threads(1) == with_threads(threads));
    }
}
