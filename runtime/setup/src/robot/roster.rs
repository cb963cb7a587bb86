use origami_robot::{Description, Group, Groups};
use origami_wave::wire::Side;
use toml::Spanned;

use super::schema::{Flaw, Model, Name, flaw};

/// The parts of the robot that one device provides.
#[derive(Clone, Debug)]
pub struct Share {
    pub groups: Groups,
    pub sensors: Vec<String>,
}

/// Hands out the model's parts, each to one device.
pub struct Roster {
    robot: Description,
    taken: Vec<String>,
    shares: Vec<Share>,
}

impl Roster {
    pub fn new(model: Model) -> Self {
        let robot = match model {
            Model::North => origami_north::describe(),
            Model::LeftHand => origami_wave::describe(Side::Left),
            Model::RightHand => origami_wave::describe(Side::Right),
        };
        Self { robot, taken: Vec::new(), shares: Vec::new() }
    }

    /// A robot's joint groups, fingertips and cameras.
    fn names(robot: &Description) -> [Vec<&str>; 3] {
        let sensors = [&robot.fingertips, &robot.cameras];
        let [fingertips, cameras] = sensors.map(|it| it.iter().map(String::as_str).collect());
        [robot.groups().iter().map(Group::name).collect(), fingertips, cameras]
    }

    pub fn claim(&mut self, device: &Description, lists: [&[Name]; 3]) -> Result<Groups, Flaw> {
        let first = self.taken.len();
        let offers = Self::names(device).into_iter().zip(Self::names(&self.robot));
        for (list, (mut offered, wanted)) in lists.into_iter().zip(offers) {
            offered.retain(|name| wanted.contains(name));
            for entry in list {
                let name = entry.get_ref();
                if !offered.contains(&name.as_str()) {
                    let problem = format!("`{name}` is unknown here; this device has {offered:?}");
                    return flaw(entry, problem);
                }
                if self.taken.contains(name) {
                    return flaw(entry, format!("`{name}` is listed twice"));
                }
                self.taken.push(name.clone());
            }
        }
        let (groups, sensors) = self.taken[first..].split_at(lists[0].len());
        let groups = groups.iter().filter_map(|name| name.parse::<Group>().ok()).collect();
        self.shares.push(Share { groups, sensors: sensors.into() });
        Ok(groups)
    }

    /// Every joint needs a device. So does every fingertip unless none has one, since a policy
    /// knows fingertips by their order. Cameras are optional.
    pub fn close(mut self, model: &Spanned<Model>) -> Result<(Description, Vec<Share>), Flaw> {
        self.robot.cameras.retain(|name| self.taken.contains(name));
        if !self.robot.fingertips.iter().any(|name| self.taken.contains(name)) {
            self.robot.fingertips.clear();
        }
        let names = Self::names(&self.robot).concat();
        if let Some(name) = names.iter().find(|&name| !self.taken.iter().any(|it| it == name)) {
            return flaw(model, format!("this model has `{name}`, but no device lists it"));
        }
        Ok((self.robot, self.shares))
    }
}
