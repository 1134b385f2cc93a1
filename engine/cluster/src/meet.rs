//! Connects every process to every other. timely's own start-up would wait for ever, and print.

use std::{
    hash::BuildHasher,
    io::{self, Read, Write},
    net::{TcpListener, TcpStream},
    thread,
    time::{Duration, Instant},
};

use foldhash::quality::FixedState;
use socket2::{SockRef, TcpKeepalive};
use weirline::{millis, secs};
use weirline_operators::key_group;

use crate::{Cluster, Error};

const MAGIC: [u8; 8] = *b"weirline";
const RETRY: Duration = millis(20);
/// How long a caller has to say who it is.
const GREETING: Duration = secs(5);

/// Key groups may differ between builds and platforms, so the greeting covers a sample of them.
fn job_digest(shape: &str) -> u64 {
    FixedState::default().hash_one((shape, key_group(&1_u64), key_group(&(shape, 2_usize))))
}

/// A socket to each other process. Each calls those before it, and is called by those after.
pub(crate) fn meet(cluster: &Cluster, shape: &str) -> Result<Vec<Option<TcpStream>>, Error> {
    let Cluster { ref hosts, process: own, patience, .. } = *cluster;
    let (start, job) = (Instant::now(), job_digest(shape));
    let left = |process: usize| {
        let left = patience.checked_sub(start.elapsed()).filter(|left| !left.is_zero());
        left.ok_or(Error::Absent { process, address: hosts[process], waited: patience })
    };
    let listener =
        TcpListener::bind(hosts[own]).map_err(|error| Error::Listen(hosts[own], error))?;
    listener.set_nonblocking(true)?;

    let mut sockets = Vec::from_iter(hosts.iter().map(|_| None));
    while let Some(missing) = (0..hosts.len()).find(|&at| at != own && sockets[at].is_none()) {
        let left = left(missing)?;
        let (greeted, expected) = if missing < own {
            let socket = TcpStream::connect_timeout(&hosts[missing], left);
            (socket.and_then(|socket| greet(socket, own, job, left)), missing..missing + 1)
        } else {
            let wait = left.min(GREETING);
            (listener.accept().and_then(|it| greet(it.0, own, job, wait)), missing..hosts.len())
        };
        match greeted {
            Ok((socket, [process, its_job])) => {
                let at = usize::try_from(process).ok().filter(|at| expected.contains(at));
                let at = at.filter(|&at| its_job == job && sockets[at].is_none());
                sockets[at.ok_or(Error::Mismatch(process))?] = Some(keep_alive(socket)?);
            }
            // Nobody is there yet, or somebody who is not a peer.
            Err(_) => thread::sleep(RETRY),
        }
    }
    Ok(sockets)
}

/// Tells the other end this process's number and job, and gives its answer.
fn greet(
    mut socket: TcpStream,
    own: usize,
    job: u64,
    wait: Duration,
) -> io::Result<(TcpStream, [u64; 2])> {
    socket.set_nonblocking(false)?;
    socket.set_read_timeout(Some(wait))?;
    socket.write_all([MAGIC, (own as u64).to_le_bytes(), job.to_le_bytes()].as_flattened())?;
    let mut answer = [[0; 8]; 3];
    socket.read_exact(answer.as_flattened_mut())?;
    // TCP can connect a socket to itself when nobody listens on a local port.
    if answer[0] != MAGIC || socket.local_addr()? == socket.peer_addr()? {
        return Err(io::ErrorKind::InvalidData.into());
    }
    socket.set_read_timeout(None)?;
    Ok((socket, [answer[1], answer[2]].map(u64::from_le_bytes)))
}

/// A machine that loses power closes nothing, so the system is asked to probe the link.
fn keep_alive(socket: TcpStream) -> io::Result<TcpStream> {
    socket.set_nodelay(true)?;
    let options = SockRef::from(&socket);
    options.set_tcp_keepalive(&TcpKeepalive::new().with_time(secs(10)).with_interval(secs(5)))?;
    #[cfg(target_os = "linux")]
    options.set_tcp_user_timeout(Some(secs(60)))?;
    Ok(socket)
}
