//! Where the recorder's results go: a file, or a live view.

use std::sync::Arc;

use anyhow::Result;
use memlat_analysis::model::header::Header;
use memlat_analysis::model::sample::Batch;
use memlat_analysis::model::sideband::Sideband;
use memlat_analysis::resolve::symbols::Binaries;

/// What a sink is told before the first sample.
pub struct Beginning {
    pub header: Header,
    /// How many threads will call [`RecordSink::samples`].
    pub drainers: usize,
    /// The recorded processes' binaries. They can be asked at any time, from any thread.
    pub binaries: Arc<dyn Binaries>,
}

/// Takes a recording as it is made. The methods are called in the order in which they stand here.
pub trait RecordSink: Sync {
    /// An error here means that the command is never run.
    fn begin(&mut self, beginning: Beginning) -> Result<()>;

    /// The command is running, and sampling has begun or is waiting for its delay.
    fn started(&mut self) -> Result<()>;

    /// Samples with every stored column. Each drainer calls this from its own thread, with its own index.
    fn samples(&self, drainer: usize, batch: &Batch);

    /// Ends a round, about every 20 ms. With `sideband`, the sink has every record that the samples so far need.
    /// `flush` is set twice a second and in the last round. Returns whether to go on recording.
    fn end_round(&mut self, sideband: Vec<Sideband>, flush: bool) -> bool;

    /// Something that the user should know now. The recording's own warnings are also among the side-band records.
    fn tell(&mut self, message: &str);
}
