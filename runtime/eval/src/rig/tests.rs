//! The scenarios must fail on a robot that deserves it.

use origami_robot::{Cameras, Description, Groups, Robot, State, Time};
use origami_sim::Simulator;
use serde_json::json;

use super::motion::Stage;
use super::{Soak, Verdict, tracking};

/// The simulator behind a mistake in its wiring.
struct Miswired(Simulator, Vec<f64>);

const SWAPPED: [usize; 2] = [2, 31];
const REVERSED: usize = 63;
const STUCK: usize = 8;

impl Robot for Miswired {
    fn description(&self) -> &Description {
        self.0.description()
    }

    fn cameras(&mut self) -> Box<dyn Cameras> {
        self.0.cameras()
    }

    fn read(&mut self, now: Time, state: &mut State) {
        self.0.read(now, state);
    }

    fn write(&mut self, now: Time, command: &[f64]) {
        self.1.copy_from_slice(command);
        self.1.swap(SWAPPED[0], SWAPPED[1]);
        (self.1[REVERSED], self.1[STUCK]) = (-command[REVERSED], 0.0);
        self.0.write(now, &self.1);
    }
}

#[test]
fn the_order_scenario_names_swapped_reversed_and_stuck_joints_and_no_others() {
    let robot = &mut Miswired(Simulator::without_bench(&[0.0; 65]), vec![0.0; 65]);
    let mut stage = Stage { robot, groups: Groups::ALL, stop: Default::default() };
    let rows = tracking::order(&mut stage).unwrap().rows.into_iter();
    let problems: Vec<_> =
        rows.filter_map(|it| Some(format!("{}: {}", it.cells[0], it.problem?))).collect();
    let expected = [
        "left_arm_joint_3: it follows right_arm_joint_3",
        "left_thumb_CMC_AA: it follows nothing",
        "right_arm_joint_3: it follows left_arm_joint_3",
        "neck_joint_1: it moves the wrong way",
    ];
    assert_eq!(problems, expected);
}

#[test]
fn a_soak_fails_on_a_fault_an_early_end_no_go_or_missed_ticks() {
    let soak = Soak { program: "".into(), bundle: "".into(), robot: "".into(), seconds: 10.0 };
    let good = json!({ "seconds": 10.1, "ticks": 600, "missed_ticks": 6, "replans": 30 });
    assert_eq!(soak.judge(&good, &[]).verdict(), Verdict::Passed);
    for (key, value) in [
        ("fault", json!("a")),
        ("seconds", json!(9)),
        ("replans", json!(0)),
        ("missed_ticks", json!(7)),
    ] {
        let mut summary = good.clone();
        summary[key] = value;
        assert_ne!(soak.judge(&summary, &[]).verdict(), Verdict::Passed, "{key}");
    }
}
