//! What a person orders.

use super::{simulation::ids, *};
use crate::model::risk::RiskKind;

fn asking(autopilot: &str) -> Site {
    let mut site = Site::new(Simulation::skewed(), autopilot);
    site.round();
    site
}

#[test]
fn an_approval_is_recorded_with_its_person_from_start_to_end() {
    let mut site = asking("");
    let id = site.proposal();
    site.approve();
    site.run_until(|site| site.status().job.is_none());
    let events = site
        .service()
        .history()
        .events
        .into_iter()
        .rev()
        .filter(|event| event.proposal == Some(id.clone()));
    let events = events
        .map(|event| format!("{} {}", event.kind, event.by.unwrap_or_default()))
        .collect_vec();
    assert_eq!(events, ["proposed ", "approved ana", "started ana", "finished ana"]);
    assert!(site.home.path().join(format!("proposals/{id}/APPLIED.txt")).exists());
    let again = site.order(Command::Approve { proposal: id, accept_risks: Vec::new() });
    assert!(matches!(again, Err(Refusal::Conflict(_))));
}

#[test]
fn an_approval_that_has_gone_stale_is_asked_for_again() {
    type Change = fn(&mut Site, &str);
    let changes: [(Change, &str); 4] = [
        (|site, _| site.world().reassign_by_hand(|list| list.swap(0, 2)), "Something else changed"),
        (
            |site, id| {
                let record = site.home.path().join(format!("proposals/{id}/rollout.json"));
                fs::write(&record, fs::read_to_string(&record).unwrap().replace("0.85", "0.99"))
                    .unwrap();
            },
            "closed or changed",
        ),
        (
            |site, _| {
                site.configure("", "during = '20:00-23:00 UTC'\n[request]\nmax-moves = 3");
                site.restart(0);
            },
            "The request in the config",
        ),
        (
            |site, _| {
                let evenly = &mut site.world().cluster.partitions;
                evenly
                    .iter_mut()
                    .filter(|p| p.replicas[0].0 == 4)
                    .for_each(|p| p.reassign(&ids(&[5, 6, 4])));
            },
            "stale",
        ),
    ];
    for (change, cause) in changes {
        let mut site = asking("during = '20:00-23:00 UTC'");
        let id = site.proposal();
        site.approve();
        site.run(HOUR);
        change(&mut site, &id);
        site.run(DAY);
        site.assert_recorded(EventKind::Cancelled, cause);
        site.assert_copied(false);
        site.proposal();
    }
}

#[test]
fn a_risk_is_never_accepted_unattended_or_unnamed() {
    let mut world = Simulation::skewed();
    world.cluster.brokers.iter_mut().for_each(|broker| broker.capacity_bytes = None);
    let mut site = Site::new(world, "rebalance = 'auto'");
    site.run(HOUR);
    site.assert_recorded(EventKind::Waiting, "has risks (unchecked-disk)");
    let proposal = site.proposal();
    let approve = |accept_risks| Command::Approve { proposal: proposal.clone(), accept_risks };
    let refusal = site.order(approve(vec![RiskKind::RackLoss])).unwrap_err().to_string();
    assert!(refusal.contains("not accepted: unchecked-disk"), "{refusal}");
    site.assert_copied(false);
    site.order(approve(RiskKind::ALL.into())).unwrap();
    site.assert_recorded(EventKind::Approved, "proposal, accepting unchecked-disk.");
    site.run_until(Site::is_copying);
}

#[test]
fn a_dismissal_holds_for_a_day_and_not_against_a_new_fault() {
    let mut site = asking("elections = 'off'\nmax-brokers-down = 2");
    let dismiss = |site: &mut Site| {
        let proposal = site.proposal();
        site.order(Command::Dismiss { proposal, reason: "Not today.".into() }).unwrap();
    };
    dismiss(&mut site);
    site.run(DAY - STEP);
    assert!(site.status().proposal.is_none(), "{}", site.story());
    site.run(STEP);
    site.proposal();
    site.world().stop(4);
    site.run(HOUR);
    dismiss(&mut site);
    site.run(HOUR);
    assert!(site.status().proposal.is_none(), "{}", site.story());
    site.world().stop(5);
    site.run(HOUR);
    site.proposal();
}

#[test]
fn an_abort_survives_a_kill_and_the_autopilot_does_not_begin_again() {
    let mut site = asking("rebalance = 'auto'");
    site.run_until(Site::is_copying);
    let proposal = site.status().job.unwrap().proposal;
    site.order(Command::Abort { proposal, reason: "Latency.".into() }).unwrap();
    site.restart(0);
    site.run(DAY / 2);
    site.assert_recorded(EventKind::Cancelled, "The rebalance job was aborted. Latency.");
    site.assert_copied(false);
    assert!(site.world().recorded.is_none());
}

#[test]
fn a_job_that_the_config_no_longer_allows_is_cancelled() {
    let mut site = asking("rebalance = 'auto'");
    site.run_until(Site::is_copying);
    site.configure("", "");
    site.restart(0);
    site.round();
    site.round();
    site.run(2 * HOUR);
    site.assert_recorded(EventKind::Cancelled, "the config no longer allows it");
    site.assert_copied(false);
}

#[test]
fn an_approval_that_cannot_be_saved_does_not_run() {
    let mut site = asking("");
    let (proposal, file) =
        (site.proposal(), site.home.path().join("proposals/.rackplan-serve.json"));
    fs::remove_file(&file).unwrap();
    fs::create_dir(&file).unwrap();
    let refusal = site.order(Command::Approve { proposal, accept_risks: Vec::new() });
    assert!(matches!(refusal, Err(Refusal::Unsaved(_))));
    fs::remove_dir(&file).unwrap();
    site.run(HOUR);
    site.assert_copied(false);
}
