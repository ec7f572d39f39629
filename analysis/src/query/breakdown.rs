//! The table of `report --by`.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::path::Path;

use foldhash::HashSet;
use itertools::Itertools;
use rayon::prelude::*;

use super::leading::{self, Rest};
use super::{Filter, GroupId, Groups, Key, Part, Query, Scan, Spread, Sums};
use crate::format::error::Error;
use crate::model::name::Names;
use crate::model::sample::Column;
use crate::query::ObjectUse;
use crate::query::table::{Field, Table, Unit, Value};
use crate::recording::Recording;

/// The columns that follow the keys in every row.
pub const FIGURES: [Field; 10] = [
    Field::new("samples", Unit::Number),
    Field::new("share", Unit::Share),
    Field::new("latency_share", Unit::Share),
    Field::new("latency_sum", Unit::Cycles),
    Field::new("latency_mean", Unit::Cycles),
    Field::new("latency_p50", Unit::Cycles),
    Field::new("latency_p90", Unit::Cycles),
    Field::new("latency_p99", Unit::Cycles),
    Field::new("latency_max", Unit::Cycles),
    Field::new("thin", Unit::Label),
];

/// The values of [`FIGURES`] for one group.
pub fn figures(sums: &Sums, spread: &Spread, total: &Sums) -> [Value; 10] {
    let [p50, p90, p99] = spread.percentiles([50, 90, 99]);
    [
        sums.samples.into(),
        sums.share(total).into(),
        sums.latency_share(total).into(),
        sums.has_latency().then_some(sums.latency).into(),
        sums.mean().into(),
        p50.into(),
        p90.into(),
        p99.into(),
        spread.max().into(),
        sums.is_thin().into(),
    ]
}

/// Loads grouped by keys, costliest first, or in the order of time if that is the first key.
pub struct Breakdown {
    /// Each with the position of its column in a group's key.
    parts: Vec<(Part, usize)>,
    groups: Groups,
    /// What is not even among `groups`.
    left_out: Rest,
    names: Names,
    /// The leading groups, in order.
    ranked: Vec<GroupId>,
    /// With the key `object`: where that column is, and what is known about each name.
    objects: Option<(usize, BTreeMap<u64, ObjectUse>)>,
    /// Figures that only some recordings have, with a value for each ranked group.
    extras: Vec<(Field, Vec<Value>)>,
    /// What the shares are of.
    pub total: Sums,
    /// Whether those are loads, rather than the operations that the user named.
    pub is_of_loads: bool,
}

fn parts_of(scan: &Scan, keys: &[Key]) -> (Vec<(Part, usize)>, Vec<Column>) {
    // Process and thread ids mean nothing across machines.
    let has_ids = keys.iter().any(|key| matches!(key, Key::Process | Key::Thread | Key::Page | Key::Line));
    let spans_hosts = !scan.recordings.iter().map(|recording| &recording.header.host).all_equal();
    let keys = keys.iter().chain((has_ids && spans_hosts).then_some(&Key::Host));
    let mut columns = Vec::new();
    let place = |&part: &Part| {
        let known = columns.iter().position(|&column| column == part.column);
        columns.extend(known.is_none().then_some(part.column));
        (part, known.unwrap_or(columns.len() - 1))
    };
    (keys.flat_map(|key| key.parts()).unique_by(|part| part.name).map(place).collect(), columns)
}

/// Numbers by size and names alphabetically, column by column.
fn key_order(parts: &[(Part, usize)], names: &Names, a: &[u64], b: &[u64]) -> Ordering {
    let differing = parts.iter().filter(|&&(_, at)| a[at] != b[at]);
    let mut orders = differing.map(|&(part, at)| part.value(a[at], names).order(&part.value(b[at], names)));
    orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}

/// The mean and the median latency of some groups, as columns.
fn in_nanoseconds(groups: &Groups, ranked: &[GroupId], gigahertz: f64) -> Vec<(Field, Vec<Value>)> {
    let column = |name, cycles: &dyn Fn(GroupId) -> Option<f64>| {
        let nanos = ranked.iter().map(|&group| cycles(group).map(|cycles| cycles / gigahertz).into());
        (Field::new(name, Unit::Number), nanos.collect())
    };
    vec![
        column("latency_mean_ns", &|group| groups.sums(group).mean()),
        column("latency_p50_ns", &|group| groups.spread(group).percentiles([50])[0].map(|cycles| cycles.0.into())),
    ]
}

/// The mean latency of some groups' instructions as a column, if any has one.
fn instruction_means(groups: &Groups, ranked: &[GroupId]) -> Option<(Field, Vec<Value>)> {
    let means = ranked.iter().map(|&group| groups.instruction_sums(group).and_then(Sums::mean));
    let field = Field::new("instruction_latency_mean", Unit::Cycles);
    means.clone().any(|mean| mean.is_some()).then(|| (field, means.map(Value::from).collect()))
}

impl Breakdown {
    /// Groups by `keys`, and ranks the first `limit` rows, or all.
    pub fn new(scan: &Scan, keys: &[Key], limit: Option<usize>) -> Self {
        let query = Self::query_with_extras(scan, keys);
        let Some(object_at) = parts_of(scan, keys).1.iter().position(|&column| column == Column::ObjectName) else {
            let parts = parts_of(scan, keys).0;
            let tie_break = |a: &[u64], b: &[u64]| key_order(&parts, scan.names, a, b);
            if let Some((groups, rest)) = limit.and_then(|limit| leading::find(scan, &query, limit, &tie_break)) {
                return Self::ranking(scan, keys, groups, None, rest);
            }
            let [groups] = scan.run([query]);
            return Self::from_groups(scan, keys, groups, limit);
        };
        let uses = query.conditions.iter().cloned().fold(ObjectUse::query().and_by(&[Column::Type]), Query::only);
        let [groups, uses] = scan.run([query, uses]);
        Self {
            objects: Some((object_at, ObjectUse::by_name(scan.recordings, &uses, uses.ids()))),
            ..Self::from_groups(scan, keys, groups, limit)
        }
    }

    /// The query behind a breakdown, for a pass that answers others too.
    pub fn query(scan: &Scan, keys: &[Key]) -> Query {
        let query = Query::by(&parts_of(scan, keys).1).with_spread();
        if keys.contains(&Key::Op) { query } else { scan.loads(query) }
    }

    /// The same, with the instruction's latency for processors that time it apart from the cache access.
    fn query_with_extras(scan: &Scan, keys: &[Key]) -> Query {
        let query = Self::query(scan, keys);
        let has_both = scan.recordings.iter().all(|recording| recording.header.may_have_instruction_latency());
        if has_both { query.with_instruction_latency() } else { query }
    }

    /// The breakdown from the answer to [`Self::query`].
    pub fn from_groups(scan: &Scan, keys: &[Key], groups: Groups, limit: Option<usize>) -> Self {
        Self::ranking(scan, keys, groups, limit, Rest::default())
    }

    /// Opens a file and groups its samples by `keys`. Where the keys and the filter need no mappings or names, that
    /// takes one pass over a perf.data file, not two. Give the groups, if there are any, to [`Self::from_groups`].
    pub fn open(path: &Path, keys: &[Key], filter: &Filter) -> Result<(Recording, Option<Groups>), Error> {
        Recording::open_and_query(path, |samples| {
            let scan = Scan { filter: filter.clone(), ..Scan::of(samples) };
            let query = Some(Self::query_with_extras(&scan, keys)).filter(|query| scan.needs_only_samples(query))?;
            let [groups] = scan.run([query]);
            Some(groups)
        })
    }

    fn ranking(scan: &Scan, keys: &[Key], groups: Groups, limit: Option<usize>, left_out: Rest) -> Self {
        let parts = parts_of(scan, keys).0;
        let mut total = groups.total();
        total += &left_out.sums;
        let order = |&(a_cost, a): &(u128, GroupId), &(b_cost, b): &(u128, GroupId)| {
            b_cost.cmp(&a_cost).then_with(|| key_order(&parts, scan.names, groups.key(a), groups.key(b)))
        };
        let with_cost = |group| (groups.sums(group).cost(&total), group);
        let mut ranked: Vec<_> = match limit.filter(|&limit| limit < groups.len()) {
            Some(limit) => {
                groups.parts().flat_map_iter(|part| part.map(with_cost).k_smallest_by(limit, order)).collect()
            }
            None => groups.ids().map(with_cost).collect(),
        };
        ranked.par_sort_unstable_by(order);
        ranked.truncate(limit.unwrap_or(usize::MAX));
        // The limit keeps the costliest rows, but steps of time are read in their own order.
        if let Some(&(_, at)) = parts.first().filter(|(part, _)| part.column == Column::Interval) {
            ranked.par_sort_by_key(|&(_, group)| groups.key(group)[at].wrapping_sub(1));
        }
        let ranked = ranked.into_iter().map(|(_, group)| group).collect_vec();
        let nanoseconds = scan.core_gigahertz().into_iter().flat_map(|clock| in_nanoseconds(&groups, &ranked, clock));
        Self {
            extras: nanoseconds.chain(instruction_means(&groups, &ranked)).collect(),
            ranked,
            parts,
            groups,
            names: scan.names.clone(),
            left_out,
            objects: None,
            total,
            is_of_loads: !keys.contains(&Key::Op) && scan.load_condition().is_some(),
        }
    }

    /// The heads of the key columns.
    pub fn key_fields(&self) -> impl Iterator<Item = Field> {
        self.parts.iter().map(|(part, _)| part.field())
    }

    /// Each ranked row's key values, sums and latencies.
    pub fn rows(&self) -> impl Iterator<Item = (Vec<Value>, &Sums, &Spread)> {
        self.ranked.iter().map(|&group| {
            let mut values = Vec::with_capacity(self.parts.len() + FIGURES.len());
            values.extend(self.parts.iter().map(|&(part, at)| part.value(self.groups.key(group)[at], &self.names)));
            (values, self.groups.sums(group), self.groups.spread(group))
        })
    }

    /// The ranked rows with their figures.
    pub fn table(&self) -> Table<'_> {
        let described = self.objects.iter().flat_map(|_| ObjectUse::FIELDS);
        let fields = self
            .key_fields()
            .chain(FIGURES)
            .chain(described)
            .chain(self.extras.iter().map(|(field, _)| field.clone()))
            .collect_vec();
        let rows = self.rows().zip(&self.ranked).enumerate().map(|(rank, ((mut row, sums, spread), &group))| {
            row.extend(figures(sums, spread, &self.total));
            row.extend(
                self.objects.iter().flat_map(|(at, uses)| ObjectUse::values(uses.get(&self.groups.key(group)[*at]))),
            );
            row.extend(self.extras.iter().map(|(_, values)| values[rank].clone()));
            row
        });
        Table::new(fields, rows)
    }

    /// How many groups were not ranked, and their sums and latencies together.
    pub fn rest(&self) -> Option<(usize, Sums, Spread)> {
        let count = Some(self.groups.len() - self.ranked.len() + self.left_out.groups).filter(|&count| count > 0)?;
        let ranked: HashSet<GroupId> = self.ranked.iter().copied().collect();
        let add = |(mut sums, mut spread): (Sums, Spread), more_sums: &Sums, more_spread: &Spread| {
            sums += more_sums;
            spread.merge(more_spread);
            (sums, spread)
        };
        let add_group = |rest, group| add(rest, self.groups.sums(group), self.groups.spread(group));
        let (sums, spread) = (self.groups.parts())
            .fold(Default::default, |rest, part| part.filter(|group| !ranked.contains(group)).fold(rest, add_group))
            .reduce(Default::default, |rest, (sums, spread)| add(rest, &sums, &spread));
        let (sums, spread) = add((sums, spread), &self.left_out.sums, &self.left_out.spread);
        Some((count, sums, spread))
    }
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use memlat_fixtures::{Format, Sample, Server, bits, source};

    use super::*;

    fn rows(breakdown: &Breakdown) -> Vec<Vec<Value>> {
        let rest = breakdown.rest().map(|(groups, sums, spread)| {
            [&[(groups as u64).into()][..], &figures(&sums, &spread, &breakdown.total)].concat()
        });
        breakdown.table().rows.chain(rest).collect()
    }

    fn with_whole_groups(scan: &Scan, keys: &[Key], limit: Option<usize>) -> Vec<Vec<Value>> {
        let [groups] = scan.run([Breakdown::query_with_extras(scan, keys)]);
        rows(&Breakdown::from_groups(scan, keys, groups, limit))
    }

    #[test]
    fn the_leading_rows_of_many_groups_are_those_of_the_whole_table() {
        let server = Server { samples: 20_000, heap_bytes: 40 << 20, ..Server::default() };
        let recording = crate::tests::open(server.write(Cursor::new(Vec::new())).get_ref()).unwrap();
        let scan = Scan { filter: ["level!=l1".parse().unwrap()].into_iter().collect(), ..Scan::of(&recording) };
        for (keys, limit) in [(&[Key::Page][..], 20), (&[Key::Line, Key::Level], 300), (&[Key::Line], 0)] {
            let breakdown = Breakdown::new(&scan, keys, Some(limit));
            assert!(breakdown.left_out.groups > 1000, "{keys:?} took the usual way");
            assert_eq!(rows(&breakdown), with_whole_groups(&scan, keys, Some(limit)), "{keys:?}");
        }
    }

    #[test]
    fn one_pass_over_perf_data_gives_what_two_do() {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        Server { samples: 5000, ..Server::default() }.write(file.as_file_mut());
        let filter: Filter = ["latency>100".parse().unwrap()].into_iter().collect();
        let keys = [Key::CpuNode, Key::MemNode, Key::Level];
        let (recording, groups) = Breakdown::open(file.path(), &keys, &filter).unwrap();
        let scan = Scan { filter: filter.clone(), ..Scan::of(&recording) };
        let in_one_pass = Breakdown::from_groups(&scan, &keys, groups.unwrap(), None);
        assert_eq!((rows(&in_one_pass), recording.samples()), (with_whole_groups(&scan, &keys, None), 5000));
        assert!(Breakdown::open(file.path(), &[Key::Function], &filter).unwrap().1.is_none());
    }

    #[test]
    fn the_first_pass_has_the_latency_of_instructions_too() {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        let mut sapphire_rapids = Server { samples: 5000, ..Server::default() };
        sapphire_rapids.machine.cpuid = "GenuineIntel,6,143,8".to_owned();
        sapphire_rapids.write(file.as_file_mut());
        let groups = Breakdown::open(file.path(), &[Key::Cpu, Key::Level], &Filter::default()).unwrap().1.unwrap();
        assert!(groups.len() > 64, "some groups must be in the shared tables");
        for group in groups.ids() {
            let (cache, instruction) = (groups.sums(group), groups.instruction_sums(group).unwrap());
            // Each generated instruction takes nine cycles longer than its load.
            assert_eq!(instruction.latency, cache.latency + 9 * cache.samples);
        }
    }

    /// Whether one pass answers for a file whose samples all have these callers.
    fn is_answered_in_one_pass(callers: &[u64]) -> bool {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        let format = Format { sample_type: bits::USUAL | bits::CALLCHAIN, ..Format::default() };
        let mut data = memlat_fixtures::PerfData::new(file.as_file_mut(), Server::default().machine, format);
        (1..=500).for_each(|time| data.sample(&Sample { time, source: source::L1, callers, ..Sample::default() }));
        data.finish();
        let (recording, groups) = Breakdown::open(file.path(), &[Key::Level], &Filter::default()).unwrap();
        assert_eq!(recording.samples(), 500);
        groups.is_some()
    }

    #[test]
    fn a_wrong_guess_at_a_stripe_voids_the_first_pass() {
        // Each frame reads as a record of eight bytes.
        assert!(!is_answered_in_one_pass(&[8 << 48 | 9; 100]));
    }

    #[test]
    fn a_false_header_that_leads_to_a_real_record_does_not_mislead_the_guess() {
        // The frame reads as a record that covers the rest of its sample.
        assert!(is_answered_in_one_pass(&[32 << 48 | 9]));
    }
}
