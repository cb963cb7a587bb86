//! One client's episode: metadata, then a reply to each observation, until an error ends it.

use std::io::{self, Read};
use std::net::{Shutdown, TcpStream};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use origami_policy::Policy;
use tungstenite::protocol::frame::coding::CloseCode;
use tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tungstenite::{Message, WebSocket};

use super::pool::Place;
use crate::request::RequestError;
use crate::service::{Answer, Episode, Refusal};
use crate::value::Value;
use crate::{MAX_REQUEST_BYTES, Service};

/// How long a refused client may go on sending. Closing under it would discard our error.
const LINGER: Duration = Duration::from_secs(5);

pub struct Connection<'a> {
    socket: WebSocket<&'a TcpStream>,
    service: &'a Service,
    policy: &'a Mutex<Policy>,
    episode: Episode,
}

impl<'a> Connection<'a> {
    pub fn new(stream: &'a TcpStream, service: &'a Service, policy: &'a Mutex<Policy>) -> Self {
        let config = WebSocketConfig::default()
            .max_message_size(Some(MAX_REQUEST_BYTES))
            .max_frame_size(Some(MAX_REQUEST_BYTES));
        let socket = WebSocket::from_raw_socket(stream, Role::Server, Some(config));
        Self { socket, service, policy, episode: service.begin_episode() }
    }

    pub fn converse(mut self, place: &Place) -> tungstenite::Result<()> {
        self.socket.send(Message::binary(self.metadata()))?;
        let mut previous_total = None;
        loop {
            let bytes = match self.socket.read() {
                Ok(Message::Binary(bytes)) => bytes,
                Ok(Message::Text(_)) => return self.refuse("a request must be a binary message"),
                // The library answers pings and closes by itself.
                Ok(_) => continue,
                Err(tungstenite::Error::Capacity(_)) => return self.refuse(RequestError::TooLarge),
                Err(error) => return Err(error),
            };
            let started = Instant::now();
            place.mark_active();
            match self.answer(&bytes) {
                Ok(answer) => self.socket.send(Message::binary(reply(&answer, previous_total)))?,
                Err(refusal) => return self.refuse(refusal),
            }
            previous_total = Some(started.elapsed());
        }
    }

    fn metadata(&self) -> Vec<u8> {
        let spec = &self.service.spec;
        let prompts = spec.tokens.prompts.iter().map(|prompt| Value::text(&prompt.text));
        Value::map([
            ("action_horizon", Value::count(spec.chunk_steps())),
            ("action_dim", Value::count(spec.actions.channels())),
            ("rate_hz", Value::Float(spec.rate_hz)),
            ("smoothed", Value::Bool(self.service.smooths())),
            ("prompts", Value::List(prompts.collect())),
        ])
        .encode()
    }

    fn answer(&mut self, bytes: &[u8]) -> Result<Answer, Refusal> {
        let (request, parsed) = Value::parse_map(&[bytes]);
        parsed.map_err(RequestError::from)?;
        let question = self.service.read(&request)?;
        // The lock is never held while a socket is read or written.
        let mut policy = self.policy.lock().map_err(|_| Refusal::Internal)?;
        self.service.answer(&mut policy, &mut self.episode, &question)
    }

    fn refuse(mut self, cause: impl ToString) -> tungstenite::Result<()> {
        self.socket.send(Message::text(cause.to_string()))?;
        let reason = "the previous message has the cause".into();
        self.socket.close(Some(CloseFrame { code: CloseCode::Error, reason }))?;
        let stream = self.socket.into_inner();
        stream.shutdown(Shutdown::Write)?;
        stream.set_read_timeout(Some(LINGER))?;
        let deadline = Instant::now() + LINGER;
        while Instant::now() < deadline && io::copy(&mut stream.take(1 << 20), &mut io::sink())? > 0
        {
        }
        Ok(())
    }
}

/// The client slices every array in a reply by step, so only the actions are one.
fn reply(answer: &Answer, previous_total: Option<Duration>) -> Vec<u8> {
    let infer = ("infer_ms", Value::Float(answer.infer_ms));
    let total = previous_total.map(|t| ("prev_total_ms", Value::Float(t.as_secs_f64() * 1e3)));
    Value::map([
        ("actions", answer.actions()),
        ("replan_steps", Value::count(answer.replan_steps)),
        ("policy_timing", Value::map([infer.clone()])),
        ("server_timing", Value::map([infer].into_iter().chain(total))),
    ])
    .encode()
}
