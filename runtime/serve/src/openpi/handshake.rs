//! The HTTP request that opens a connection: a health check, a refusal or an upgrade.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{IpAddr, TcpStream};

use subtle::ConstantTimeEq;
use tungstenite::handshake::derive_accept_key;
use tungstenite::http::Uri;

const MAX_HEAD_BYTES: u64 = 16 << 10;
const MAX_HEADERS: usize = 64;

/// Answers the request. True if the connection is now a WebSocket.
pub fn answer(mut stream: &TcpStream, api_key: Option<&str>) -> io::Result<bool> {
    // A client sends nothing more until it is answered, so the buffer takes no later bytes.
    let mut reader = BufReader::new(stream.take(MAX_HEAD_BYTES));
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") && reader.read_until(b'\n', &mut head)? > 0 {}

    let decision = decide(&head, api_key);
    let response = match &decision {
        Ok(accept) => format!(
            "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\
             Sec-WebSocket-Accept: {accept}\r\n\r\n"
        ),
        Err((status, body)) => format!(
            "HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {}\r\n\
             Connection: close\r\n\r\n{body}",
            body.len()
        ),
    };
    stream.write_all(response.as_bytes())?;
    Ok(decision.is_ok())
}

/// The key that accepts the upgrade, or else a status and a body.
fn decide(head: &[u8], api_key: Option<&str>) -> Result<String, (&'static str, &'static str)> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    if !request.parse(head).is_ok_and(|status| status.is_complete()) {
        return Err(("400 Bad Request", "The request is malformed or too long\n"));
    }
    if request.path == Some("/healthz") {
        return Err(("200 OK", "OK\n"));
    }
    let header = |name: &str| {
        let header = request.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
        header.map(|header| header.value)
    };
    match api_key {
        Some(key) => {
            let given = header("Authorization").and_then(|value| value.strip_prefix(b"Api-Key "));
            if !bool::from(given.unwrap_or_default().ct_eq(key.as_bytes())) {
                return Err(("401 Unauthorized", "Send `Authorization: Api-Key <key>`\n"));
            }
        }
        // Any page in a browser on this machine can reach loopback.
        None if header("Origin").is_some_and(|origin| !is_local(origin)) => {
            return Err(("403 Forbidden", "A page from another host needs an API key\n"));
        }
        None => {}
    }
    let upgrades = header("Upgrade").is_some_and(|to| to.eq_ignore_ascii_case(b"websocket"));
    match header("Sec-WebSocket-Key") {
        Some(key) if upgrades && request.method == Some("GET") => Ok(derive_accept_key(key)),
        _ => Err(("426 Upgrade Required", "This is a WebSocket server\n")),
    }
}

fn is_local(origin: &[u8]) -> bool {
    let Ok(origin) = Uri::try_from(origin) else { return false };
    let host = origin.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
