//! Every name in the catalog, for `memlat list`.

use itertools::Itertools;
use memlat_analysis::query::table::{Field, Table, Unit, Value};

use super::catalog::{alias, generic_on, place};
use super::generic::{self, Meaning};
use super::syntax::parse_event;
use super::{Catalog, CountSource, Lookup, Metric, family, fits_pattern, tracepoint};
use crate::error::Problem;
use crate::kernel::Encoding;

#[derive(Clone, Debug, Default)]
pub struct ListedEvent {
    pub name: String,
    pub pmu: Option<String>,
    /// `None` for a metric, and for an event that no PMU of this machine can take.
    pub encoding: Option<Encoding>,
    pub description: String,
    pub metric: Option<Metric>,
}

fn event(name: &str, pmu: &str, encoding: Option<Encoding>, description: &str) -> ListedEvent {
    let (name, description) = (name.to_owned(), description.to_owned());
    ListedEvent { name, pmu: Some(family(pmu).to_owned()), encoding, description, metric: None }
}

fn from_source(name: &str, source: &CountSource, description: &str) -> Vec<ListedEvent> {
    let one = |pmu, encoding| vec![event(name, pmu, encoding, description)];
    match source {
        CountSource::Pmus(placed) => {
            let kinds = placed.iter().unique_by(|on| family(&on.pmu.name));
            kinds.map(|on| event(name, &on.pmu.name, Some(on.encoding), description)).collect()
        }
        CountSource::Software(encoding) => one(
            if *encoding == Encoding::software(encoding.config[0] as u32) { "software" } else { "tracepoint" },
            Some(*encoding),
        ),
        CountSource::Vmstat(_) => one("vmstat", None),
        CountSource::Duration => one("clock", None),
    }
}

/// Every event and metric but the tracepoints, in the order in which names are looked up.
pub fn all(catalog: &Catalog) -> Result<Vec<ListedEvent>, Problem> {
    let mut entries = Vec::new();
    let cores = catalog.core_pmus(Lookup::default()).unwrap_or_default();
    for generic in generic::ALL.iter() {
        let (name, description) = (&generic.names[0], generic.description);
        match &generic.meaning {
            Meaning::Ready(source, _) => entries.extend(from_source(name, source, description)),
            Meaning::Hardware(encoding) => {
                entries.extend(
                    cores.iter().map(|pmu| event(name, &pmu.name, Some(generic_on(pmu, *encoding)), description)),
                );
            }
        }
    }
    for pmu in catalog.pmu_names.iter().unique_by(|pmu| family(pmu)).flat_map(|pmu| catalog.pmus(pmu)) {
        for name in catalog.alias_names(&pmu.name) {
            let encoding = alias(&pmu, &name).ok().flatten().map(|(placed, _)| placed.encoding);
            entries.push(event(&name, &pmu.name, encoding, &pmu.folder.join("events").text(&name).unwrap_or_default()));
        }
    }
    let mut first_boxes = std::collections::BTreeMap::new();
    for definition in catalog.listed_events()?.into_iter().chain(&catalog.built_in.events) {
        let pmu =
            first_boxes.entry(&definition.pmu).or_insert_with(|| catalog.pmus(&definition.pmu).into_iter().next());
        let encoding = pmu.as_ref().and_then(|pmu| place(pmu, definition).ok()).map(|placed| placed.encoding);
        entries.push(event(&definition.name, &definition.pmu, encoding, &definition.description));
    }
    let mut entries =
        entries.into_iter().unique_by(|entry| (entry.name.to_lowercase(), entry.pmu.clone())).collect_vec();
    let offered = catalog.built_in.metrics.iter().filter(|metric| !metric.groups.is_empty());
    for metric in offered.chain(catalog.listed_metrics()?) {
        metric.parse()?;
        let (name, pmu, description) = (metric.name.clone(), metric.pmu.clone(), metric.description.clone());
        entries.push(ListedEvent { name, pmu, encoding: None, description, metric: Some(metric.clone()) });
    }
    Ok(entries)
}

/// What matches by name, PMU or group; failing that, the event that `pattern` spells or what matches by description.
pub fn search(catalog: &Catalog, pattern: &str) -> Result<Vec<ListedEvent>, Problem> {
    let resolved = |text: &str| {
        let event = catalog.resolve(&parse_event(text)?, Lookup::default())?;
        Ok::<_, Problem>(from_source(&event.name, &event.source, ""))
    };
    let lower = pattern.trim().to_lowercase();
    let anywhere = format!("*{lower}*");
    let matches = |text: &str| fits_pattern(text, &anywhere);
    if pattern.contains('/') {
        return resolved(pattern);
    }
    if pattern.contains(':') {
        let tracepoints = |_| {
            tracepoint::names()?.iter().filter(|name| matches(name)).map(|name| resolved(name)).flatten_ok().collect()
        };
        return resolved(pattern).or_else(tracepoints);
    }
    let is_named = |entry: &ListedEvent| {
        let groups = entry.metric.iter().flat_map(|metric| &metric.groups);
        matches(&entry.name) || groups.chain(&entry.pmu).any(|name| name.eq_ignore_ascii_case(&lower))
    };
    let (named, others): (Vec<_>, Vec<_>) = all(catalog)?.into_iter().partition(is_named);
    if !named.is_empty() {
        return Ok(named);
    }
    Ok(resolved(pattern).unwrap_or_else(|_| others.into_iter().filter(|entry| matches(&entry.description)).collect()))
}

pub fn table(entries: &[ListedEvent]) -> Table<'_> {
    let names = ["name", "kind", "pmu", "config", "config1", "config2", "groups", "expression", "description"];
    let row = |entry: &ListedEvent| {
        let (config, metric) =
            (|word: usize| entry.encoding.map(|known| Value::Hex(known.config[word])), entry.metric.as_ref());
        vec![
            entry.name.as_str().into(),
            if metric.is_some() { "metric" } else { "event" }.into(),
            entry.pmu.as_deref().into(),
            config(0).into(),
            config(1).into(),
            config(2).into(),
            metric.map(|metric| metric.groups.join(" ")).into(),
            metric.map(|metric| metric.expression.as_str()).into(),
            entry.description.as_str().into(),
        ]
    };
    Table::new(names.map(|name| Field::new(name, Unit::Label)), entries.iter().map(row))
}
