use std::sync::mpsc;

use origami_record::Header;

use crate::{Options, SetupError, real_time};

/// How the control thread is kept on time. A simulator's takes priority if it can, and no more.
#[derive(Clone, Copy)]
pub struct Discipline {
    is_hardware: bool,
    pub has_priority: bool,
    cpu: Option<usize>,
}

impl Discipline {
    pub fn settle(Header { robot, .. }: &Header, options: &Options) -> Result<Self, SetupError> {
        let is_required = robot.hardware && !robot.waives_real_time && !options.shadow;
        let has_priority = match real_time::probe_priority() {
            Err(error) if is_required => return Err(SetupError::Priority(error)),
            probed => probed.is_ok(),
        };
        let allowed = real_time::allowed_cpus();
        // Without priority, a pinned thread would queue behind work that it could have avoided.
        let default = allowed.last().copied().filter(|_| robot.hardware && has_priority);
        match options.cpu {
            Some(cpu) if !allowed.contains(&cpu) => Err(SetupError::Cpu { cpu, allowed }),
            cpu => Ok(Self { is_hardware: robot.hardware, has_priority, cpu: cpu.or(default) }),
        }
    }

    /// Applies it to the calling thread, and says what hardware will have to do without.
    pub fn adopt(self, shortfall: mpsc::Sender<String>) {
        let warn = |text| drop(shortfall.send(text));
        if self.is_hardware
            && let Err(error) = real_time::lock_memory()
        {
            warn(format!("memory is not locked: {error}; {}", real_time::MEMORY_FIX));
        }
        if let Some(Err(error)) = self.cpu.map(real_time::pin) {
            warn(format!("the loop is not pinned: {error}"));
        }
        if real_time::take_priority().is_err() && self.is_hardware {
            warn("the loop runs without real-time priority".into());
        }
    }
}
