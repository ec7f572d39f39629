//! Gathers a round's side-band records for the sink.

use memlat_analysis::model::losses::Losses;
use memlat_analysis::model::sideband::Sideband;
use memlat_reports::wording::warnings::warning;

use super::drain::sink::RecordSink;

pub struct Outlet<'a> {
    pub sink: &'a mut dyn RecordSink,
    pub waiting: Vec<Sideband>,
    pub losses: Losses,
}

impl<'a> Outlet<'a> {
    pub fn new(sink: &'a mut dyn RecordSink) -> Self {
        Self { sink, waiting: Vec::new(), losses: Losses::default() }
    }

    /// The user hears of remarks and warnings now, and the report's reader later.
    pub fn add(&mut self, records: impl IntoIterator<Item = Sideband>) {
        for record in records {
            match &record {
                Sideband::Remark { text } => self.sink.tell(text),
                Sideband::Warning(what) => self.sink.tell(&warning(what)),
                _ => self.losses.extend([&record]),
            }
            self.waiting.push(record);
        }
    }

    pub fn end_round(&mut self, flush: bool) -> bool {
        self.sink.end_round(std::mem::take(&mut self.waiting), flush)
    }
}
