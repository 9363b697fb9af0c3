//! The `sh` blocks of the how-to pages, one page after another on one cluster.

use std::{fs, path::Path, process::Command};

use itertools::Itertools;

use crate::harness::{Kafka, Run};

/// Runs the page's blocks as they are written, except that the test's own disk may be any amount full.
fn follow(kafka: &Kafka, page: &str) -> String {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("docs/{page}.md"));
    let text = fs::read_to_string(path).unwrap();
    let blocks = text.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let script = blocks
        .collect::<String>()
        .replace("rackplan plan ", "rackplan plan --max-disk-fill 100% ")
        .replace(r#""proposals"'"#, "\"proposals\"\nrequest.max-disk-fill = \"100%\"'");
    assert!(script.contains("rackplan"), "{page} has no commands");
    let with_tools = kafka.script_with_tools("");
    let mut bash = Command::new("bash");
    bash.args(["-eu", "-c", &script]).current_dir(kafka.dir()).env("BOOTSTRAP", kafka.bootstrap());
    bash.envs(with_tools.get_envs().map(|(key, value)| (key, value.unwrap()))).success()
}

#[test]
fn each_how_to_does_what_it_says() {
    let mut kafka = Kafka::start(&["a", "b", "c", "c"]);
    let lists = |kafka: &Kafka| kafka.assignment().into_values().collect_vec();
    let held = |kafka: &Kafka, id| lists(kafka).iter().filter(|list| list.contains(&id)).count();

    kafka.create_topic("orders", &[&[1, 2], &[2, 1], &[1, 3], &[3, 4]], &[]);
    follow(&kafka, "repair-racks");
    assert!(!lists(&kafka).iter().any(|list| list.contains(&3) && list.contains(&4)));

    follow(&kafka, "change-replication-factor");
    assert!(lists(&kafka).iter().all(|list| list.len() == 3));

    let before = kafka.assignment();
    follow(&kafka, "review-a-plan");
    assert!(fs::read_to_string(kafka.dir().join("review.html")).unwrap().contains("generated"));
    assert_eq!(kafka.assignment(), before);

    assert_ne!(held(&kafka, 4), 0);
    assert!(follow(&kafka, "drain-a-broker").contains("Done: "));
    assert_eq!(held(&kafka, 4), 0);

    // Broker 4 is now what a new broker would be.
    follow(&kafka, "add-brokers");
    assert_eq!((held(&kafka, 3), held(&kafka, 4)), (2, 2));

    kafka.create_topic("skewed", &[&[1, 2][..]; 4], &[]);
    follow(&kafka, "schedule-proposals");
    assert_eq!(lists(&kafka).iter().counts_by(|list| list[0]).into_values().collect_vec(), [2; 4]);

    let in_rack_c = held(&kafka, 3) + held(&kafka, 4);
    kafka.kill(3);
    follow(&kafka, "replace-a-dead-broker");
    assert_eq!((held(&kafka, 3), held(&kafka, 4)), (0, in_rack_c));
}
