//! Shows the samples to a query while the file is being indexed, which spares a second pass.

use std::sync::Arc;

use super::index::{Stripes, Walker};
use crate::format::decode::{Decoder, Scratch};
use crate::format::store::{ChunkReader, Store};
use crate::model::sample::{Batch, Columns};

/// A store whose chunks are the stripes, so that reading one indexes it.
pub struct UnindexedStore {
    stripes: Arc<Stripes>,
    decoder: Decoder,
    /// By event: whether its samples are expected to belong to the recording.
    kept: Vec<bool>,
    /// Zeros, since nothing has been counted yet.
    samples: Vec<u32>,
}

impl UnindexedStore {
    pub fn new(stripes: Arc<Stripes>, decoder: Decoder, kept: Vec<bool>) -> Self {
        Self { samples: vec![0; stripes.count()], stripes, decoder, kept }
    }
}

impl Store for UnindexedStore {
    fn chunks(&self) -> &[u32] {
        &self.samples
    }

    fn reader(&self) -> Box<dyn ChunkReader + '_> {
        Box::new(StripeReader {
            store: self,
            walker: self.stripes.walker(),
            scratch: Scratch::default(),
            batch: Batch::default(),
        })
    }
}

struct StripeReader<'a> {
    store: &'a UnindexedStore,
    walker: Walker<'a>,
    scratch: Scratch,
    batch: Batch,
}

impl ChunkReader for StripeReader<'_> {
    fn read(&mut self, stripe: usize, columns: Columns, each: &mut dyn FnMut(&mut Batch)) -> Option<()> {
        let UnindexedStore { stripes, decoder, kept, .. } = self.store;
        let keeps_all = !kept.contains(&false);
        // After a failure the stripe stays unwalked, and the query's result is thrown away.
        let walked = stripes.walk(&mut self.walker, stripe, &mut |bytes, rows| {
            if !keeps_all {
                rows.retain(|row| kept[row.event as usize]);
            }
            for rows in rows.chunks(Batch::ROWS) {
                decoder.fill(bytes, rows, columns, &mut self.scratch, &mut self.batch);
                each(&mut self.batch);
            }
        });
        walked.ok()
    }
}
