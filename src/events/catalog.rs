//! Looks up events and metrics for one machine.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;

use super::builtin::BuiltIn;
use super::generic::{self, Meaning};
use super::lists::{Half, ListContents, ListFiles};
use super::syntax::{EventSpec, EventTerm, MODIFIERS};
use super::{CountSource, Definition, EventsDir, Metric, PmuEvent, Resolved, Scale};
use super::{family, is_core, suggestions, tracepoint};
use crate::error::Problem;
use crate::kernel::{Encoding, refusal};
use crate::machine::Machine;
use crate::machine::pmu::{EncodingError, Pmu};

/// The PMUs of the module amd-uncore. `amd_iommu` is not among them.
const AMD_UNCORE_PMUS: [&str; 3] = ["amd_df", "amd_l3", "amd_umc"];

pub struct Catalog<'a> {
    pub machine: &'a Machine,
    pub built_in: BuiltIn,
    files: ListFiles,
    /// Read only when a name is found nowhere else, since most runs need no list.
    lists: [OnceCell<ListContents>; 2],
    pub(super) pmu_names: Vec<String>,
    pmus: RefCell<BTreeMap<String, Option<Arc<Pmu>>>>,
}

/// How a metric's events are looked up.
#[derive(Clone, Copy, Debug, Default)]
pub struct Lookup<'a> {
    /// The one core type to count on.
    pub core_pmu: Option<&'a str>,
    pub ignores_lists: bool,
}

type ScaledEvents = (Vec<PmuEvent>, Scale);

impl From<EncodingError> for Problem {
    fn from(error: EncodingError) -> Self {
        Self::new(error.to_string())
    }
}

impl<'a> Catalog<'a> {
    pub fn new(machine: &'a Machine, dir: &EventsDir) -> Result<Self, Problem> {
        let dir = dir.events_dir.as_deref().filter(|dir| !dir.as_os_str().is_empty());
        Ok(Self {
            machine,
            built_in: BuiltIn::of(machine),
            files: dir.map(|dir| ListFiles::choose(dir, &machine.processor)).transpose()?.unwrap_or_default(),
            lists: Default::default(),
            pmu_names: machine.pmus().names(),
            pmus: RefCell::default(),
        })
    }

    fn list(&self, half: Half) -> Result<&ListContents, Problem> {
        if let Some(list) = self.lists[half as usize].get() {
            return Ok(list);
        }
        let list = self.files.read(half)?;
        Ok(self.lists[half as usize].get_or_init(|| list))
    }

    fn lists_read_so_far(&self) -> impl Iterator<Item = &ListContents> {
        self.lists.iter().filter_map(OnceCell::get)
    }

    pub(super) fn listed_events(&self) -> Result<Vec<&Definition>, Problem> {
        Ok(self.list(Half::Core)?.events.iter().chain(&self.list(Half::Uncore)?.events).collect())
    }

    /// Why the folder of lists gave nothing, if it did not.
    pub fn missing_list(&self) -> Option<&str> {
        self.files.missing.as_deref()
    }

    pub fn listed_metrics(&self) -> Result<Vec<&Metric>, Problem> {
        Ok(self.list(Half::Core)?.metrics.iter().chain(&self.list(Half::Uncore)?.metrics).collect())
    }

    /// The PMU of this name, or all its numbered boxes. As in perf, `uncore_` may be left out.
    pub(super) fn pmus(&self, name: &str) -> Vec<Arc<Pmu>> {
        let name = name.to_ascii_lowercase();
        // In a virtual machine, a hybrid processor has a plain `cpu`.
        let name = if name == "cpu_core" && !self.pmu_names.contains(&name) { "cpu" } else { &name };
        let is_meant = |pmu: &str| pmu == name || pmu.strip_prefix("uncore_") == Some(name);
        let meant = self.pmu_names.iter().filter(|pmu| is_meant(pmu) || is_meant(family(pmu)));
        let mut pmus = self.pmus.borrow_mut();
        let read =
            |name: &String| pmus.entry(name.clone()).or_insert_with(|| self.machine.pmu(name).map(Arc::new)).clone();
        meant.filter_map(read).collect()
    }

    pub(super) fn core_pmus(&self, lookup: Lookup) -> Result<Vec<Arc<Pmu>>, Problem> {
        let pmus = match lookup.core_pmu {
            Some(name) => self.pmus(name),
            None => self.machine.core_pmus().into_iter().map(Arc::new).collect(),
        };
        if pmus.is_empty() { Err(self.no_such_pmu(lookup.core_pmu.unwrap_or("cpu"))) } else { Ok(pmus) }
    }

    pub fn resolve(&self, spec: &EventSpec, lookup: Lookup) -> Result<Resolved, Problem> {
        let (source, scale) = match &spec.terms {
            None => self.by_name(&spec.head, lookup)?,
            Some(terms) => self.with_terms(&spec.head, terms, lookup)?,
        };
        let sees_modes = matches!(source, CountSource::Software(encoding) if !generic::is_clock(encoding))
            || source.placed().iter().any(|on| is_core(&on.pmu));
        if !sees_modes && spec.modifiers.user != spec.modifiers.kernel {
            return Err(Problem::new(format!("{} cannot tell user from kernel", spec.head)).remedy("drop :u and :k"));
        }
        Ok(Resolved { name: spec.label.clone(), source, scale, modifiers: spec.modifiers })
    }

    fn by_name(&self, name: &str, lookup: Lookup) -> Result<(CountSource, Scale), Problem> {
        let on_cores = |encode: &dyn Fn(&Pmu) -> Encoding| {
            let placed = self.core_pmus(lookup)?.into_iter().map(|pmu| PmuEvent { encoding: encode(&pmu), pmu });
            Ok((CountSource::Pmus(placed.collect()), Scale::count()))
        };
        match generic::find(name).map(|generic| &generic.meaning) {
            Some(Meaning::Ready(source, scale)) => return Ok((source.clone(), scale.clone())),
            Some(Meaning::Hardware(encoding)) => return on_cores(&|pmu| generic_on(pmu, *encoding)),
            None => {}
        }
        if let Some(config) = raw_config(name) {
            return on_cores(&|pmu| Encoding::new(pmu.kind, config));
        }
        if let Some((event, letters)) = name.split_once(':') {
            if self.by_name(event, lookup).is_ok() {
                return Err(Problem::new(format!("unknown modifier :{letters} on {event}")).remedy(MODIFIERS));
            }
            return Ok((CountSource::Software(tracepoint::find(name)?), Scale::count()));
        }
        let found = match self.sysfs_alias(name, lookup)? {
            Some(found) => found,
            None => self.defined(name, lookup)?,
        };
        Ok((CountSource::Pmus(found.0), found.1))
    }

    fn sysfs_alias(&self, name: &str, lookup: Lookup) -> Result<Option<ScaledEvents>, Problem> {
        let (folder, lower) = (self.machine.pmus(), name.to_ascii_lowercase());
        let has_it = |pmu: &&String| {
            [name, &lower].iter().any(|name| folder.join(pmu).join("events").join(name).path().is_file())
        };
        let pmus = self.pmu_names.iter().filter(has_it).flat_map(|pmu| self.pmus(pmu));
        let pmus = pmus.filter(|pmu| may_count(pmu, lookup)).collect_vec();
        let families = pmus.iter().map(|pmu| family(&pmu.name)).unique().collect_vec();
        if families.len() > 1 && !pmus.iter().all(|pmu| is_core(pmu)) {
            let choices = families.iter().map(|family| format!("{family}/{name}/")).join(", ");
            return Err(Problem::new(format!("several kinds of PMU have an event {name}")).remedy(choices));
        }
        let (placed, scales): (Vec<_>, Vec<_>) = pmus
            .iter()
            .filter_map(|pmu| alias(pmu, name).transpose())
            .try_collect::<_, Vec<_>, _>()?
            .into_iter()
            .unzip();
        Ok(scales.into_iter().next().map(|scale| (placed, scale)))
    }

    /// What the lists, else the built-in table, have under this name: one definition for each PMU.
    fn definitions(&self, name: &str, lookup: Lookup) -> Result<Vec<&Definition>, Problem> {
        let is_it = |event: &&Definition| event.name.eq_ignore_ascii_case(name);
        let mut listed = Vec::new();
        for half in [Half::Core, Half::Uncore] {
            if listed.is_empty() && !lookup.ignores_lists {
                listed.extend(self.list(half)?.events.iter().filter(is_it));
            }
        }
        let named = listed.into_iter().chain(self.built_in.events.iter().filter(is_it));
        Ok(named.unique_by(|event| &event.pmu).collect())
    }

    fn defined(&self, name: &str, lookup: Lookup) -> Result<ScaledEvents, Problem> {
        let definitions = self.definitions(name, lookup)?;
        let Some(first) = definitions.first() else { return Err(self.unknown_event(name, lookup)) };
        let mut placed = Vec::new();
        for definition in &definitions {
            for pmu in self.pmus(&definition.pmu).iter().filter(|pmu| may_count(pmu, lookup)) {
                placed.push(place(pmu, definition)?);
            }
        }
        if placed.is_empty() {
            return Err(self.no_such_pmu(&first.pmu));
        }
        Ok((placed, first.scale.clone().unwrap_or_else(Scale::count)))
    }

    /// `PMU/terms/`, or `EVENT/terms/`. Terms replace what the named event set, wherever they stand.
    fn with_terms(&self, head: &str, terms: &[EventTerm], lookup: Lookup) -> Result<(CountSource, Scale), Problem> {
        let mut pmus = self.pmus(head);
        if pmus.is_empty() && head.eq_ignore_ascii_case("cpu") {
            pmus = self.core_pmus(lookup)?;
        }
        let is_field = |term: &&EventTerm| {
            term.value.is_some() || pmus.iter().all(|pmu| pmu.has_term(&term.name.to_ascii_lowercase()))
        };
        let (fields, names): (Vec<&EventTerm>, Vec<&EventTerm>) = terms.iter().partition(is_field);
        let (mut placed, scale) = match names[..] {
            _ if pmus.is_empty() => self.named_head(head, lookup)?,
            [] => (pmus.into_iter().map(|pmu| PmuEvent { encoding: pmu.blank(), pmu }).collect(), Scale::count()),
            [name] => self.named_on(&pmus, &name.name, lookup)?,
            _ => {
                let names = names.iter().map(|term| &term.name).join(", ");
                return Err(Problem::new(format!(
                    "only one of {names} can name the event; the {head} PMU has no such terms"
                )));
            }
        };
        for on in &mut placed {
            if on.encoding.kind != on.pmu.kind && !fields.is_empty() {
                return Err(Problem::new("a generic event takes no terms").remedy("spell it out: cpu/event=...,.../"));
            }
            apply(on, fields.iter().copied())?;
        }
        Ok((CountSource::Pmus(placed), scale))
    }

    fn named_head(&self, head: &str, lookup: Lookup) -> Result<ScaledEvents, Problem> {
        if generic::find(head).is_none()
            && self.definitions(head, lookup)?.is_empty()
            && self.sysfs_alias(head, lookup)?.is_none()
        {
            return Err(self.no_such_pmu(head));
        }
        match self.by_name(head, lookup)? {
            (CountSource::Pmus(placed), scale) => Ok((placed, scale)),
            _ => Err(Problem::new(format!("{head} takes no terms"))),
        }
    }

    /// The named event on those of the PMUs that have it.
    fn named_on(&self, pmus: &[Arc<Pmu>], name: &str, lookup: Lookup) -> Result<ScaledEvents, Problem> {
        let (mut placed, mut scale) = (Vec::new(), Scale::count());
        for pmu in pmus {
            let encoded = |encoding| PmuEvent { pmu: pmu.clone(), encoding };
            if let Some((on, own_scale)) = alias(pmu, name)? {
                placed.push(on);
                scale = own_scale;
            } else if let Some(config) = raw_config(name) {
                placed.push(encoded(Encoding::new(pmu.kind, config)));
            } else if let Some(Meaning::Hardware(encoding)) = generic::find(name).map(|generic| &generic.meaning) {
                placed.extend(is_core(pmu).then(|| encoded(generic_on(pmu, *encoding))));
            } else {
                let is_for_pmu =
                    |definition: &&Definition| self.pmus(&definition.pmu).iter().any(|own| own.name == pmu.name);
                if let Some(definition) = self.definitions(name, lookup)?.into_iter().find(is_for_pmu) {
                    placed.push(place(pmu, definition)?);
                    scale = definition.scale.clone().unwrap_or(scale);
                }
            }
        }
        if placed.is_empty() {
            let searched = format!("the {} PMU has no event or term of that name", family(&pmus[0].name));
            return Err(self.unknown_event(name, lookup).seen(searched));
        }
        Ok((placed, scale))
    }

    pub fn no_such_pmu(&self, name: &str) -> Problem {
        let name = name.to_ascii_lowercase();
        if name.starts_with("cpu") && self.machine.core_pmus().is_empty() {
            return refusal::no_pmu(self.machine);
        }
        let usable = self.pmu_names.iter().filter(|pmu| self.machine.pmu(pmu).is_some());
        let present = usable.map(|pmu| family(pmu)).unique().collect_vec();
        let problem =
            Problem::new(format!("this machine has no {name} PMU")).seen(format!("it has {}", present.join(", ")));
        let (is_intels, is_amds) = (name.starts_with("uncore"), AMD_UNCORE_PMUS.contains(&family(&name)));
        if !is_intels && !is_amds {
            return problem;
        }
        if self.machine.is_virtual {
            return problem.seen("virtual machines do not see the uncore");
        }
        if let Some(old_kernel) = refusal::old_kernel(self.machine) {
            return old_kernel;
        }
        if is_intels && !present.iter().any(|pmu| pmu.starts_with("uncore")) {
            problem.remedy("sudo modprobe intel-uncore")
        } else if is_amds && !present.iter().any(|pmu| AMD_UNCORE_PMUS.contains(pmu)) {
            problem.remedy("sudo modprobe amd-uncore")
        } else if name == "amd_umc" {
            problem.remedy("Linux 6.7 or later, which drives the memory controllers of Zen 4 and later")
        } else {
            problem
        }
    }

    fn unknown_event(&self, name: &str, lookup: Lookup) -> Problem {
        let aliases =
            self.pmu_names.iter().unique_by(|pmu| family(pmu)).flat_map(|pmu| self.alias_names(pmu)).collect_vec();
        let listed = self.lists_read_so_far().filter(|_| !lookup.ignores_lists).flat_map(|lists| &lists.events);
        let known = generic::ALL.iter().flat_map(|generic| &generic.names).chain(&aliases);
        let known = known.chain(listed.chain(&self.built_in.events).map(|event| &event.name));
        let mut problem = suggestions::unknown("event", name, known.map(String::as_str));
        if self.machine.core_pmus().is_empty() {
            problem = problem.seen(format!("no hardware event works here: {}", refusal::no_pmu(self.machine).cause));
        }
        self.with_places_to_look(problem)
    }

    pub fn unknown_metric(&self, name: &str) -> Problem {
        let metrics = self.built_in.metrics.iter().chain(self.lists_read_so_far().flat_map(|lists| &lists.metrics));
        let known = metrics.flat_map(|metric| metric.groups.iter().chain([&metric.name])).map(String::as_str);
        self.with_places_to_look(suggestions::unknown("metric", name, known.chain(super::builtin::GROUPS)))
    }

    fn with_places_to_look(&self, problem: Problem) -> Problem {
        let problem = problem.remedy("memlat list, which shows every name");
        match self.missing_list() {
            Some(reason) => problem.seen(reason),
            None if self.files.is_empty() => problem.remedy("--events-dir with Intel's perfmon or perf's pmu-events"),
            None => problem,
        }
    }

    /// The events that sysfs lists for a PMU. Files such as `NAME.scale` describe them.
    pub(super) fn alias_names(&self, pmu: &str) -> Vec<String> {
        self.machine.pmus().join(pmu).join("events").names().into_iter().filter(|name| !name.contains('.')).collect()
    }
}

fn may_count(pmu: &Pmu, lookup: Lookup) -> bool {
    pmu.cpus().is_none() || lookup.core_pmu.is_none_or(|only| only == pmu.name)
}

/// On a hybrid processor the upper half of a generic event's config names the PMU.
pub(super) fn generic_on(pmu: &Pmu, generic: Encoding) -> Encoding {
    let core_type = if pmu.cpus().is_some() { u64::from(pmu.kind) << 32 } else { 0 };
    Encoding::new(generic.kind, generic.config[0] | core_type)
}

/// `r81d0` or `r0x81d0`. As in perf, `read` is a word.
fn raw_config(name: &str) -> Option<u64> {
    let digits = name.to_ascii_lowercase();
    let digits = digits.strip_prefix('r').filter(|&digits| digits != "ead")?;
    u64::from_str_radix(digits.strip_prefix("0x").unwrap_or(digits), 16).ok()
}

pub(super) fn alias(pmu: &Arc<Pmu>, name: &str) -> Result<Option<(PmuEvent, Scale)>, Problem> {
    for name in [name, &name.to_ascii_lowercase()] {
        if let Some(encoding) = pmu.alias(name)? {
            let events = pmu.folder.join("events");
            let unit = events.text(&format!("{name}.unit")).map_or(Scale::count().unit, |unit| unit.as_str().into());
            let scale = Scale { factor: events.number(&format!("{name}.scale")).unwrap_or(1.0), unit };
            return Ok(Some((PmuEvent { pmu: pmu.clone(), encoding }, scale)));
        }
    }
    Ok(None)
}

pub(super) fn place(pmu: &Arc<Pmu>, definition: &Definition) -> Result<PmuEvent, Problem> {
    let mut placed = PmuEvent { pmu: pmu.clone(), encoding: pmu.blank() };
    apply(&mut placed, &definition.terms)
        .map_err(|problem| problem.seen(format!("in the definition of {}", definition.name)))?;
    Ok(placed)
}

fn apply<'t>(placed: &mut PmuEvent, terms: impl IntoIterator<Item = &'t EventTerm>) -> Result<(), Problem> {
    for term in terms {
        placed.pmu.set(&mut placed.encoding, &term.name.to_ascii_lowercase(), term.value.unwrap_or(1))?;
    }
    Ok(())
}
