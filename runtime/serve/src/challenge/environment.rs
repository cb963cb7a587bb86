use std::env;
use std::net::Ipv6Addr;
use std::num::NonZeroU16;

const ENDPOINT: &str = "ORIGAMI_ZENOH_ENDPOINT";
const SESSION: &str = "ORIGAMI_SESSION_ID";

/// What the organiser tells a submission. Neither value may be logged.
pub struct Environment {
    pub(super) endpoint: String,
    pub(super) session: String,
}

impl Environment {
    /// Reads `ORIGAMI_ZENOH_ENDPOINT` and `ORIGAMI_SESSION_ID`.
    pub fn read() -> Result<Self, EnvironmentError> {
        let endpoint = env::var(ENDPOINT).ok().filter(|endpoint| is_endpoint(endpoint));
        let session = env::var(SESSION).ok().filter(|session| !session.is_empty());
        Ok(Self {
            endpoint: endpoint.ok_or(EnvironmentError::Endpoint)?,
            session: session.ok_or(EnvironmentError::Session)?,
        })
    }
}

/// Stricter than Zenoh, whose endpoints can also carry settings.
fn is_endpoint(text: &str) -> bool {
    let Some((host, port)) = text.strip_prefix("tcp/").and_then(|rest| rest.rsplit_once(':'))
    else {
        return false;
    };
    let in_name = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
    let is_host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(address) => address.parse::<Ipv6Addr>().is_ok(),
        None => !host.is_empty() && host.chars().all(in_name),
    };
    is_host && !port.starts_with('+') && port.parse::<NonZeroU16>().is_ok()
}

/// Which variable is absent or malformed.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum EnvironmentError {
    #[error("{ENDPOINT} must be set to tcp/HOST:PORT, with an IPv6 address in brackets")]
    Endpoint,
    #[error("{SESSION} must be set, and not empty")]
    Session,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_is_tcp_a_host_and_a_port_and_nothing_else() {
        for good in ["tcp/127.0.0.1:1", "tcp/zenoh-router_1.test:65535", "tcp/[::1]:7447"] {
            assert!(is_endpoint(good), "{good}");
        }
        let bad =
            ["udp/a:1", "tcp/a", "tcp/:1", "tcp/a:0", "tcp/a:65536", "tcp/::1:7", "tcp/a b:1"];
        for bad in bad.into_iter().chain(["tcp/[a]:1", "tcp/a:1#iface=eth0", "tcp/a?x=y:1"]) {
            assert!(!is_endpoint(bad), "{bad}");
        }
    }
}
