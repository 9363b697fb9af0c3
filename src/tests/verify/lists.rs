use crate::{
    model::cluster::BrokerId,
    plan::{Change, Plan, Reason, Unmet},
    planner::{self, Control},
    verify::{self, Rule},
};

const CLUSTER: &str = r#"{
  "brokers": [{"id": 1}, {"id": 2}, {"id": 3}, {"id": 4}, {"id": 5, "state": "down"},
              {"id": 6, "capacity_bytes": 100}],
  "partitions": [
    {"topic": "a", "partition": 0, "replicas": [1, 2, 3], "size_bytes": 1000},
    {"topic": "b", "partition": 0, "replicas": [2, 3, 4], "size_bytes": 1000, "isr": [2, 3]},
    {"topic": "c", "partition": 0, "replicas": [3, 5], "size_bytes": 1000}]}"#;

fn faults(flags: &str, spoil: impl FnOnce(&mut Plan)) -> Vec<Rule> {
    let (mut cluster, request) = super::read(CLUSTER, flags);
    let racks = cluster.brokers.iter_mut().zip(["a", "b", "c", "a", "b", "c"]);
    racks.for_each(|(broker, rack)| broker.rack = Some(rack.into()));
    let mut plan = planner::make(&cluster, &request, &Control::default()).unwrap();
    spoil(&mut plan);
    let changed = (0..3).filter(|&index| plan.after[index] != cluster.partitions[index].replicas);
    if !plan.changes.iter().any(|change| change.partition == usize::MAX) {
        plan.changes =
            changed.map(|partition| Change { partition, reason: Reason::Drain }).collect();
    }
    verify::plan(&cluster, &request, &plan).iter().map(|violation| violation.rule).collect()
}

#[test]
fn a_spoiled_list_breaks_the_rule_for_it() {
    for (flags, partition, list, rule) in [
        ("", 0, &[1, 1, 2][..], Rule::MalformedList),
        ("", 0, &[1, 2, 9], Rule::MalformedList),
        ("", 2, &[3, 1], Rule::PinnedPartitionChanged),
        ("", 2, &[1, 5], Rule::PinnedPartitionChanged),
        ("", 2, &[5, 3], Rule::LaggingLeader),
        ("--exclude-topics a", 0, &[2, 1, 3], Rule::PinnedPartitionChanged),
        ("", 0, &[1, 2, 5], Rule::NamesUnusableBroker),
        ("--exclude-broker 4", 0, &[1, 2, 4], Rule::CopiesToBarredBroker),
        ("--leaders-only", 0, &[1, 2, 4], Rule::CopiesToBarredBroker),
        ("", 0, &[1, 2], Rule::RequestSilentlyUnmet),
        ("--remove-broker 5", 2, &[3, 5], Rule::RequestSilentlyUnmet),
        ("--demote-broker 1", 0, &[1, 2, 3], Rule::RequestSilentlyUnmet),
        ("--remove-broker 5 --topics a", 2, &[3], Rule::PinnedPartitionChanged),
        ("", 0, &[1, 3, 2], Rule::FollowersReordered),
        ("", 1, &[2, 1, 4], Rule::DropsInSyncKeepsLagging),
        ("", 1, &[4, 2, 3], Rule::LaggingLeader),
        ("--goals leaders", 0, &[1, 2, 4], Rule::LosesCoverage),
        ("--remove-broker 5", 0, &[2, 1, 3], Rule::NeedlessChange),
        ("--remove-broker 5", 2, &[1, 2], Rule::NeedlessCopy),
        ("--replace-broker 5=1", 2, &[1, 3], Rule::ReplacementMisplaced),
        ("--max-moves 0", 0, &[1, 2, 4], Rule::OverBudget),
        ("", 0, &[1, 2, 6], Rule::OverfillsDisk),
        ("--leaders-only", 0, &[2, 1, 3], Rule::WrongValue),
    ] {
        let faults = faults(flags, |plan| {
            plan.after[partition] = list.iter().copied().map(BrokerId).collect()
        });
        assert!(faults.contains(&rule), "{flags} {list:?}: {faults:?}");
    }
}

#[test]
fn calling_a_partition_unmet_excuses_only_what_has_a_cause() {
    let excuse = |flags, partition: usize, name: &str, list: &[u32]| {
        faults(flags, |plan| {
            plan.after[partition] = list.iter().copied().map(BrokerId).collect();
            plan.unmet.push(Unmet { cause: String::new(), partitions: vec![name.into()] });
        })
    };
    assert!(excuse("--demote-broker 1", 0, "a-0", &[1, 2, 3]).contains(&Rule::UnmetWithoutCause));
    assert!(excuse("--remove-broker 1", 0, "a-0", &[1, 2, 3]).contains(&Rule::UnmetWithoutCause));
    assert!(excuse("", 1, "b-0", &[2, 3]).contains(&Rule::WrongReplicationFactor));
}

#[test]
fn a_false_claim_is_caught() {
    assert_eq!(faults("", |_| ()), []);
    assert_eq!(faults("", |plan| plan.goals[0].bound -= 1), [Rule::WrongValue]);
    let raise_bound = |plan: &mut Plan| (plan.goals[0].bound, plan.goals[0].proven) = (99, false);
    assert_eq!(faults("", raise_bound), [Rule::BoundAboveValue]);
    assert_eq!(faults("", |plan| plan.goals[0].before = -1), [Rule::WorseThanDoingNothing]);
    let unlist = |plan: &mut Plan| {
        plan.changes = vec![Change { partition: usize::MAX, reason: Reason::Drain }]
    };
    assert_eq!(faults("--remove-broker 5", unlist), [Rule::ChangeListIsWrong]);
}

#[test]
fn the_policy_is_checked_as_written_even_if_the_planner_never_saw_it() {
    let (cluster, request) = super::read(CLUSTER, "--goals moves");
    let plan = planner::make(&cluster, &request, &Control::default()).unwrap();
    for (policy, subject) in [
        ("pools.p = [1, 2]\ntopics = [{match = 'a', pool = 'p'}]", "a-0"),
        ("topics = [{match = 'b', leader_racks = ['a']}]", "b-0"),
        ("topics = [{match = 'c', replication_factor = 3}]", "c-0"),
        ("max_replicas_per_broker = 2", "broker 3"),
    ] {
        let policy = crate::formats::policy::parse(policy).unwrap();
        let request = request.with(|spec| spec.policy = Some(policy));
        let broken = verify::Violation { subject: subject.into(), rule: Rule::BreaksPolicy };
        assert_eq!(verify::plan(&cluster, &request, &plan), [broken]);
    }
}
