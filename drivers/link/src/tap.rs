use std::sync::Arc;

/// A kind of message that devices send. The numbers are stored in capture files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Stream {
    NorthObservation = 0,
    NorthEmergencyStop = 1,
    WaveHeartbeat = 2,
    WaveJoints = 3,
    WaveTouch = 4,
    Bota = 5,
    Robotous = 6,
}

impl Stream {
    /// Every stream, each at the index `stream as usize`.
    pub const ALL: [Self; 7] = [
        Self::NorthObservation,
        Self::NorthEmergencyStop,
        Self::WaveHeartbeat,
        Self::WaveJoints,
        Self::WaveTouch,
        Self::Bota,
        Self::Robotous,
    ];

    /// Its name in messages.
    pub fn name(self) -> &'static str {
        match self {
            Self::NorthObservation => "north observation",
            Self::NorthEmergencyStop => "north emergency stop",
            Self::WaveHeartbeat => "wave heartbeat",
            Self::WaveJoints => "wave joints",
            Self::WaveTouch => "wave touch",
            Self::Bota => "bota",
            Self::Robotous => "robotous",
        }
    }
}

type Listener = dyn Fn(Stream, &[u8]) + Send + Sync;

/// Shows raw traffic to whoever asked for it. The default shows it to nobody.
#[derive(Clone, Default)]
pub struct Tap(Option<Arc<Listener>>);

impl Tap {
    /// `listener` is called on the drivers' threads.
    pub fn new(listener: impl Fn(Stream, &[u8]) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(listener)))
    }

    /// Passes on one message, or one piece of a serial stream.
    pub fn show(&self, stream: Stream, bytes: &[u8]) {
        if let Some(listener) = &self.0 {
            listener(stream, bytes);
        }
    }
}
