//! The page in Chromium. Starting a browser is slow, so each test has several checks, and each of those is a function.

use memlat_analysis::model::quantity::{count, percent};
use memlat_fixtures::{Machine, Solver};
use serde_json::{Value, json};

use super::browser::{A4, Browser, LAPTOP, PHONE};
use super::{page, write_wide};
use crate::plot::{write_faults, write_without_homes};
use crate::support::{Sandbox, may_sample, shared};

const GRID: &str = "#objects [data-value='/generated/grid']";
const REMOTE_CELL: &str = "#matrix td [data-value='1,0']";
const CHARTS: &str = "#timeline .area";

/// A browser that shows the page of one recording.
struct Reader<'a> {
    sandbox: &'a Sandbox,
    recording: String,
    browser: Browser,
}

impl<'a> Reader<'a> {
    fn new(sandbox: &'a Sandbox, arguments: &[&str]) -> Self {
        let mut reader = Self { sandbox, recording: String::new(), browser: Browser::start(sandbox) };
        reader.read(arguments);
        reader
    }

    /// The first argument is the recording.
    fn read(&mut self, arguments: &[&str]) {
        page(self.sandbox, arguments);
        self.recording = arguments[0].to_owned();
        self.open("");
    }

    fn open(&mut self, fragment: &str) {
        self.browser.open(&format!("file://{}#{fragment}", self.sandbox.path("report.html").display()));
    }

    /// The kinds of the choices, in the order in which they were made.
    fn choices(&mut self) -> Value {
        self.browser.probe("texts", ".chip small")
    }

    /// What the command under a section prints.
    #[track_caller]
    fn command_line(&mut self, section: &str) -> Value {
        let words = shell_words::split(&self.browser.text(&format!("#{section} .command"))).unwrap();
        let arguments: Vec<&str> =
            words[1..].iter().map(|word| if word == "FILE" { &self.recording } else { word.as_str() }).collect();
        self.sandbox.json(&arguments)
    }

    /// Each row of a table has the figures of the row of the same rank on the command line.
    #[track_caller]
    fn assert_same_figures(&mut self, section: &str, table: &str) {
        let printed = self.command_line(section)["rows"].take();
        let mut shown = self.browser.rows(table);
        assert_eq!(shown.len().min(10), printed.as_array().unwrap().len().min(10), "{table}: {shown:?}");
        let figures = |row: &Value| {
            let thin = if row["thin"] == true { "*" } else { "" };
            let share = |name: &str| row[name].as_f64().map_or("–".to_owned(), percent);
            let mut figures = json!({"Samples": count(row["samples"].as_u64().unwrap())});
            if shown[0].get("Share").is_some() {
                figures["Share"] = json!(share("share") + thin);
            } else {
                figures["Latency share"] = json!(share("latency_share") + thin);
                figures["Load share"] = json!(share("share"));
                figures["Mean cycles"] =
                    json!(row["latency_mean"].as_f64().map_or("–".to_owned(), |it| count(it.round() as u64)));
            }
            figures
        };
        // Levels are shown nearest first, so there the order cannot be compared.
        let most = if table == "levels" { usize::MAX } else { 10 };
        let expected: Vec<Value> = printed.as_array().unwrap().iter().take(most).map(figures).collect();
        shown.truncate(most);
        for figures in expected {
            let agrees = |row: &Value| figures.as_object().unwrap().iter().all(|(head, text)| row[head] == *text);
            let found = shown.iter().position(agrees);
            assert!(
                found == Some(0) || found.is_some() && table == "levels",
                "{table}: {figures} is not next in {shown:?}"
            );
            shown.remove(found.unwrap());
        }
    }

    #[track_caller]
    fn assert_same_hardware_figures(&mut self) {
        for (section, table) in [("objects", "objects"), ("code", "functions"), ("levels", "levels")] {
            self.assert_same_figures(section, table);
        }
        let printed = self.command_line("matrix")["rows"].take();
        let cell = &printed[0];
        let shown =
            self.browser.text(&format!("#matrix td [data-value='{},{}'] b", cell["cpu_node"], cell["mem_node"]));
        assert_eq!(shown.trim_end_matches('*'), percent(cell["share"].as_f64().unwrap()));
    }

    /// Nothing is cut off on a laptop, a phone or paper, and nothing is too small to read on a phone.
    #[track_caller]
    fn assert_it_fits(&mut self) {
        for (width, media) in [(A4, "print"), (PHONE, "screen"), (LAPTOP, "screen")] {
            self.browser.show_as(width, media, "light");
            assert_eq!(self.browser.probe("cutOff", ""), json!([]), "{media} of {width} pixels");
            let smallest = self.browser.probe("smallestText", "").as_f64().unwrap();
            assert!(smallest >= 10.0, "{smallest} pixels on {media} of {width}");
        }
    }
}

#[test]
#[ignore = "needs Chromium"]
fn generated_recordings_in_chromium() {
    let sandbox = Sandbox::new();
    Solver { machine: Machine::regular(8, 64), samples: 30_000, ..Solver::default() }
        .write(sandbox.create("eight.data"));
    let reader = &mut Reader::new(&sandbox, &["eight.data"]);
    reader.assert_same_hardware_figures();
    an_objects_homes_have_their_shares(reader);
    choices_combine_and_narrow_every_view(reader);
    choices_are_undone_one_by_one(reader);
    the_keyboard_keeps_its_place(reader);
    a_contended_line_opens_and_follows_the_cell(reader);
    the_theme_follows_the_system_and_the_reader(reader);
    reader.open("time=2-6&object=/generated/totals");
    reader.browser.click("#lines [data-choose=line]");
    reader.assert_it_fits();

    write_wide(&sandbox, 3000);
    reader.read(&["wide.data"]);
    a_table_says_what_it_leaves_out(reader);
    names_stay_text(reader);

    // Pages that lack sections draw the others without an error.
    write_without_homes(&sandbox, "plain.data");
    reader.read(&["plain.data"]);
    assert!(reader.browser.text("#matrix .matrix").contains("remote-dram"));
    write_faults(&sandbox, "faults.mlat", &[]);
    reader.read(&["faults.mlat"]);
    reader.assert_same_figures("objects", "objects");
    assert!(!reader.browser.text("main").contains("cycles"));
    reader.read(&["plain.data", "--where", "cpu=99"]);
    assert!(reader.browser.text(".tiles b") == "0");
}

fn an_objects_homes_have_their_shares(reader: &mut Reader) {
    let homes = reader.sandbox.rows(&["report", "eight.data", "--by", "mem-node", "--where", "object=/generated/grid"]);
    let share = homes[0]["share"].as_f64().unwrap();
    let shown = reader.browser.rows("objects")[0]["Homes"].take();
    assert!(
        homes.len() == 8 && shown.as_str().unwrap().starts_with(&format!("node\u{a0}0:\u{a0}{:.0}%", 100.0 * share)),
        "{shown}"
    );
}

fn choices_combine_and_narrow_every_view(reader: &mut Reader) {
    type Choose = fn(&mut Browser);
    let choices: [Choose; 3] = [
        |it| it.drag(CHARTS, 0.2, 0.6),
        |it| it.click(REMOTE_CELL),
        |it| it.click("#objects [data-value='/generated/totals']"),
    ];
    for choose in choices {
        let before = reader.browser.probe("views", "");
        choose(&mut reader.browser);
        let after = reader.browser.probe("views", "");
        let unchanged: Vec<_> = before.as_object().unwrap().iter().filter(|(view, old)| after[view] == **old).collect();
        assert!(unchanged.is_empty(), "{unchanged:?}");
    }
    reader.browser.click("#code [data-choose=function]");
    assert_eq!(reader.choices(), json!(["time", "cell", "object", "function"]));
    assert!(reader.browser.text(".choices").contains("CPU node 1 → memory node 0, without cache hits"));
    reader.assert_same_hardware_figures();
}

/// It starts with the four choices that the check before has made.
fn choices_are_undone_one_by_one(reader: &mut Reader) {
    let (link, views) = (reader.browser.evaluate("location.href"), reader.browser.probe("views", ""));
    reader.browser.click("nav [href='#objects']");
    assert_eq!(reader.browser.evaluate("location.href"), link);
    reader.browser.probe("back", "");
    assert_eq!(reader.choices(), json!(["time", "cell", "object"]));
    reader.browser.click("[data-drop=cell]");
    assert_eq!(reader.choices(), json!(["time", "object"]));
    reader.browser.press("Escape");
    assert_eq!(reader.choices(), json!(["time"]));
    reader.browser.open(link.as_str().unwrap());
    assert!(reader.browser.probe("views", "") == views);
    reader.open("object=absent&time=9-1e9&cell=%3C");
    assert_eq!(reader.choices(), json!([]));
}

fn the_keyboard_keeps_its_place(reader: &mut Reader) {
    reader.browser.evaluate(&format!("document.querySelector({}).focus()", json!(GRID)));
    for choices in [json!(["object"]), json!([])] {
        reader.browser.press("Enter");
        assert_eq!(reader.choices(), choices);
        assert_eq!(reader.browser.evaluate(&format!("document.activeElement.matches({})", json!(GRID))), true);
    }
}

fn a_contended_line_opens_and_follows_the_cell(reader: &mut Reader) {
    reader.browser.click("#lines [data-choose=line]");
    assert!(reader.browser.text("#lines .meaning").starts_with("false sharing: the threads use different bytes"));
    let printed = reader.command_line("lines");
    let (shown, offset) = (reader.browser.rows("offsets")[0].take(), &printed["offsets"][0]);
    assert_eq!(
        (&shown["Offset"], &shown["Loads"]),
        (&json!(offset["offset"].to_string()), &json!(offset["loads"].to_string()))
    );
    assert_eq!((&shown["Readers"], &shown["Code"]), (&json!(offset["readers"][0].to_string()), &offset["code"]));
    assert_eq!(shown["Writers"], "none");

    let all_lines = reader.browser.rows("sharing").len();
    reader.browser.click(REMOTE_CELL);
    let (shown, printed) = (reader.browser.rows("sharing"), reader.command_line("lines")["rows"].take());
    assert!(shown.len() < all_lines && shown.len() == printed.as_array().unwrap().len(), "{shown:?}");
    assert_eq!((&shown[0]["Line"], &shown[0]["HITM"]), (&printed[0]["line"], &json!(printed[0]["hitm"].to_string())));
}

fn the_theme_follows_the_system_and_the_reader(reader: &mut Reader) {
    let is_dark = |browser: &mut Browser| browser.probe("lightness", "section").as_f64().unwrap() < 0.3;
    assert!(!is_dark(&mut reader.browser));
    reader.browser.show_as(LAPTOP, "print", "dark");
    assert!(!is_dark(&mut reader.browser));
    reader.browser.show_as(LAPTOP, "screen", "dark");
    assert!(is_dark(&mut reader.browser));
    reader.browser.click("#theme");
    assert!(!is_dark(&mut reader.browser));
}

fn a_table_says_what_it_leaves_out(reader: &mut Reader) {
    let objects = reader.command_line("objects")["rows"].as_array().unwrap().len();
    assert!(objects > 12 && reader.browser.text("#objects .more").starts_with(&format!("10 of {objects} objects")));
    reader.browser.click("#objects .more button");
    assert_eq!(reader.browser.rows("objects").len(), objects);
    let first = reader.browser.rows("objects")[0].take();
    reader.browser.click("#objects th.bar button");
    reader.browser.click("#objects th.bar button");
    assert_eq!(reader.browser.rows("objects").last(), Some(&first));
}

fn names_stay_text(reader: &mut Reader) {
    reader.browser.click("#objects [data-choose=object]");
    assert!(reader.browser.text(".chip").contains("</script>"));
    assert_eq!(reader.browser.evaluate("document.scripts.length + document.images.length"), 2);
}

#[test]
#[ignore = "needs Chromium and ../shared"]
fn a_real_pebs_recording_in_chromium() {
    let sandbox = Sandbox::new();
    let mut reader = Reader::new(&sandbox, &[&shared("data/recordings/memory/c2c-comet-lake.data")]);
    reader.assert_same_hardware_figures();
    reader.browser.drag(CHARTS, 0.1, 0.8);
    reader.browser.click("#matrix td [data-value='0,0']");
    reader.assert_same_hardware_figures();
    reader.assert_it_fits();
}

#[test]
#[ignore = "needs Chromium"]
fn a_timer_recording_of_two_phases_in_chromium() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    let program = sandbox.compile("chase_then_sum.c", &["-O1", "-g", "-fno-omit-frame-pointer"]);
    sandbox.text(&["record", "--source", "timer", "-g", "--", &program]);
    assert!(!page(&sandbox, &["memlat.mlat"]).contains("at = at->next"));
    let reader = &mut Reader::new(&sandbox, &["memlat.mlat", "--embed-source", "--interval", "100ms"]);
    assert!(reader.browser.text(".flames").contains("first_phase"));
    the_second_phases_code_can_be_found(reader);
    a_function_opens_its_lines_and_a_type_its_layout(reader);
    reader.assert_it_fits();
}

fn the_second_phases_code_can_be_found(reader: &mut Reader) {
    let steps = reader.sandbox.rows(&["report", "--by", "time", "--interval", "100ms", "--where", "function=chase"]);
    reader.open(&format!("time={:.1}-1000", steps.last().unwrap()["time"].as_f64().unwrap() + 0.1));
    let functions = reader.browser.rows("functions");
    assert!(functions[0]["id"] == "total" && functions.iter().all(|row| row["id"] != "chase"), "{functions:?}");
    let stacks = reader.browser.text(".flames");
    assert!(stacks.contains("second_phase") && !stacks.contains("first_phase"), "{stacks}");
    assert_eq!(reader.browser.rows("lines")[0]["Line"], "chase_then_sum.c:22");
    for (section, table) in [("objects", "objects"), ("code", "functions"), ("source", "lines"), ("types", "types")] {
        reader.assert_same_figures(section, table);
    }

    let summary = reader.command_line("cpu-time");
    // The summary adds up shares where the page divides sums, so a tie can round either way.
    let is_shown = |text: &str, share: &Value, words: &str| {
        [-1e-9, 1e-9].iter().any(|error| text.contains(&(percent((share.as_f64().unwrap() + error).max(0.0)) + words)))
    };
    let (tile, time) = (reader.browser.text(".tiles b"), reader.browser.text("#cpu-time"));
    assert!(is_shown(&tile, &summary["memory_bound"], ""), "{tile}: {summary}");
    assert!(is_shown(&time, &summary["cpu_time"]["addresses"][1], " an inferred one"), "{time}: {summary}");
}

fn a_function_opens_its_lines_and_a_type_its_layout(reader: &mut Reader) {
    reader.open("");
    reader.browser.click("#code [data-value=chase]");
    let lines = reader.browser.rows("annotated");
    let hot = lines.iter().find(|row| row["Source"].as_str().unwrap().ends_with("at->next; // </script> stays text"));
    assert!(hot.is_some_and(|row| row["Samples"] != ""), "{lines:?}");
    let load = reader.browser.rows("instructions")[0].take();
    assert!(load["Instruction"].as_str().unwrap().starts_with("mov") && load["Field"] == "node.next", "{load}");

    reader.browser.click("#types [data-value=node]");
    let fields = reader.browser.rows("fields");
    let layout: Vec<Value> =
        fields.iter().map(|row| json!([row["Field"], row["Offset"], row["Samples"] != ""])).collect();
    // Only `chase` is chosen, which reads no price.
    assert_eq!(layout, [json!(["next", "0", true]), json!(["label", "8", false]), json!(["price", "96", false])]);
}
