//! The progress bar and Ctrl-C, on a real pseudo-terminal.

use std::{
    fs::{self, File},
    io::Read,
    os::{fd::OwnedFd, unix::process::ExitStatusExt},
    process::{Child, Stdio},
    thread::{self, JoinHandle},
    time::Duration,
};

use nix::{
    pty::{Winsize, openpty},
    sys::{
        signal::{Signal, kill},
        termios::{FlowArg, tcflow},
    },
    unistd::Pid,
};

use crate::support::*;

const PLAN: &str = "plan cluster.json --goals racks,leaders,replicas --out out";

const INTERRUPT: u64 = 1 << (Signal::SIGINT as u64 - 1);
const POLL: Duration = Duration::from_millis(5);
/// Over a minute, which only a hang takes.
const MAX_POLLS: usize = 12_000;

/// A plan held at its first word of progress, because its terminal's output is suspended.
struct Held {
    child: Child,
    terminal: OwnedFd,
    screen: JoinHandle<Vec<u8>>,
}

impl Held {
    fn start(desk: &Desk) -> Self {
        let size = Winsize { ws_row: 40, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 };
        let pty = openpty(&size, None).unwrap();
        // Copies are closed on exec, so no other test's process keeps the terminal open.
        let (screen, terminal) = (pty.master.try_clone().unwrap(), pty.slave.try_clone().unwrap());
        drop(pty);
        tcflow(&terminal, FlowArg::TCOOFF).unwrap();
        let mut command = desk.command(PLAN);
        command.env("TERM", "xterm").stdout(Stdio::null()).stderr(terminal.try_clone().unwrap());
        let screen = thread::spawn(|| {
            let mut shown = Vec::new();
            // Reading ends in an error once the terminal is closed.
            let _ = File::from(screen).read_to_end(&mut shown);
            shown
        });
        let mut held = Self { child: command.spawn().unwrap(), terminal, screen };
        // The bar's thread starts once the signal handlers are in place.
        held.await_status(|field| field("SigCgt") & INTERRUPT != 0 && field("Threads") > 1);
        held
    }

    /// Polls the numeric fields of the process's status, which are read as hexadecimal.
    fn await_status(&mut self, done: impl Fn(&dyn Fn(&str) -> u64) -> bool) {
        self.poll("the process's status", |child| {
            assert_eq!(child.try_wait().unwrap(), None);
            let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
            let field = |name: &str| {
                let value = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
                u64::from_str_radix(value[1..].trim(), 16).unwrap()
            };
            done(&field)
        });
    }

    fn poll(&mut self, awaited: &str, done: impl Fn(&mut Child) -> bool) {
        for _ in 0..MAX_POLLS {
            if done(&mut self.child) {
                return;
            }
            thread::sleep(POLL);
        }
        self.child.kill().unwrap();
        panic!("gave up waiting for {awaited}");
    }

    fn interrupt(&self) {
        kill(Pid::from_raw(self.child.id() as i32), Signal::SIGINT).unwrap();
    }

    /// Lets it finish, and returns what the terminal was sent.
    fn release(mut self) -> String {
        tcflow(&self.terminal, FlowArg::TCOON).unwrap();
        self.poll("the plan to end", |child| child.try_wait().unwrap().is_some());
        assert!(self.child.wait().unwrap().success());
        drop(self.terminal);
        String::from_utf8(self.screen.join().unwrap()).unwrap()
    }
}

#[test]
fn a_terminal_gets_a_progress_bar_and_a_pipe_does_not() {
    let desk = Desk::new(&grown(12, 600));
    assert_says(&Held::start(&desk).release(), &["Ctrl-C takes the best plan so far"]);
    let mut piped = desk.command(&format!("{PLAN} --force"));
    let ran = Ran::from(piped.env("TERM", "xterm").output().unwrap()).exits(0);
    assert_eq!(ran.stderr, "note: The bundle is in out\n");
    assert!(!ran.stdout.contains('\x1b'));
}

#[test]
fn ctrl_c_writes_the_best_plan_so_far() {
    let desk = Desk::new(&grown(12, 600));
    let mut held = Held::start(&desk);
    held.interrupt();
    held.await_status(|field| field("ShdPnd") & INTERRUPT == 0);
    assert_says(&held.release(), &["cut short"]);
    assert_says(&desk.read("out/report.json"), &[r#""cut_short": true"#]);
}

#[test]
fn a_second_ctrl_c_quits_and_writes_nothing() {
    let desk = Desk::new(&grown(12, 600));
    let mut held = Held::start(&desk);
    held.interrupt();
    // Signals that come together are merged, so the second may have to be sent again.
    for _ in 0..MAX_POLLS {
        if held.child.try_wait().unwrap().is_some() {
            break;
        }
        held.interrupt();
        thread::sleep(POLL);
    }
    held.child.kill().unwrap();
    assert_eq!(held.child.wait().unwrap().signal(), Some(Signal::SIGINT as i32));
    assert_eq!(desk.list("."), ["cluster.json"]);
}
