//! Finds debugging information entries by address, by name and by reference, and opens only the units that hold them.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;
use gimli::{AttributeValue, DebuggingInformationEntry, DwAt, DwTag, UnitHeader, UnitOffset, UnitRef};
use itertools::Itertools;

use super::sections::Reader;
use super::unit_index::UnitIndex;

/// How much of `.debug_info` is searched for a definition that the sampled units lack.
const SEARCHED_BYTES: usize = 48 << 20;
/// Longer chains of references are loops in a damaged file.
pub const MAX_REFERENCES: usize = 16;

/// Names an entry without holding it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct EntryId {
    /// An index into [`Entries::headers`].
    unit: usize,
    offset: UnitOffset,
}

struct DwarfUnit<'a> {
    number: usize,
    dwarf: &'a gimli::Dwarf<Reader<'a>>,
    unit: gimli::Unit<Reader<'a>>,
    language: Option<gimli::DwLang>,
    index: OnceCell<UnitIndex<'a>>,
}

/// A debugging information entry.
#[derive(Clone)]
pub struct Die<'a> {
    unit: Rc<DwarfUnit<'a>>,
    entry: DebuggingInformationEntry<Reader<'a>>,
}

/// The entries of one binary.
pub struct Entries<'a> {
    dwarf: &'a gimli::Dwarf<Reader<'a>>,
    /// The main file's units, then the supplement's.
    headers: Vec<UnitHeader<Reader<'a>>>,
    main_units: usize,
    /// The code of each unit, by address.
    code: Vec<(Range<u64>, usize)>,
    opened: RefCell<HashMap<usize, Option<Rc<DwarfUnit<'a>>>>>,
    /// The variables with a fixed address, and the defined records, of every unit that was indexed.
    globals: RefCell<BTreeMap<u64, EntryId>>,
    records: RefCell<HashMap<&'a [u8], Vec<EntryId>>>,
    has_searched: Cell<bool>,
}

impl<'a> Entries<'a> {
    pub fn new(dwarf: &'a gimli::Dwarf<Reader<'a>>) -> Self {
        let mut headers = dwarf.units().map_while(Result::ok).collect_vec();
        let main_units = headers.len();
        let mut code = Vec::new();
        for (number, header) in headers.iter().enumerate() {
            let ranges = dwarf.unit(*header).and_then(|unit| dwarf.unit_ranges(&unit));
            let ranges = ranges.into_iter().flatten().map_while(Result::ok).filter(|range| range.begin != 0);
            code.extend(ranges.map(|range| (range.begin..range.end, number)));
        }
        // Of the units that have a copy of an inline function, the linker kept the first one's.
        code.sort_by_key(|(range, _)| range.start);
        code.dedup_by_key(|(range, _)| range.start);
        headers.extend(dwarf.sup().into_iter().flat_map(|supplement| supplement.units().map_while(Result::ok)));
        Self {
            dwarf,
            headers,
            main_units,
            code,
            opened: RefCell::default(),
            globals: RefCell::default(),
            records: RefCell::default(),
            has_searched: Cell::new(false),
        }
    }

    fn unit(&self, number: usize) -> Option<Rc<DwarfUnit<'a>>> {
        let open = || {
            let dwarf = if number < self.main_units { self.dwarf } else { self.dwarf.sup()? };
            let unit = dwarf.unit(self.headers[number]).ok()?;
            let language = match unit.entry(unit.root_offset()).ok()?.attr_value(gimli::DW_AT_language) {
                Some(AttributeValue::Language(language)) => Some(language),
                _ => None,
            };
            Some(Rc::new(DwarfUnit { number, dwarf, unit, language, index: OnceCell::new() }))
        };
        self.opened.borrow_mut().entry(number).or_insert_with(open).clone()
    }

    fn index<'u>(&self, unit: &'u DwarfUnit<'a>) -> &'u UnitIndex<'a> {
        unit.index.get_or_init(|| {
            let mut index = UnitIndex::new(unit.unit.unit_ref(unit.dwarf));
            let id = |offset| EntryId { unit: unit.number, offset };
            self.globals.borrow_mut().extend(index.globals.drain(..).map(|(address, offset)| (address, id(offset))));
            for (name, offsets) in std::mem::take(&mut index.records) {
                self.records.borrow_mut().entry(name).or_default().extend(offsets.into_iter().map(id));
            }
            index
        })
    }

    /// Indexes more units, the first time that something is missing. Returns whether it did.
    pub fn search_further(&self) -> bool {
        if self.has_searched.replace(true) {
            return false;
        }
        // A linker keeps the units of one library together, so those near the sampled ones come first.
        let sampled = self.opened.borrow().keys().copied().collect_vec();
        let distance = |&number: &usize| sampled.iter().map(|other| other.abs_diff(number)).min();
        let mut searched = 0;
        for number in (0..self.headers.len()).sorted_by_cached_key(distance) {
            searched += self.headers[number].unit_length();
            if searched > SEARCHED_BYTES {
                break;
            }
            if let Some(unit) = self.unit(number) {
                self.index(&unit);
            }
        }
        true
    }

    pub fn get(&self, id: EntryId) -> Option<Die<'a>> {
        let unit = self.unit(id.unit)?;
        Some(Die { entry: unit.unit.entry(id.offset).ok()?, unit })
    }

    /// The functions whose code holds an address. There are several where identical ones were merged.
    pub fn functions_at(&self, address: u64) -> Vec<Die<'a>> {
        let begun = &self.code[..self.code.partition_point(|(range, _)| range.start <= address)];
        let holder = begun.last().filter(|(range, _)| range.contains(&address));
        let Some(unit) = holder.and_then(|&(_, number)| self.unit(number)) else { return Vec::new() };
        let functions = &self.index(&unit).functions;
        let begun = &functions[..functions.partition_point(|(range, _)| range.start <= address)];
        let functions = begun.iter().rev().take_while(|(range, _)| range.contains(&address));
        functions.filter_map(|&(_, offset)| self.get(EntryId { unit: unit.number, offset })).collect()
    }

    /// The last variable that starts at or before an address, among the units that were indexed.
    pub fn global_before(&self, address: u64) -> Option<(u64, Die<'a>)> {
        let (start, id) = self.globals.borrow().range(..=address).next_back().map(|(&start, &id)| (start, id))?;
        Some((start, self.get(id)?))
    }

    /// The records with an unqualified name, among the units that were indexed.
    pub fn records_named(&self, name: &str) -> Vec<EntryId> {
        self.records.borrow().get(name.as_bytes()).cloned().unwrap_or_default()
    }

    /// The namespace or record that an entry is declared in.
    pub fn scope_of(&self, entry: &Die<'a>) -> Option<Die<'a>> {
        let declaration = self.follow(entry, gimli::DW_AT_specification);
        let entry = declaration.as_ref().unwrap_or(entry);
        self.get(EntryId { offset: self.index(&entry.unit).scope_of(entry.entry.offset())?, ..entry.id() })
    }

    /// What an attribute refers to.
    pub fn reference(&self, entry: &Die<'a>, name: DwAt) -> Option<EntryId> {
        let supplement = self.main_units..self.headers.len();
        let (units, offset) = match entry.value(name)? {
            AttributeValue::UnitRef(offset) => return Some(EntryId { offset, ..entry.id() }),
            AttributeValue::DebugInfoRef(offset) if entry.unit.number < self.main_units => (0..self.main_units, offset),
            AttributeValue::DebugInfoRef(offset) | AttributeValue::DebugInfoRefSup(offset) => (supplement, offset),
            _ => return None,
        };
        let begun = self.headers[units.clone()].partition_point(|header| header.offset().0 <= offset.0);
        let unit = units.start + begun.checked_sub(1)?;
        Some(EntryId { unit, offset: offset.to_unit_offset(&self.headers[unit])? })
    }

    pub fn follow(&self, entry: &Die<'a>, name: DwAt) -> Option<Die<'a>> {
        self.get(self.reference(entry, name)?)
    }

    /// The type of a variable, or that a function returns. An inlined or defined one has it from its declaration.
    pub fn type_of(&self, entry: &Die<'a>) -> Option<EntryId> {
        let origin = |entry: &Die<'a>| {
            self.follow(entry, gimli::DW_AT_abstract_origin).or_else(|| self.follow(entry, gimli::DW_AT_specification))
        };
        let mut origins = std::iter::successors(Some(entry.clone()), origin).take(MAX_REFERENCES);
        origins.find_map(|entry| self.reference(&entry, gimli::DW_AT_type))
    }
}

impl<'a> Die<'a> {
    pub fn id(&self) -> EntryId {
        EntryId { unit: self.unit.number, offset: self.entry.offset() }
    }

    pub fn unit(&self) -> UnitRef<'_, Reader<'a>> {
        self.unit.unit.unit_ref(self.unit.dwarf)
    }

    pub fn tag(&self) -> DwTag {
        self.entry.tag()
    }

    pub fn has(&self, name: DwAt) -> bool {
        self.entry.has_attr(name)
    }

    pub fn value(&self, name: DwAt) -> Option<AttributeValue<Reader<'a>>> {
        self.entry.attr_value(name)
    }

    pub fn number(&self, name: DwAt) -> Option<u64> {
        self.entry.attr_value_raw(name)?.udata_value()
    }

    pub fn name(&self) -> Option<&'a str> {
        self.unit().attr_string(self.value(gimli::DW_AT_name)?).ok()?.to_string().ok()
    }

    pub fn is_rust(&self) -> bool {
        self.unit.language == Some(gimli::DW_LANG_Rust)
    }

    pub fn is_fortran(&self) -> bool {
        self.unit.language.and_then(|language| language.static_string()).is_some_and(|name| name.contains("Fortran"))
    }

    /// The code of a function or a block.
    pub fn ranges(&self) -> Vec<Range<u64>> {
        let ranges = self.unit().die_ranges(&self.entry).into_iter().flatten().map_while(Result::ok);
        ranges.map(|range| range.begin..range.end).collect()
    }

    pub fn children(&self) -> Vec<Self> {
        let mut children = Vec::new();
        let mut read = || -> gimli::Result<()> {
            let mut tree = self.unit.unit.entries_tree(Some(self.entry.offset()))?;
            let mut nodes = tree.root()?.children();
            while let Some(node) = nodes.next()? {
                children.push(Self { unit: self.unit.clone(), entry: node.entry().clone() });
            }
            Ok(())
        };
        // A damaged entry keeps the children that come before the damage.
        let _ = read();
        children
    }

    /// Everything below it, in the file's order, each with its depth below this entry.
    pub fn descendants(&self) -> impl Iterator<Item = (isize, Self)> {
        let mut cursor = self.unit.unit.entries_at_offset(self.entry.offset()).ok();
        let all = std::iter::from_fn(move || cursor.as_mut()?.next_dfs().ok()?.cloned());
        let below = all.skip(1).take_while(|entry| entry.depth() > 0);
        below.map(|entry| (entry.depth(), Self { unit: self.unit.clone(), entry }))
    }
}
