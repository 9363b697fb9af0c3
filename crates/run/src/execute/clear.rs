//! `--clear-throttles`: removes the throttle settings that serve no move.

use anyhow::Result;
use itertools::Itertools;

use super::{
    admin::{ConfigChange, alter_and_read_back},
    events::{Clearing, Ending, Event, Outcome},
    session::Session,
    throttles::{
        leftovers::{self, Setting, State},
        survey::Survey,
    },
};
use crate::{formats::run_records::RunRecord, model::cluster::Cluster, text};

/// With `all`, the brokers' standing rates go too.
pub fn clear_throttles(session: &mut Session, cluster: Cluster, all: bool) -> Result<Outcome> {
    let (found, unread) = read(session, &cluster, all);
    let left_over = found.iter().filter(|setting| setting.state == State::LeftOver).collect_vec();
    let is_dry_run = session.options.dry_run;
    if !is_dry_run {
        session.until_result(cluster, |session, cluster| clear(session, cluster, all).map(Some))?;
    }
    for Setting { entity, key, value, cleared, .. } in left_over.iter().copied() {
        let clearing =
            Clearing { entity: entity.clone(), key, value: value.clone(), left: cleared.clone() };
        session.emit(match is_dry_run {
            true => Event::WouldClearThrottle(clearing),
            false => Event::ThrottleCleared(clearing),
        });
    }

    let settings = text::count(left_over.len(), "throttle setting");
    let mut message = match (left_over.is_empty(), is_dry_run) {
        (true, _) => "No throttle is left over.".into(),
        (false, true) => format!("Dry run: {settings} would be cleared, and nothing was changed."),
        (false, false) => format!("Cleared {settings}."),
    };
    let entities = |state| {
        let settings = found.iter().filter(move |setting| setting.state == state);
        settings.map(|setting| &setting.entity).dedup()
    };
    let in_use = text::list(entities(State::InUse));
    if !in_use.is_empty() {
        message += &format!(" Moves under way still need those of {in_use}.");
    }
    let standing = text::list(entities(State::Standing).filter_map(|entity| entity.broker()));
    if !standing.is_empty() {
        message += &format!(
            " The rates of broker {standing} look like your own limits, and stay. \
             --clear-throttles=all removes them too."
        );
    }
    if session.journal.records.iter().any(|record| matches!(record, RunRecord::Handover { .. })) {
        message += " A stopped run's plan is still stored: --resume goes on with it, and --abort drops it.";
    }
    Ok(match unread {
        None => Ending::Done.saying(message),
        Some(error) => {
            Ending::Incomplete.saying(format!("{message} Some settings were NOT read: {error:#}."))
        }
    })
}

/// Also gives the first reason for which some are missing.
fn read(
    session: &mut Session,
    cluster: &Cluster,
    all: bool,
) -> (Vec<Setting>, Option<anyhow::Error>) {
    let (brokers, records) = (session.running.iter().copied(), &session.journal.records);
    let survey = Survey::read(session.admin, &cluster.topics, brokers, records);
    (leftovers::classify(&survey, cluster, all), survey.failures.into_iter().next())
}

fn clear(session: &mut Session, cluster: &Cluster, all: bool) -> Result<()> {
    session.update_throttles(false)?;
    let (found, _) = read(session, cluster, all);
    let left_over = found.iter().filter(|setting| setting.state == State::LeftOver);
    // Rates go first, since only the lists show which rates are left over.
    let changes = left_over.chunk_by(|setting| &setting.entity);
    let changes = changes.into_iter().map(|(entity, settings)| ConfigChange {
        entity: entity.clone(),
        settings: settings.map(|setting| (setting.key, setting.cleared.clone())).collect(),
    });
    alter_and_read_back(session.writer()?, &changes.collect_vec())?;

    // A broker that has left for good would keep its records on the cluster for ever.
    let is_gone =
        |id| session.options.forget_brokers.contains(&id) && !session.running.contains(&id);
    session.journal.remove(session.admin, |record| match record {
        RunRecord::Throttle(entity, _) => entity.broker().is_some_and(is_gone),
        RunRecord::DirMove(change) => is_gone(change.broker),
        _ => false,
    })
}
