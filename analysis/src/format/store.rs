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

/// A query that may be answered while a file is first read. It is shown the samples and the machine, but no side-band
/// records and no start. A reader returns its answer only if that is what the finished recording would give.
pub(crate) type FirstPass<'a, T> = Option<&'a (dyn Fn(Contents) -> Option<T> + Sync)>;

/// What a file format's reader finds.
pub(crate) struct Contents {
    pub header: Header,
    pub sideband: Vec<Sideband>,
    pub store: Box<dyn Store>,
}
