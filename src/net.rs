//! Questions about the hosts that users and browsers name.

use std::net::IpAddr;

/// `host` has no port.
pub fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}
