//! Headless Chromium, driven through WebDriver. Screenshots go to `target/tmp/screenshots`.
//! The Kafka tests use this file too.

use std::{fs, path::Path, process::Command};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Leashed, wait_until};

pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";

pub struct Chromium {
    session: String,
    _driver: Leashed,
    _profile: tempfile::TempDir,
}

fn post(url: &str, body: Value) -> Value {
    let agent: ureq::Agent =
        ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().into();
    let mut answer = agent.post(url).send(body.to_string()).unwrap();
    let mut json: Value = serde_json::from_reader(answer.body_mut().as_reader()).unwrap();
    assert!(answer.status().is_success(), "{url}: {json}");
    json["value"].take()
}

impl Chromium {
    pub fn open(address: &str) -> Self {
        const READY: &str = "started successfully on port ";
        let driver = Leashed::spawn(Command::new("chromedriver").arg("--port=0"));
        wait_until("chromedriver listens", || driver.printed().stdout.contains(READY));
        let printed = driver.printed().stdout;
        let root = format!(
            "http://127.0.0.1:{}/session",
            printed.split(READY).nth(1).unwrap().split('.').next().unwrap()
        );
        let profile = tempfile::tempdir().unwrap();
        let folder = format!("--user-data-dir={}", profile.path().display());
        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--no-proxy-server",
            &folder,
        ];
        flags.extend([
            "--disable-component-update",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ]);
        // Chromium will not start as root otherwise.
        flags.extend(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
        let wanted = json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let id = post(&root, json!({"capabilities": {"alwaysMatch": wanted}}))["sessionId"].take();
        let browser = Self {
            session: format!("{root}/{}", id.as_str().unwrap()),
            _driver: driver,
            _profile: profile,
        };
        browser.resize(1200, false);
        browser.call("url", json!({"url": format!("http://{address}/")}));
        browser
    }

    pub fn call(&self, command: &str, body: Value) -> Value {
        post(&format!("{}/{command}", self.session), body)
    }

    fn devtools(&self, command: &str, parameters: Value) -> Value {
        self.call("goog/cdp/execute", json!({"cmd": command, "params": parameters}))
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.call("execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// Until the visible text has these words.
    #[track_caller]
    pub fn await_text(&self, words: &str) {
        let shows = || self.evaluate("document.body.innerText").as_str().unwrap().contains(words);
        wait_until(&format!("the page shows {words:?}"), shows);
    }

    pub fn press(&self, keys: &str) {
        let stroke =
            |key: char| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key}));
        let actions: Vec<_> = keys.chars().flat_map(stroke).collect();
        self.call(
            "actions",
            json!({"actions": [{"type": "key", "id": "keys", "actions": actions}]}),
        );
    }

    /// Presses Tab until the focus is on the element, so whatever this reaches works by keyboard.
    #[track_caller]
    pub fn tab_to(&self, selector: &str) {
        let shows = format!("document.querySelector({selector:?}).checkVisibility()");
        wait_until(&format!("{selector} shows"), || self.evaluate(&shows) == true);
        let is_there =
            || self.evaluate(&format!("document.activeElement.matches({selector:?})")) == true;
        let tabs = (0..100).take_while(|_| !is_there()).inspect(|_| self.press(TAB)).count();
        assert!(tabs < 100, "the keyboard does not reach {selector}");
    }

    /// Opens a button's dialog, types into its fields, and confirms.
    #[track_caller]
    pub fn order(&self, button: &str, fields: &[(&str, &str)]) {
        self.tab_to(button);
        self.press(ENTER);
        for (name, keys) in fields {
            self.tab_to(&format!("[name={name}]"));
            self.press(keys);
        }
        self.tab_to("#confirm");
        self.press(ENTER);
    }

    pub fn resize(&self, width: u32, is_dark: bool) {
        let metrics =
            json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", metrics);
        let scheme = json!({"name": "prefers-color-scheme", "value": if is_dark { "dark" } else { "light" }});
        self.devtools("Emulation.setEmulatedMedia", json!({"features": [scheme]}));
    }

    pub fn screenshot(&self, name: &str) {
        let clip = self.evaluate("{x: 0, y: 0, width: innerWidth, height: document.documentElement.scrollHeight, scale: 1}");
        let image = self.devtools(
            "Page.captureScreenshot",
            json!({"captureBeyondViewport": true, "clip": clip}),
        );
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("screenshots");
        fs::create_dir_all(&folder).unwrap();
        let image = BASE64_STANDARD.decode(image["data"].as_str().unwrap()).unwrap();
        fs::write(folder.join(format!("serve-{name}.png")), image).unwrap();
    }
}
