//! Conversations with a hand over TCP.

use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use crate::Error;
use crate::wire::{self, FaultCode, Frame, JOINTS, Order, Refusal, Serial, WireError, parameter};
use crate::wire::{POSITION_MODE, SDK_SOURCE, TouchReply, TouchRequest};

const TIMEOUT: Duration = Duration::from_secs(1);

/// A connection to the control port. The hand serves one client and drops it for the next, so we
/// connect for each job and hold nothing that a restart could break.
pub struct Client {
    stream: TcpStream,
    address: SocketAddr,
}

impl Client {
    /// Connects, and makes sure that this is the hand with `serial`.
    pub fn connect(address: SocketAddr, serial: Serial) -> Result<Self, Error> {
        let stream = dial(address).map_err(|cause| Error::Link { address, cause })?;
        let client = Self { stream, address };
        if !client.is(Order::READY)? {
            return Err(Error::NotReady);
        }
        let actual = client.ask(Order::SERIAL, &[])?;
        let actual = String::from_utf8_lossy(&actual).trim_end_matches('\0').to_owned();
        if Serial::new(&actual) != Some(serial) {
            return Err(Error::Serial { serial: serial.to_string(), actual, address });
        }
        Ok(client)
    }

    /// Asks a question whose answer is yes or no.
    pub fn is(&self, order: Order) -> Result<bool, Error> {
        Ok(self.ask(order, &[])? == [1])
    }

    /// Has the hand send its joints.
    pub fn stream_joints(&self) -> Result<(), Error> {
        if !self.is(Order::GET_STREAM)? {
            self.ask(Order::SET_STREAM, &[1])?;
        }
        Ok(())
    }

    /// A parameter that has a value for each joint.
    pub fn per_joint(&self, parameter: [u8; 2]) -> Result<[f32; JOINTS], Error> {
        let reply = self.ask(Order::GET_PARAMETER, &parameter)?;
        let bytes = wire::exactly::<{ 4 * JOINTS }>(&reply).map_err(|cause| self.broken(cause))?;
        Ok(std::array::from_fn(|joint| f32::from_be_bytes(bytes.as_chunks().0[joint])))
    }

    /// The vendor's start-up sequence. A running hand refuses settings, so it is stopped first.
    pub fn start(&self, speed: f32, current: f32) -> Result<(), Error> {
        self.ask(Order::SET_RUNNING, &[0])?;
        self.ask(Order::SET_MODE, &[POSITION_MODE])?;
        self.ask(Order::SET_PARAMETER, &[&parameter::SPEED[..], &speed.to_be_bytes()].concat())?;
        self.ask(Order::SET_CURRENT, &current.to_be_bytes())?;
        self.ask(Order::SET_SOURCE, &[SDK_SOURCE])?;
        self.ask(Order::SET_RUNNING, &[1]).map(drop)
    }

    /// The first serious fault that stands, or code 0.
    pub fn fault(&self) -> Result<FaultCode, Error> {
        let reply = self.ask(Order::FAULTS, &[])?;
        let entries = reply.as_chunks::<6>().0.iter();
        let mut codes = entries.map(|&[high, low, ..]| FaultCode(u16::from_be_bytes([high, low])));
        Ok(codes.find(|code| code.is_serious()).unwrap_or_default())
    }

    /// Clears the faults, which leaves the hand stopped.
    pub fn clear_faults(&self) -> Result<(), Error> {
        self.ask(Order::CLEAR_FAULTS, &[0; 4]).map(drop)
    }

    fn ask(&self, order: Order, payload: &[u8]) -> Result<Vec<u8>, Error> {
        let exchange = || {
            let request = Frame { order, result: 0, payload: payload.into() };
            std::io::Write::write_all(&mut &self.stream, &request.encode())?;
            let reply = Frame::read(&self.stream)?;
            wire::expect(reply.order == order, "command").map(|()| reply)
        };
        match exchange().map_err(|cause| self.broken(cause))? {
            Frame { result: 0, payload, .. } => Ok(payload),
            Frame { result, .. } => Err(Error::Refused { order, refusal: Refusal(result) }),
        }
    }

    fn broken(&self, cause: WireError) -> Error {
        Error::Link { address: self.address, cause }
    }
}

/// Takes every fingertip's present load as its zero.
pub fn tare(address: SocketAddr) -> Result<(), Error> {
    let exchange = || {
        let stream = dial(address)?;
        wire::write_message(&stream, &TouchRequest::tare())?;
        wire::read_message(&stream)
    };
    match exchange().map_err(|cause| Error::Link { address, cause })? {
        TouchReply { ret_code: 0, .. } => Ok(()),
        TouchReply { ret_code, msg } => Err(Error::Tare(format!("{msg} (code {ret_code})"))),
    }
}

fn dial(address: SocketAddr) -> Result<TcpStream, WireError> {
    let stream = TcpStream::connect_timeout(&address, TIMEOUT)?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.set_write_timeout(Some(TIMEOUT))?;
    Ok(stream)
}
