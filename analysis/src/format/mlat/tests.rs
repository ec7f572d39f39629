use proptest::prelude::*;

use super::block::{Block, BlockKind, FRAME_BYTES};
use super::writer::json_block;
use super::{Encoder, Writer};
use crate::model::header::Header;
use crate::model::sample::{Batch, Column, Columns};
use crate::model::sideband::Sideband;
use crate::query::Scan;
use crate::tests::{all_samples, open, scanned, seeded};

/// A file with one block per batch, and where each block starts.
fn write(batches: &[Batch], sideband: &[Sideband]) -> (Vec<u8>, Vec<usize>) {
    let (mut bytes, mut starts) = (Vec::new(), Vec::new());
    let mut writer = Writer::new(&mut bytes, &Header::default()).unwrap();
    writer.sideband(sideband).unwrap();
    for batch in batches {
        let (mut encoder, mut blocks) = (Encoder::default(), Vec::new());
        encoder.push(batch, &mut blocks);
        starts.push(writer.bytes() as usize);
        blocks.into_iter().chain(encoder.flush()).for_each(|block| writer.block(&block).unwrap());
    }
    writer.finish().unwrap();
    (bytes, starts)
}

/// Columns of the kinds that pick each of the codec's transforms.
fn column(rng: &mut fastrand::Rng, rows: usize) -> Vec<u64> {
    let (base, shift, bits) = (rng.u64(..), rng.u32(..13), rng.u32(..=64));
    let (kind, few): (u8, Vec<u64>) = (rng.u8(..4), (0..rng.usize(1..600)).map(|_| rng.u64(..)).collect());
    let mut running = base;
    let mut value = || match kind {
        0 => base.wrapping_add(rng.u64(..).unbounded_shr(bits) << shift),
        1 => few[rng.usize(..few.len())],
        2 => *[0, u64::MAX, 1 << 63].get(rng.usize(..4)).unwrap_or(&base),
        _ => {
            running = running.wrapping_add(rng.i64(-50..5000) as u64);
            running
        }
    };
    (0..rows).map(|_| value()).collect()
}

fn random_batch(seed: u64, rows: usize) -> Batch {
    let (mut rng, mut batch) = (fastrand::Rng::with_seed(seed), Batch::default());
    batch.len = rows;
    for stored in Columns::STORED.iter() {
        batch[stored] = column(&mut rng, rows);
        let (first, last) = stored.range().into_inner();
        batch[stored].iter_mut().for_each(|value| *value = (*value & (last / 2 * 2 + 1)).clamp(first, last));
    }
    batch[Column::StackDepth].iter_mut().for_each(|depth| *depth %= 4);
    batch.frames = column(&mut rng, batch[Column::StackDepth].iter().sum::<u64>() as usize);
    batch
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_value_survives_the_file(seed: u64, rows in 0..5000_usize, text: String) {
        let (batch, sideband) = (random_batch(seed, rows), [Sideband::Remark { text }]);
        let recording = open(&write(std::slice::from_ref(&batch), &sideband).0).unwrap();
        prop_assert!(all_samples(&recording) == batch);
        prop_assert_eq!((recording.sideband(), recording.defects().len()), (&sideband[..], 0));
    }
}

#[test]
fn more_samples_than_a_block_holds_keep_their_order() {
    let batch = random_batch(7, 70_000);
    assert!(all_samples(&open(&write(std::slice::from_ref(&batch), &[]).0).unwrap()) == batch);
}

#[test]
fn one_damaged_byte_costs_only_its_block() {
    let (bytes, starts) = write(&[random_batch(1, 10), random_batch(2, 20), random_batch(3, 40)], &[]);
    for at in super::MAGIC.len() + 4..bytes.len() {
        let mut damaged = bytes.clone();
        damaged[at] ^= 0x10;
        let recording = open(&damaged).unwrap();
        let block = starts.partition_point(|&start| start <= at);
        let lost = if block == 0 || at >= bytes.len() - FRAME_BYTES { 0 } else { 5 << block };
        let scan = Scan::of(&recording);
        assert_eq!((scanned(&scan).len, scan.samples()), (70 - lost, 70 - lost as u64), "byte {at}");
        assert!(!scan.defects(&recording).is_empty(), "byte {at}");
    }
}

#[test]
fn a_cut_file_gives_its_whole_blocks_and_says_so() {
    let (bytes, starts) = write(&[random_batch(1, 10), random_batch(2, 20)], &[]);
    for length in 0..bytes.len() {
        let Ok(recording) = open(&bytes[..length]) else {
            assert!(length < starts[0]);
            continue;
        };
        let whole = [(starts[1], 10), (bytes.len() - FRAME_BYTES, 20)].into_iter().filter(|&(end, _)| end <= length);
        assert_eq!(all_samples(&recording).len, whole.map(|(_, samples)| samples).sum::<usize>());
        assert!(recording.defects()[0].contains("cut off"));
    }
}

#[test]
fn a_file_opens_however_well_its_samples_compress() {
    let mut batch = Batch::default();
    batch.len = 3_000_000;
    Columns::STORED.iter().for_each(|column| batch[column] = vec![(column == Column::Period).into(); batch.len]);
    assert_eq!(open(&write(&[batch], &[]).0).unwrap().samples(), 3_000_000);
}

fn with_blocks(blocks: &[Block]) -> crate::Recording {
    let mut bytes = Vec::new();
    let mut writer = Writer::new(&mut bytes, &Header::default()).unwrap();
    blocks.iter().for_each(|block| writer.block(block).unwrap());
    writer.finish().unwrap();
    open(&bytes).unwrap()
}

#[test]
fn records_fields_and_columns_of_a_later_release_are_skipped() {
    let lines = br#"{"weather":{"rain":true}}
"hiccup"
{"clock":{"time":7,"zone":"UTC"}}"#;
    let batch = random_batch(3, 100);
    let mut encoder = Encoder::default();
    encoder.push(&batch, &mut Vec::new());
    let known = encoder.flush().unwrap();
    let later_column = [12, 4000, 0xdead_beef, 0xdead_beef].map(u32::to_le_bytes);
    let samples = Block::new(BlockKind::Samples, batch.len, |out| {
        out.extend(later_column.as_flattened());
        out.extend(&known.bytes[FRAME_BYTES..]);
    });
    let recording = with_blocks(&[json_block(BlockKind::Sideband, lines).unwrap(), samples]);
    assert_eq!(recording.sideband(), [Sideband::Clock { time: 7 }]);
    assert!(all_samples(&recording) == batch && recording.defects().is_empty());
}

#[test]
fn a_malformed_record_of_a_known_kind_is_damage() {
    let recording = with_blocks(&[json_block(BlockKind::Sideband, br#"{"clock":{"time":"noon"}}"#).unwrap()]);
    assert_eq!(recording.defects().len(), 1);
}
