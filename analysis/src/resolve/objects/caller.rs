//! Finds the program's own code in a call stack.

use super::label::CodeSite;
use crate::model::ids::Nanos;
use crate::model::name::Name;
use crate::model::sideband::Sideband;
use crate::resolve::spaces::{SpaceId, Spaces};
use crate::resolve::symbols::{Location, Site, Symbols};

/// What objects are worked out from.
#[derive(Clone, Copy)]
pub(crate) struct Evidence<'a> {
    /// By time.
    pub sideband: &'a [Sideband],
    pub spaces: &'a Spaces,
    pub symbols: &'a Symbols,
    /// Whether NUMA balancing was on, which makes pages fault again.
    pub balances_pages: bool,
}

/// The program's own code that touched or allocated something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Caller {
    pub(super) location: Location,
    pub function: Option<Name>,
    pub(super) line: Option<Name>,
}

impl Caller {
    /// Those of some instructions that are the program's own, up to the first that lies in no binary.
    pub(super) fn all(
        evidence: Evidence,
        space: SpaceId,
        time: Nanos,
        instructions: impl Iterator<Item = u64>,
    ) -> impl Iterator<Item = Self> {
        let locations = instructions.map_while(move |ip| evidence.spaces.location_at(space, ip, time));
        locations.filter_map(move |location| {
            let site = evidence.symbols.own_site(location)?;
            Some(Self { location, function: site.function, line: site.line })
        })
    }

    /// The program's own calls among some return addresses, with those that were inlined.
    pub(super) fn own_calls(
        evidence: Evidence,
        space: SpaceId,
        time: Nanos,
        frames: &[u64],
    ) -> impl Iterator<Item = CodeSite> {
        // A return address is just past its call.
        let calls = frames.iter().map(|frame| frame.wrapping_sub(1));
        Self::all(evidence, space, time, calls).flat_map(move |caller| {
            let Site { inlined_into, inlined_at, .. } = evidence.symbols.site(caller.location);
            let outer = inlined_into.map(|function| CodeSite::Named { function, line: inlined_at });
            [caller.site(evidence.spaces)].into_iter().chain(outer)
        })
    }

    pub fn site(&self, spaces: &Spaces) -> CodeSite {
        let Location { module, offset } = self.location;
        match self.function {
            Some(function) => CodeSite::Named { function, line: self.line },
            None => CodeSite::Stripped { module: spaces.modules[module.index()].name, offset },
        }
    }

    /// `init (grid.c:12)`, or `solver+0x1a2b` in a stripped binary.
    pub fn describe(&self, spaces: &Spaces) -> String {
        self.site(spaces).text(&spaces.names)
    }
}
