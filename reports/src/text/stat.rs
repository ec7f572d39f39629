//! The counts of `memlat stat`.

use memlat_analysis::model::quantity;
use memlat_analysis::query::table::{Unit, Value};

use super::{Page, cell};
use crate::counts::{CountRow, CountUnit, Exactness, OptionalColumns};
use crate::escape::printable;

/// Wide enough for a hundred thousand million, so that the lines of successive intervals align.
const INTERVAL_VALUE_WIDTH: usize = 15;
const INTERVAL_TIME_WIDTH: usize = 8;

fn figure(value: &Value, unit: &CountUnit) -> String {
    let unit = match unit {
        CountUnit::Share => Unit::Share,
        CountUnit::Seconds => Unit::Seconds,
        CountUnit::Unstated | CountUnit::Count | CountUnit::Loads | CountUnit::Named(_) => Unit::Number,
    };
    cell(value, unit)
}

fn verdict(count: &CountRow, everything_is_machine_wide: bool) -> String {
    let status = match (count.status, count.coverage) {
        (Exactness::Estimate, Some(coverage)) => format!("estimate from {} of the time", quantity::percent(coverage)),
        (status, _) => <&str>::from(status).replace('-', " "),
    };
    if count.is_machine_wide && !everything_is_machine_wide { status + ", whole machine" } else { status }
}

/// A line for each count, under a line of column names if `with_head`. `time` is the end of an interval.
pub fn counts(
    page: &mut Page,
    columns: &OptionalColumns,
    time: f64,
    counts: &[CountRow],
    with_head: bool,
    is_machine_wide: bool,
) {
    let line = |time: String, places: Vec<String>, [name, value, unit]: [String; 3], spread: [String; 3], verdict| {
        let mut cells = Vec::from_iter(columns.time.then(|| format!("{time:>INTERVAL_TIME_WIDTH$}")));
        cells.extend(places);
        let width = if columns.time { INTERVAL_VALUE_WIDTH } else { 0 };
        cells.extend([name, format!("{value:>width$}"), unit]);
        cells.extend(spread.into_iter().filter(|_| columns.spread));
        cells.push(verdict);
        cells
    };
    let places = columns.places.iter().map(|&per| <&str>::from(per).to_owned()).collect();
    let head = ["name", if columns.spread { "mean" } else { "value" }, "unit"].map(String::from);
    let mut lines =
        vec![line("time".to_owned(), places, head, ["stddev", "min", "max"].map(String::from), "status".to_owned())];
    for count in counts {
        let place = |value| if value == Value::Null { "all".to_owned() } else { cell(&value, Unit::Label) };
        let places = columns.places.iter().map(|per| place(per.of(&count.place))).collect();
        let unit = if matches!(count.unit, CountUnit::Share | CountUnit::Count) {
            String::new()
        } else {
            count.unit.to_string()
        };
        let named =
            [printable(&count.name).into_owned(), figure(&count.value, &count.unit), printable(&unit).into_owned()];
        let spread = count.spread.map_or([None; 3], |spread| [spread.deviation, spread.min, spread.max].map(Some));
        let spread = spread.map(|number| figure(&number.into(), &count.unit));
        lines.push(line(format!("{time:.3}"), places, named, spread, verdict(count, is_machine_wide)));
    }
    if !with_head {
        // Blank, so that the columns stay as wide as under the head.
        lines[0].iter_mut().for_each(|name| *name = " ".repeat(name.len()));
    }
    let first_name = usize::from(columns.time);
    let value = first_name + columns.places.len() + 1;
    page.grid(&lines, |column| {
        (first_name..value).contains(&column) || column == value + 1 || column == lines[0].len() - 1
    });
}
