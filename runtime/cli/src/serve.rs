use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;
use std::{env, io};

use clap::{Args, ValueEnum};
use origami_policy::Bundle;
use origami_serve::{Options, Service, challenge, openpi};
use origami_setup::Slots;
use serde_json::json;
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::model::ModelOptions;
use crate::report::{Failure, Report};

const DEFAULT_ADDRESS: ([u8; 4], u16) = ([127, 0, 0, 1], 8000);

#[derive(Args)]
pub struct Serve {
    /// A folder written by scripts/export-engine
    bundle: PathBuf,
    /// What the robot's software speaks
    #[arg(long, ignore_case = true)]
    protocol: Protocol,
    /// For openpi. Any address but loopback needs ORIGAMI_API_KEY [default: 127.0.0.1:8000]
    #[arg(long, value_name = "HOST:PORT", value_parser = resolve)]
    listen: Option<SocketAddr>,
    /// Send the network's own actions, with no smoothing and no limits
    #[arg(long)]
    raw: bool,
    #[command(flatten)]
    model: ModelOptions,
}

#[derive(Clone, Copy, ValueEnum)]
enum Protocol {
    /// origami-zenoh-v1, at ORIGAMI_ZENOH_ENDPOINT and for ORIGAMI_SESSION_ID
    Challenge,
    /// openpi's WebSocket server
    Openpi,
}

impl Serve {
    /// A server has no end to report at, so it hands its report to `on_ready`.
    pub fn execute(self, on_ready: impl FnOnce(Report)) -> Result<Report, Failure> {
        // There is nothing to save, and neither loading nor inference can be interrupted.
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register_conditional_shutdown(signal, 0, Arc::new(true.into()))
                .map_err(Failure::failed)?;
        }
        let _in_use = Slots::hold(&self.bundle)?;
        match self.protocol {
            Protocol::Challenge => self.challenge(on_ready),
            Protocol::Openpi => self.openpi(on_ready),
        }
    }

    fn challenge(&self, on_ready: impl FnOnce(Report)) -> Result<Report, Failure> {
        if self.listen.is_some() {
            return Err(Failure::refused("the challenge forbids listening, so drop --listen"));
        }
        let environment = challenge::Environment::read().map_err(Failure::refused)?;
        let bundle = Bundle::open(&self.bundle)?;
        let service =
            challenge::service(bundle.spec(), self.options()).map_err(Failure::refused)?;
        let mut report = self.report("challenge", &service);
        eprintln!("connecting to the router");
        let server = challenge::Server::connect(environment, service).map_err(Failure::failed)?;
        let policy = self.model.open_tested(&bundle)?;
        report.json["engine"] = policy.engine_name().into();
        server.serve(policy, || on_ready(report));
        Err(Failure::failed("the server has crashed"))
    }

    fn openpi(&self, on_ready: impl FnOnce(Report)) -> Result<Report, Failure> {
        let address = self.listen.unwrap_or(DEFAULT_ADDRESS.into());
        let api_key = env::var(openpi::KEY_VARIABLE).ok();
        let access = openpi::Access::new(address, api_key).map_err(Failure::refused)?;
        let bundle = Bundle::open(&self.bundle)?;
        let service = openpi::service(bundle.spec(), self.options()).map_err(Failure::refused)?;
        let mut report = self.report("openpi", &service);
        let policy = self.model.open_tested(&bundle)?;
        report.json["engine"] = policy.engine_name().into();

        let unavailable = |error| Failure::failed(format!("cannot listen on {address}: {error}"));
        let server = openpi::Server::bind(access, service, policy).map_err(unavailable)?;
        let address = server.address().map_err(unavailable)?;
        report.json["address"] = address.to_string().into();
        report.line("listening", format!("ws://{address}"));
        on_ready(report);
        server.serve()
    }

    fn options(&self) -> Options {
        Options { seed: self.model.seed, raw: self.raw, prompt: self.model.prompt.clone() }
    }

    fn report(&self, protocol: &str, service: &Service) -> Report {
        let mut report =
            Report::new(json!({ "protocol": protocol, "smoothed": service.smooths() }));
        report.line("serving", protocol);
        let actions = match (service.smooths(), self.raw) {
            (true, _) => "smoothed, and within North's ranges and speeds",
            (false, true) => "raw",
            (false, false) => "raw: the bundle is not North's, so its limits are unknown",
        };
        report.line("actions", actions);
        report
    }
}

fn resolve(address: &str) -> io::Result<SocketAddr> {
    address.to_socket_addrs()?.next().ok_or(io::ErrorKind::AddrNotAvailable.into())
}
