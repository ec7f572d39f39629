//! Drives Chromium over its DevTools pipe, so that clicks, keys, history and media are the browser's own.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::support::Sandbox;

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --user-data-dir=profile --remote-debugging-pipe";
/// Chromium reads commands from descriptor 3 and answers on 4.
const WITH_PIPES: &str = r#"exec "$0" "$@" 3<&0 4>&1 >/dev/null 2>chromium.log"#;

pub const LAPTOP: u32 = 1280;
pub const PHONE: u32 = 390;
/// The width of A4 between the page's margins, in CSS pixels.
pub const A4: u32 = 703;

pub struct Browser {
    chromium: Child,
    answers: BufReader<ChildStdout>,
    session: Option<Value>,
    last_id: u64,
    has_loaded: bool,
}

impl Browser {
    pub fn start(sandbox: &Sandbox) -> Self {
        let program = std::env::var("MEMLAT_TEST_CHROMIUM").unwrap_or("chromium".to_owned());
        let mut command = sandbox.command("sh");
        command.args(["-c", WITH_PIPES, &program]).args(FLAGS.split_whitespace());
        command.args(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
        let mut chromium = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(chromium.stdout.take().unwrap());
        let mut browser = Self { chromium, answers, session: None, last_id: 0, has_loaded: false };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        let mut attached = browser.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}));
        browser.session = Some(attached["sessionId"].take());
        for domain in ["Page", "Runtime", "Log"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.call("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        browser.call("Page.addScriptToEvaluateOnNewDocument", json!({"source": include_str!("probe.js")}));
        browser.show_as(LAPTOP, "screen", "light");
        browser
    }

    /// Any error of the page fails the test. Its policy turns each request into one.
    #[track_caller]
    fn next_message(&mut self) -> Value {
        let mut bytes = Vec::new();
        self.answers.read_until(0, &mut bytes).unwrap();
        assert_eq!(bytes.pop(), Some(0), "Chromium has ended");
        let message: Value = serde_json::from_slice(&bytes).unwrap();
        let is_logged_error = message["method"] == "Log.entryAdded" && message["params"]["entry"]["level"] == "error";
        assert!(message["method"] != "Runtime.exceptionThrown" && !is_logged_error, "{message}");
        self.has_loaded |= message["method"] == "Page.loadEventFired";
        message
    }

    #[track_caller]
    fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.last_id += 1;
        let mut command = json!({"id": self.last_id, "method": method, "params": parameters});
        if let Some(session) = &self.session {
            command["sessionId"] = session.clone();
        }
        self.chromium.stdin.as_mut().unwrap().write_all(format!("{command}\0").as_bytes()).unwrap();
        loop {
            let mut message = self.next_message();
            if message["id"] == self.last_id {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
        }
    }

    /// Loads a page afresh, also if only its fragment differs from the one before.
    #[track_caller]
    pub fn open(&mut self, url: &str) {
        let (file, fragment) = url.split_once('#').unwrap_or((url, ""));
        let url = format!("{}?{}#{fragment}", file.split('?').next().unwrap(), self.last_id);
        self.call("Page.navigate", json!({"url": url}));
        // The load that is seen first can be that of the page before.
        loop {
            self.has_loaded = false;
            if self.evaluate("document.readyState + ' ' + location.href") == format!("complete {url}") {
                return;
            }
            while !self.has_loaded {
                self.next_message();
            }
        }
    }

    pub fn show_as(&mut self, width: u32, media: &str, theme: &str) {
        let size = json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", size);
        let features = json!([{"name": "prefers-color-scheme", "value": theme}]);
        self.call("Emulation.setEmulatedMedia", json!({"media": media, "features": features}));
    }

    #[track_caller]
    pub fn evaluate(&mut self, expression: &str) -> Value {
        let parameters = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        let mut answer = self.call("Runtime.evaluate", parameters);
        assert!(answer["exceptionDetails"].is_null(), "{expression}: {answer}");
        answer["result"]["value"].take()
    }

    /// Calls a function of probe.js.
    #[track_caller]
    pub fn probe(&mut self, function: &str, argument: &str) -> Value {
        self.evaluate(&format!("probe.{function}({})", json!(argument)))
    }

    /// The text of the first element that a selector finds.
    #[track_caller]
    pub fn text(&mut self, selector: &str) -> String {
        self.probe("text", selector).as_str().unwrap().to_owned()
    }

    /// The rows of a table, each with its cells by their heads.
    #[track_caller]
    pub fn rows(&mut self, table: &str) -> Vec<Value> {
        self.probe("rows", table).as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn click(&mut self, selector: &str) {
        self.drag(selector, 0.5, 0.5);
    }

    /// Drags the mouse across an element, between two parts of its width.
    #[track_caller]
    pub fn drag(&mut self, selector: &str, from: f64, to: f64) {
        let place = self.probe("bringIntoSight", selector);
        let [left, width, y] = ["left", "width", "middle"].map(|name| place[name].as_f64().unwrap());
        for (kind, part) in [("mousePressed", from), ("mouseMoved", to), ("mouseReleased", to)] {
            let event = json!({"type": kind, "x": left + part * width, "y": y, "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    pub fn press(&mut self, key: &str) {
        let text = if key == "Enter" { "\r" } else { "" };
        self.call("Input.dispatchKeyEvent", json!({"type": "keyDown", "key": key, "text": text}));
        self.call("Input.dispatchKeyEvent", json!({"type": "keyUp", "key": key}));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Chromium ends when its pipe is closed.
        drop(self.chromium.stdin.take());
        let _ = std::io::copy(&mut self.answers, &mut std::io::sink());
        let _ = self.chromium.wait();
    }
}
