//! Zenoh sessions that talk to one named endpoint and look for nobody.

use zenoh::pubsub::{Publisher, Subscriber};
use zenoh::qos::CongestionControl;
use zenoh::{Config, Session, Wait};

use crate::wire::MAX_MESSAGE;

/// A session, which closes when it is dropped.
pub struct Bus(Session);

/// Calls its callback until it is dropped.
pub type Subscription = Subscriber<()>;

/// Publishes on one key.
pub struct Topic(Publisher<'static>);

impl Bus {
    /// Connects to the robot's router, such as `tcp/HOST:7449`, and again whenever the link breaks.
    pub fn connect(endpoint: &str) -> Result<Self, BusError> {
        Self::open("client", "connect/endpoints", endpoint)
    }

    /// Acts as the robot's router.
    pub fn listen(endpoint: &str) -> Result<Self, BusError> {
        Self::open("router", "listen/endpoints", endpoint)
    }

    /// Gives each message on `key` to `take`, on one of Zenoh's threads.
    pub fn subscribe(
        &self,
        key: &str,
        take: impl Fn(Vec<u8>) + Send + Sync + 'static,
    ) -> Result<Subscription, BusError> {
        let subscriber = self.0.declare_subscriber(key.to_owned());
        let subscriber = subscriber.callback(move |it| take(it.payload().to_bytes().into_owned()));
        subscriber.wait().map_err(|cause| BusError::Key { key: key.into(), cause })
    }

    /// Messages go out at once, and are dropped rather than queued behind a blocked link.
    pub fn topic(&self, key: &str) -> Result<Topic, BusError> {
        let publisher = self.0.declare_publisher(key.to_owned());
        let publisher = publisher.congestion_control(CongestionControl::Drop).express(true);
        publisher.wait().map(Topic).map_err(|cause| BusError::Key { key: key.into(), cause })
    }

    fn open(mode: &str, role: &str, endpoint: &str) -> Result<Self, BusError> {
        let settings = [
            ("mode", format!("{mode:?}")),
            (role, format!("[{endpoint:?}]")),
            ("scouting/multicast/enabled", "false".into()),
            ("scouting/gossip/enabled", "false".into()),
            ("connect/retry", "{ period_init_ms: 100, period_max_ms: 500 }".into()),
            ("transport/unicast/open_timeout", "5000".into()),
            // With room to spare, so that a message a little too long is counted, not just lost.
            ("transport/link/rx/max_message_size", (2 * MAX_MESSAGE).to_string()),
        ];
        let open = || {
            let mut config = Config::default();
            for (key, value) in &settings {
                config.insert_json5(key, value)?;
            }
            zenoh::open(config).wait()
        };
        open().map(Self).map_err(|cause| BusError::Open { endpoint: endpoint.into(), cause })
    }
}

impl Topic {
    /// A message that cannot be sent is like one that is lost on the way.
    pub fn put(&self, bytes: Vec<u8>) {
        let _ = self.0.put(bytes).wait();
    }
}

/// Why the bus cannot be used.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum BusError {
    #[error("cannot open North's bus at {endpoint}: {}", reason(cause))]
    Open { endpoint: String, cause: zenoh::Error },
    #[error("cannot use the key `{key}`: {}", reason(cause))]
    Key { key: String, cause: zenoh::Error },
    #[error("cannot start a thread: {0}")]
    Thread(#[from] std::io::Error),
}

/// Zenoh ends its errors with a place in its own source.
fn reason(error: &zenoh::Error) -> String {
    error.to_string().split(" at /").next().unwrap_or_default().into()
}
