//! Commands that outlast their tokens, their tickets and the broker's limit on a session.

use std::fs;

use super::{SESSION_SECONDS, Secured, assert_sees_everything, kerberos, oauth};
use crate::harness::{Leashed, wait_until};

const TOKEN_SECONDS: i64 = 15;
const RUN_SECONDS: u64 = 30;
const _: () = assert!(RUN_SECONDS > kerberos::BRIEF_SECONDS && RUN_SECONDS > 6 * SESSION_SECONDS);

/// The four run side by side, since they mostly wait.
pub fn tokens_and_tickets_are_renewed(cluster: &Secured) {
    let replace_token_file = || {
        cluster.write("next", &oauth::token("kafka", TOKEN_SECONDS));
        fs::rename(cluster.path("next"), cluster.path("rotating")).unwrap();
    };
    replace_token_file();
    let issuer = oauth::issuer(cluster, false, TOKEN_SECONDS);
    cluster.kdc.kinit("brief", "brief.cache", &[]);
    let mut runs = [
        ("OAUTH", oauth::with_issuer(&issuer)),
        ("OAUTH", oauth::with_file(cluster, "rotating")),
        ("KERBEROS", kerberos::with_keytab("brief", "brief")),
        ("KERBEROS", kerberos::with_cache("brief.cache")),
    ]
    .map(|(listener, properties)| {
        let mut command = cluster.command("snapshot", listener, &properties);
        Leashed::spawn(command.args(["--sample", &format!("{RUN_SECONDS}s"), "-vv"]))
    });
    wait_until("the runs end", || {
        replace_token_file();
        runs.iter_mut().all(|run| run.try_finish().is_some())
    });
    for run in runs {
        let finished = run.finish();
        // The broker closes a connection that is used after its session, which would be logged.
        assert!(!finished.stderr.contains("got no answer"), "{finished}");
        assert_sees_everything(&finished.success());
    }
    assert!(issuer.requests().len() > 1);
}
