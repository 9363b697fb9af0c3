//! A year of drift, growth and failures, with everything on `auto`. `SEEDS=1,2,3` chooses the seeds.

use std::ops::Range;

use super::{
    simulation::{Copied, START},
    *,
};
use crate::model::cluster::BrokerId;

const BUDGET: u64 = 1500 * GB;
const GRACE: i64 = 4 * HOUR;
const TICK: i64 = 2 * HOUR;
const WEEK: i64 = 7 * DAY;

struct Year {
    site: Site,
    random: fastrand::Rng,
    /// By partition: its daily growth.
    growth: Vec<f64>,
    /// Each absence of a broker.
    absences: Vec<(BrokerId, Range<i64>)>,
    pauses: Vec<Range<i64>>,
    /// When something other than drift happened.
    incidents: Vec<i64>,
}

impl Year {
    fn new(seed: u64) -> Self {
        let (mut random, mut world) =
            (fastrand::Rng::with_seed(seed), Simulation::new(&[Simulation::EVEN; 5]));
        for partition in &mut world.cluster.partitions {
            partition.size_bytes = Some(random.u64(2 * GB..30 * GB));
        }
        let growth = world.cluster.partitions.iter().map(|_| 0.0).collect();
        let mut site = Site::new(world, "");
        let config = format!(
            "folder = 'proposals'\nkeep = 5\nfill-brokers = ['1-6']\n[serve]\nevery = '{TICK}s'\n[autopilot]\n{ALL_AUTO}\
             during = '20:00-06:00 UTC'\nbroker-down-after = '{GRACE}s'\nmax-bytes-per-day = '{BUDGET}B'\ncooldown = '4h'"
        );
        fs::write(site.home.path().join("rackplan.toml"), config).unwrap();
        site.restart(0);
        Self {
            site,
            random,
            growth,
            absences: Vec::new(),
            pauses: Vec::new(),
            incidents: vec![START],
        }
    }

    fn tick(&mut self) {
        let (world, random) = (self.site.world(), &mut self.random);
        let now = world.now;
        for (partition, growth) in world.cluster.partitions.iter_mut().zip(&mut self.growth) {
            if random.i64(0..30 * DAY / TICK) == 0 {
                *growth = random.f64() * 0.023 - 0.01;
            }
            let size = partition.size_bytes.as_mut().unwrap();
            *size = (*size as f64 * (1.0 + *growth * TICK as f64 / DAY as f64)) as u64;
        }
        for (id, _) in self.absences.iter().filter(|(_, absence)| absence.end == now) {
            world.start(id.0);
            world.catch_up(id.0);
            self.incidents.push(now);
        }
        let is_whole = self.absences.iter().all(|(_, absence)| absence.end <= now);
        if is_whole && random.i64(0..20 * DAY / TICK) == 0 {
            self.incident(now);
        }
        self.site.round();
        self.site.world().pass(TICK);
    }

    fn incident(&mut self, now: i64) {
        self.incidents.push(now);
        let id = self.random.u32(1..=3);
        let (brokers, length) = match self.random.u8(0..8) {
            0 | 1 => (vec![id], TICK),
            2 | 3 => (vec![id + 3], self.random.i64(3..40) * TICK),
            4 => (vec![id, id + 3], DAY),
            5 => (vec![id, id % 3 + 1], DAY),
            6 => {
                self.pauses.push(now..now + 2 * DAY);
                return self.site.pause(2 * DAY);
            }
            _ => return self.site.restart(self.random.i64(0..6) * TICK),
        };
        for id in brokers {
            self.site.world().stop(id);
            self.absences.push((BrokerId(id), now..now + length));
        }
    }

    /// The brokers that were down, each with how long it had been.
    fn down_at(&self, time: i64) -> Vec<(BrokerId, i64)> {
        let absences = self.absences.iter().filter(|(_, absence)| absence.contains(&time));
        absences.map(|(id, absence)| (*id, time - absence.start)).collect()
    }

    fn is_repair(&self, copy: &Copied) -> bool {
        self.down_at(copy.began).iter().any(|(id, _)| copy.from.contains(id))
    }

    fn check(&mut self, seed: u64) {
        let copies = self.site.world().copies.clone();
        let events = self.site.events.lock().clone();
        for (at, copy) in copies.iter().enumerate() {
            let down = self.down_at(copy.began);
            assert!(
                down.len() <= 1 && down.iter().all(|own| own.1 >= GRACE),
                "seed {seed}: {copy:?} with {down:?} down"
            );
            assert!(
                !self.pauses.iter().any(|pause| pause.contains(&copy.began)),
                "seed {seed}: {copy:?} in a pause"
            );
            let day = copies[at..].iter().take_while(|later| later.began < copy.began + DAY);
            // A partition grows a little between its plan and its copy.
            assert!(
                day.map(|later| later.bytes).sum::<u64>() < BUDGET * 21 / 20,
                "seed {seed}: the budget after {copy:?}"
            );
            let job = events
                .iter()
                .rfind(|event| event.kind == EventKind::Started && event.time <= copy.began)
                .unwrap();
            let hour = (copy.began - START) % DAY / HOUR;
            assert!(
                !job.message.contains("the rebalance job") || !(6..20).contains(&hour),
                "seed {seed}: {copy:?} by day"
            );
            let earlier = copies[..at].iter().rfind(|earlier| earlier.partition == copy.partition);
            let is_soon = earlier.is_some_and(|earlier| {
                earlier.bundle != copy.bundle && copy.began - earlier.time < WEEK
            });
            assert!(!is_soon || self.is_repair(copy), "seed {seed}: {earlier:?} and then {copy:?}");
        }
        // What an incident leaves is evened out once its moves have had their week to settle.
        let is_calm = |day: &i64| {
            !self.incidents.iter().any(|&time| (day - 2 * WEEK..day + WEEK).contains(&time))
        };
        let calm_weeks =
            (START..START + 358 * DAY).step_by(DAY as usize).filter(is_calm).map(|start| {
                let week = copies.iter().filter(|copy| (start..start + WEEK).contains(&copy.began));
                // A night's window counts as one day.
                week.map(|copy| (copy.began - 12 * HOUR) / DAY).dedup().count()
            });
        let calm_weeks = calm_weeks.collect_vec();
        let repairs = copies.iter().filter(|copy| self.is_repair(copy)).count();
        println!(
            "seed {seed}: {} copies, {repairs} in repairs; days with copies in calm weeks: {:?}",
            copies.len(),
            calm_weeks.iter().counts()
        );
        assert!(
            calm_weeks.len() > 20 && calm_weeks.iter().all(|&days| days <= 2),
            "seed {seed}: {calm_weeks:?}"
        );
        assert!(copies.len() > repairs, "seed {seed}: nothing was rebalanced");

        let files =
            fs::read_dir(self.site.home.path().join("proposals")).unwrap().map(Result::unwrap);
        let (bundles, files): (Vec<_>, Vec<_>) =
            files.partition(|file| file.file_type().unwrap().is_dir());
        let bytes: u64 = files.iter().map(|file| file.metadata().unwrap().len()).sum();
        assert!(
            bundles.len() <= 6 && bytes < 1 << 20,
            "seed {seed}: {} bundles and {bytes} bytes",
            bundles.len()
        );
    }
}

#[test]
fn no_guard_is_broken_in_a_year() {
    let seeds = std::env::var("SEEDS").unwrap_or("1,2".into());
    std::thread::scope(|scope| {
        for seed in seeds.split(',').map(|seed| seed.parse().unwrap()) {
            scope.spawn(move || {
                let mut year = Year::new(seed);
                while year.site.world().now < START + 365 * DAY {
                    year.tick();
                }
                year.check(seed);
            });
        }
    });
}
