//! All that perf.data holds beside its records.

use super::events::RecordedEvent;
use super::features::Features;
use crate::format::error::Error;
use crate::model::limits;

/// What perf says about a recording, in a file's header or among a stream's records.
#[derive(Default)]
pub struct Description {
    pub events: Vec<RecordedEvent>,
    pub features: Features,
    pub defects: Vec<String>,
}

impl Description {
    pub(super) fn add_event(&mut self, event: RecordedEvent) -> Result<(), Error> {
        if self.events.len() == limits::EVENTS {
            return Err(Error::TooLarge(format!("it has more than {} events", limits::EVENTS)));
        }
        self.events.push(event);
        Ok(())
    }
}
