use std::net::Ipv4Addr;

use origami_emulator::{Layout, Settings};
use origami_robot::Description;

use super::*;

fn emulated(layout: Layout) -> String {
    let address = Ipv4Addr::LOCALHOST;
    emulated_robot(&Settings { layout, address, host: address, load_cell: None, seed: 0 }, None)
}

fn refusal(text: &str) -> (String, String) {
    match RobotFile::parse(text) {
        Err(DescriptionError::Invalid { line, problem }) => {
            (text.lines().nth(line - 1).unwrap().into(), problem)
        }
        other => panic!("not refused: {other:?}"),
    }
}

#[test]
fn built_in_descriptions_have_no_default_address() {
    for layout in [Layout::North, Layout::NorthHands, Layout::Hand] {
        assert!(refusal(&built_in_robot(layout)).0.contains('<'), "{layout:?}");
    }
}

#[test]
fn filled_in_descriptions_give_their_robots_in_the_models_order() {
    let robot = |layout| RobotFile::parse(&emulated(layout)).unwrap().description;
    assert_eq!(robot(Layout::NorthHands).joints, Description::north().joints);
    assert_eq!(robot(Layout::NorthHands).fingertips, Description::north().fingertips);
    assert_eq!(robot(Layout::North).cameras.len(), 6);
    assert_eq!((robot(Layout::Hand).joints.len(), robot(Layout::Hand).fingertips.len()), (22, 5));
}

#[test]
fn a_robot_is_hardware_unless_it_names_an_emulator() {
    let text = emulated(Layout::North);
    assert!(!RobotFile::parse(&text).unwrap().description.hardware);
    let robot = RobotFile::parse(&text.replace("emulator =", "#")).unwrap().description;
    assert!(robot.hardware && !robot.waives_real_time);
}

#[test]
fn a_flaw_is_refused_with_its_line() {
    let text = emulated(Layout::NorthHands);
    for (old, new, line, problem) in [
        ("\"body\", ", "", "model", "has `body`, but no device"),
        (", \"left_little\"", "", "model", "has `left_little`, but no device"),
        ("\"body\"", "\"body\", \"left_hand\"", "joints = [\"left_hand\"]", "listed twice"),
        ("\"wrist_left\"", "\"head_left\"", "cameras", "`head_left` is listed twice"),
        ("\"neck\"", "\"nek\"", "joints = [\"left_arm\"", "`nek` is unknown"),
        ("[\"left_thumb\"", "[\"right_thumb\"", "fingertips = [\"right_thumb\", \"left", "unknown"),
        ("listen =", "lissen =", "lissen", "unknown field `lissen`"),
        ("EMULATED-RIGHT", "EMULATED-LEFT", "serial", "listed twice"),
        ("tcp/127.0.0.1", "udp/127.0.0.1", "endpoint", "tcp/HOST:PORT"),
        ("tcp/127.0.0.1", "tcp/127.0.0.2", "endpoint", "not the emulator"),
        ("tare_port", "speed = 2\ntare_port", "speed", "from 0.01 to 1"),
        ("[wave]", "[joint.elbow]\n[wave]", "[joint.elbow]", "no joint `elbow`"),
        ("[wave]", "[joint.neck_joint_1]\nupper = 90\n[wave]", "upper", "-1.5708 to 1.5708"),
        ("[wave]", "[joint.motor_j5]\n[joint.neck_joint_1]\n[wave]", "[joint.neck", "twice"),
        ("[wave]", "[thresholds]\njoint_age = nan\n[wave]", "joint_age", "is NaN"),
        ("[wave]", "[thresholds]\nage = 1\n[wave]", "age", "unknown field `age`"),
    ] {
        let refusal = refusal(&text.replace(old, new));
        assert!(refusal.0.starts_with(line) && refusal.1.contains(problem), "{new}: {refusal:?}");
    }
}

#[test]
fn joints_and_thresholds_take_their_changes_from_a_file_saved_on_windows() {
    let changes =
        "[joint.right_index_PIP]\nupper = 1\nstart = 0.3\n[thresholds]\nfingertip_force = 30";
    let text = format!("\u{FEFF}{}{changes}", emulated(Layout::Hand)).replace('\n', "\r\n");
    let robot = RobotFile::parse(&text).unwrap().description;
    let joint = &robot.joints[robot.joint("right_index_PIP").unwrap()];
    assert_eq!((joint.limits.upper, joint.start), (1.0, Some(0.3)));
    assert_eq!(robot.thresholds.fingertip_force, 30.0);
}

#[test]
fn any_one_character_changed_gives_a_whole_robot_or_a_line_of_the_file() {
    let text = emulated(Layout::NorthHands);
    for (place, new) in
        (0..text.len()).flat_map(|it| ["", "\n", "\"", "é", "[", "9"].map(|new| (it, new)))
    {
        let changed = [&text[..place], new, &text[place + 1..]].concat();
        match RobotFile::parse(&changed) {
            Ok(file) => assert_eq!(file.description.joints.len(), 65),
            Err(_) => drop(refusal(&changed)),
        }
    }
}

#[test]
fn a_model_may_be_written_in_any_case() {
    let text = emulated(Layout::North).replace(r#"model = "north""#, r#"model = "North""#);
    assert!(text.contains(r#""North""#));
    assert_eq!(RobotFile::parse(&text).unwrap().description.joints.len(), 65);
}
