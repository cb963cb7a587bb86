use std::{io, thread};

use origami_robot::Groups;

use crate::{POLL, Worker};

/// One tick's targets.
#[derive(Clone, Debug)]
pub struct Command {
    /// The groups that they are for.
    pub groups: Groups,
    /// A target for each of the device's joints.
    pub targets: Vec<f64>,
}

/// Hands commands to a thread that sends them. Each goes out once at most, and one that the thread
/// has not reached is replaced by the next, so a slow link never builds up a backlog.
pub struct Outbox {
    commands: triple_buffer::Input<Command>,
    engaged: Groups,
    sender: Worker,
}

impl Outbox {
    /// Starts the thread. No group is engaged at first.
    pub fn spawn(
        name: &str,
        joints: usize,
        mut send: impl FnMut(&Command) + Send + 'static,
    ) -> io::Result<Self> {
        let empty = Command { groups: Groups::NONE, targets: vec![0.0; joints] };
        let (commands, mut pending) = triple_buffer::triple_buffer(&empty);
        let sender = Worker::spawn(name, move || {
            thread::park_timeout(POLL);
            if pending.updated() {
                send(pending.read());
            }
        })?;
        Ok(Self { commands, engaged: Groups::NONE, sender })
    }

    /// Names the groups of the following writes.
    pub fn engage(&mut self, groups: Groups) {
        self.engaged = groups;
    }

    /// Neither waits nor allocates.
    pub fn write(&mut self, targets: &[f64]) {
        if self.engaged == Groups::NONE {
            return;
        }
        let command = self.commands.input_buffer_mut();
        command.groups = self.engaged;
        command.targets.copy_from_slice(targets);
        self.commands.publish();
        self.sender.wake();
    }
}
