//! What a file format's reader hands to the layers above.

use crate::model::header::Header;
use crate::model::sample::{Batch, Columns};
use crate::model::sideband::Sideband;

/// Samples on disk, in chunks that can be read independently.
pub(crate) trait Store: Send + Sync {
    /// How many samples each chunk holds.
    fn chunks(&self) -> &[u32];
    /// A reader for one thread.
    fn reader(&self) -> Box<dyn ChunkReader + '_>;
}

pub(crate) trait ChunkReader {
    /// Hands a chunk's samples to `each`. `None` means that the chunk is unreadable, and that it handed over nothing.
    fn read(&mut self, chunk: usize, columns: Columns, each: &mut dyn FnMut(&mut Batch)) -> Option<()>;
}

/// What a file format's reader finds.
pub(crate) struct Contents {
    pub header: Header,
    pub notes: Vec<Sideband>,
    pub store: Box<dyn Store>,
}
