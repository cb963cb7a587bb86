//! `origami-zenoh-v1`: three queryables, and no publisher, subscriber or listening port.
//!
//! Zenoh's own thread checks each query, so metadata and refusals never wait for the model. Resets
//! and inferences then share one queue, and so never overlap.

mod environment;
mod messages;

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender, TrySendError};
use std::thread;
use std::time::Duration;

use origami_policy::{Policy, Spec};
use origami_robot::Description;
use serde_json::json;
use zenoh::Wait;
use zenoh::query::Query;

pub use self::environment::{Environment, EnvironmentError};
pub(crate) use self::messages::keys;
use self::messages::{Envelope, Error, Operation};
use crate::request::{self, RequestError};
use crate::service::{Question, Refusal};
use crate::shaping::GATEWAY_RATE_HZ;
use crate::value::Value;
use crate::{MAX_REQUEST_BYTES, Options, Service, SetupError};

/// Requests that may wait behind the one being answered. A longer queue would only serve stale ones.
const QUEUE: usize = 4;
/// A client resets and then infers at once, so a reset waits this long for the model to load.
const RESET_PATIENCE: Duration = Duration::from_secs(5);

/// Refuses a bundle that does not fit the challenge's robot.
pub fn service(spec: &Spec, options: Options) -> Result<Service, SetupError> {
    let mut north = Description::north();
    north.cameras.extend(messages::TACTILE_PICTURES.map(String::from));
    spec.fit(&north)?;
    if spec.rate_hz != GATEWAY_RATE_HZ {
        return Err(SetupError::Rate(spec.rate_hz));
    }
    Service::new(spec, None, options)
}

/// A connected server. It answers `NOT_READY` until it is given its policy.
pub struct Server {
    _session: zenoh::Session,
    policy: SyncSender<Policy>,
    worker: thread::JoinHandle<()>,
}

impl Server {
    /// Waits for the router, however long that takes. A lost connection is made again.
    pub fn connect(environment: Environment, service: Service) -> Result<Self, zenoh::Error> {
        let session = zenoh::open(config(&environment.endpoint)?).wait()?;
        let service = Arc::new(service);
        let (jobs, queue) = mpsc::sync_channel(QUEUE);
        let desk = Arc::new(Desk {
            service: service.clone(),
            session: environment.session,
            north: Description::north(),
            jobs,
        });
        let (policy, loading) = mpsc::sync_channel(1);
        let worker = thread::Builder::new().spawn(move || work(&service, &queue, &loading))?;
        for operation in Operation::ALL {
            let desk = desk.clone();
            let queryable = session.declare_queryable(operation.key()).complete(true);
            queryable.callback(move |query| desk.receive(operation, query)).background().wait()?;
        }
        Ok(Self { _session: session, policy, worker })
    }

    /// Calls `on_ready` once inference is on offer. It returns only if the server has crashed.
    pub fn serve(self, policy: Policy, on_ready: impl FnOnce()) {
        if self.policy.send(policy).is_ok() {
            on_ready();
        }
        self.worker.join().ok();
    }
}

fn config(endpoint: &str) -> Result<zenoh::Config, zenoh::Error> {
    let retry = json!({ "period_init_ms": 100, "period_max_ms": 500, "period_increase_factor": 2 });
    let config = json!({
        "mode": "client",
        "connect": {
            "endpoints": [endpoint], "timeout_ms": -1, "exit_on_failure": false, "retry": retry,
        },
        "listen": { "endpoints": [] },
        "scouting": { "multicast": { "enabled": false }, "gossip": { "enabled": false } },
        "transport": { "shared_memory": { "enabled": false } },
    });
    zenoh::Config::from_json5(&config.to_string())
}

/// Where queries arrive.
struct Desk {
    service: Arc<Service>,
    session: String,
    north: Description,
    jobs: SyncSender<Job>,
}

struct Job {
    call: Call,
    /// None for a reset.
    question: Option<Question>,
}

struct Call {
    query: Query,
    operation: Operation,
    envelope: Envelope,
}

impl Desk {
    fn receive(&self, operation: Operation, query: Query) {
        let payload = query.payload().cloned().unwrap_or_default();
        let (request, parsed) = Value::parse_map(&payload.slices().collect::<Vec<_>>());
        let call = Call { query, operation, envelope: Envelope::of(&request) };
        let parsed = match payload.len() {
            ..=MAX_REQUEST_BYTES => parsed.map_err(Into::into),
            _ => Err(RequestError::TooLarge),
        };
        let question =
            parsed.and_then(|()| call.envelope.check(operation, &self.session)).and_then(|()| {
                (operation == Operation::Infer).then(|| self.read(&request)).transpose()
            });
        match question {
            Err(error) => call.refuse(error.into()),
            Ok(_) if operation == Operation::Metadata => {
                call.reply(call.envelope.metadata(&self.north, self.service.spec.chunk_steps()));
            }
            Ok(question) => match self.jobs.try_send(Job { call, question }) {
                Ok(()) => {}
                Err(TrySendError::Full(job)) => job.call.refuse(Error::Overloaded),
                Err(TrySendError::Disconnected(job)) => job.call.refuse(Refusal::Internal.into()),
            },
        }
    }

    fn read(&self, request: &Value<'_>) -> Result<Question, RequestError> {
        let observation = request::entry(request, "observation")?;
        messages::check_observation(observation)?;
        let mut question = self.service.read(observation)?;
        // The organiser chooses the text, and a bundle with only one task has no use for it.
        if self.service.options.prompt.is_some() || self.service.spec.tokens.has_one_task() {
            question.prompt = None;
        }
        Ok(question)
    }
}

impl Call {
    fn reply(&self, payload: Vec<u8>) {
        let reply = self.query.reply(self.operation.key(), payload);
        if let Err(error) = reply.encoding("application/msgpack").wait() {
            eprintln!("a reply to {} was lost: {error}", self.operation.name());
        }
    }

    fn refuse(&self, error: Error) {
        self.reply(self.envelope.error(&error));
    }
}

fn work(service: &Service, queue: &Receiver<Job>, loading: &Receiver<Policy>) {
    let (mut policy, mut episode) = (None, service.begin_episode());
    for Job { call, question } in queue {
        let patience = if question.is_none() { RESET_PATIENCE } else { Duration::ZERO };
        policy = policy.or_else(|| loading.recv_timeout(patience).ok());
        match (question, &mut policy) {
            (None, _) => {
                episode = service.begin_episode();
                call.reply(call.envelope.reset());
            }
            (Some(_), None) => call.refuse(Error::NotReady),
            (Some(question), Some(policy)) => {
                match service.answer(policy, &mut episode, &question) {
                    Ok(answer) => call.reply(call.envelope.actions(&answer)),
                    Err(refusal) => call.refuse(refusal.into()),
                }
            }
        }
    }
}
