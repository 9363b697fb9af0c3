//! A real Prometheus on loopback, which wants a password.

use std::{fs, path::Path, process::Command};

use serde_json::Value;

use crate::harness::{Finished, Leashed, Port, Run, wait_until};

pub const PASSWORD: &str = "open-sesame-1";
/// The user `reader`, with the bcrypt hash of that password.
const WEB_CONFIG: &str =
    "basic_auth_users: {reader: $2b$04$eh1IqJsAOE6Wz33/.JmnWOVAPVIcKgA6p1Jcg624aTwHE5fxP6Jfa}";

pub struct Prometheus {
    pub url: String,
    _process: Leashed,
    _port: Port,
}

impl Prometheus {
    /// Keeps its series in `dir/data`.
    pub fn start(dir: &Path, config: &Value) -> Self {
        fs::write(dir.join("prometheus.yml"), config.to_string()).unwrap();
        fs::write(dir.join("web.yml"), WEB_CONFIG).unwrap();
        let port = Port::reserve();
        let address = format!("127.0.0.1:{}", port.number);
        let mut command = Command::new("prometheus");
        command.current_dir(dir).args(["--web.listen-address", &address]).args([
            "--config.file=prometheus.yml",
            "--web.config.file=web.yml",
            "--storage.tsdb.path=data",
        ]);
        let mut process = Leashed::spawn(&command);
        wait_until("Prometheus is ready", || {
            let ended = process.try_finish();
            assert!(ended.is_none(), "Prometheus stopped: {}", ended.unwrap());
            process.printed().stderr.contains("Server is ready to receive")
        });
        Self { url: format!("http://{address}"), _process: process, _port: port }
    }

    /// Runs a rackplan command with this as its source of rates.
    pub fn feed(&self, rackplan: &mut Command) -> Finished {
        rackplan.args(["--prometheus", &self.url, "--prometheus-user", "reader"]);
        let finished =
            rackplan.env("RACKPLAN_PROMETHEUS_PASSWORD", PASSWORD).env("NO_PROXY", "*").finish();
        assert!(!finished.to_string().contains(PASSWORD), "{finished}");
        finished
    }
}
