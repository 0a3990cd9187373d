//! The address of `--listen`, and binding it.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};

use anyhow::{Context, Result};

/// A port alone is on loopback. Any other address must be written out, and is never looked up.
pub fn parse_address(text: &str) -> Result<SocketAddr> {
    let text = text.trim().to_lowercase();
    let port = text.strip_prefix("localhost:").or(text.strip_prefix(':')).unwrap_or(&text);
    let on_loopback = port.parse().map(|port: u16| (Ipv4Addr::LOCALHOST, port).into());
    on_loopback.ok().or(text.parse().ok()).context(
        "give a port up to 65535, such as 9464, for this machine only; or an IP address and a port, such as \
         0.0.0.0:9464 or [::]:9464",
    )
}

pub fn bind(address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address).map_err(|error| {
        let fix = match error.kind() {
            ErrorKind::AddrInUse => "choose another port, or 0 for any that is free",
            ErrorKind::PermissionDenied => "choose a port above 1023",
            _ => "choose an address that `ip address` lists, or give only the port",
        };
        anyhow::anyhow!("cannot listen on {address}: {error}; {fix}")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_address_that_is_written_out_leaves_loopback() {
        for text in ["9464", ":9464", " LocalHost:9464 "] {
            assert_eq!(parse_address(text).unwrap().to_string(), "127.0.0.1:9464");
        }
        for text in ["0.0.0.0:80", "[::]:80"] {
            assert_eq!(parse_address(text).unwrap().to_string(), text);
        }
        for text in ["", ":", "65536", "0.0.0.0", "example:80", "http://127.0.0.1:80"] {
            assert!(parse_address(text).is_err(), "{text}");
        }
    }
}
