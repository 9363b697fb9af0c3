//! A running `rackplan serve`, and a plain HTTP client for it. The Kafka tests use this file too.

use std::{
    io::{Read, Write},
    net::TcpStream,
    process::Command,
};

use serde_json::Value;

use super::{Leashed, wait_until};

pub const TOKEN: &str = "4f1c9a07be52d3680c7e1b94";

pub struct Service {
    pub process: Leashed,
    /// `IP:PORT`.
    pub address: String,
}

pub struct Answer {
    pub status: u16,
    pub body: String,
}

impl Answer {
    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.body);
        serde_json::from_str(&self.body).unwrap()
    }
}

impl Service {
    pub fn start(command: &Command) -> Self {
        let mut process = Leashed::spawn(command);
        wait_until("it listens", || {
            assert!(process.try_finish().is_none(), "{}", process.printed());
            process.printed().stderr.contains("The page is at ")
        });
        let printed = process.printed().stderr;
        let address = printed.split("://").nth(1).unwrap().split('/').next().unwrap();
        Self { address: address.replace("0.0.0.0", "127.0.0.1"), process }
    }

    /// `line` is the method and the path. Each of `headers` replaces the usual one of its name.
    pub fn request(&self, line: &str, headers: &[(&str, &str)], body: &str) -> Answer {
        self.request_on(TcpStream::connect(&self.address).unwrap(), line, headers, body)
    }

    pub fn request_on(
        &self,
        mut stream: impl Read + Write,
        line: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> Answer {
        let length = body.len().to_string();
        let usual = [
            ("Host", &*self.address),
            ("Content-Type", "application/json"),
            ("Content-Length", &length),
        ];
        let usual = usual.iter().filter(|usual| headers.iter().all(|own| own.0 != usual.0));
        let head: String =
            usual.chain(headers).map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        stream
            .write_all(
                format!("{line} HTTP/1.1\r\nConnection: close\r\n{head}\r\n{body}").as_bytes(),
            )
            .unwrap();
        let mut answer = Vec::new();
        // A server that refuses a request before its end resets the connection after its answer.
        let _ = stream.read_to_end(&mut answer);
        let answer = String::from_utf8(answer).unwrap();
        Answer {
            status: answer[9..12].parse().unwrap(),
            body: answer.split_once("\r\n\r\n").unwrap().1.into(),
        }
    }

    /// With the token. An order has a `body`.
    pub fn api(&self, name: &str, body: Option<Value>) -> Answer {
        let line = format!("{} /api/v1/{name}", if body.is_some() { "POST" } else { "GET" });
        let body = body.map(|body| body.to_string()).unwrap_or_default();
        self.request(&line, &[("Authorization", &format!("Bearer {TOKEN}"))], &body)
    }

    #[track_caller]
    pub fn await_status(&self, what: &str, done: impl Fn(&Value) -> bool) -> Value {
        let mut status = Value::Null;
        wait_until(what, || {
            // Under the service's limit on requests.
            std::thread::sleep(std::time::Duration::from_millis(60));
            status = self.api("status", None).json();
            done(&status)
        });
        status
    }

    /// Until its log has these words.
    #[track_caller]
    pub fn await_log(&self, words: &str) {
        wait_until(&format!("it logs {words:?}"), || self.process.printed().stdout.contains(words));
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("The service printed: {}", self.process.printed());
        }
    }
}
