//! Recognises host names that mean this machine.

use std::net::IpAddr;

/// Whether `host` is `localhost` or a loopback address. It must not include a port.
pub fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}
