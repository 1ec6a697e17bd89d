//! What a runtime publishes of its service time and requests.

use crate::net::{echo_server, round_trip};
use crate::script::Daemon;
use crate::{backends, wait_until};
use cotenant_abi::RequestUnit;
use cotenant_base::Nanos;
use cotenant_runtime::{Runtime, blocking, net, request_done, sleep};
use std::net::TcpStream;
use std::time::{Duration, Instant};

fn on(runtime: &Runtime, work: impl FnOnce() + Send + 'static) {
    runtime.spawn(work).unwrap().join().unwrap();
}

#[test]
fn requests_are_turns_until_there_is_a_send_and_sends_until_there_is_a_report() {
    for backend in backends() {
        let start = || (Runtime::current().unwrap(), echo_server(1));
        let (daemon, (runtime, address)) = Daemon::start(1, Some(backend), start);
        let unit = || daemon.region.header().unit();
        let requests = || daemon.slot(0).output.requests();
        let nap = || (0..20).for_each(|_| sleep(Duration::from_micros(200)));

        on(&runtime, nap);
        wait_until("the turns count", || requests() >= 20);
        assert_eq!(unit(), RequestUnit::Turn);

        let stream = TcpStream::connect(address).unwrap();
        round_trip(&stream, 0);
        // With one worker, the server has counted its send once another thread has run.
        on(&runtime, nap);
        let before = requests();
        (0..30).for_each(|value| round_trip(&stream, value));
        on(&runtime, move || {
            let socket = net::UdpSocket::bind("127.0.0.1:0").unwrap();
            socket.send_to(b"x", socket.local_addr().unwrap()).unwrap();
            nap();
        });
        request_done();
        assert_eq!((unit(), requests() - before), (RequestUnit::Send, 31));

        on(&runtime, || {
            (0..7).for_each(|_| request_done());
            blocking(request_done);
        });
        round_trip(&stream, 0);
        on(&runtime, nap);
        assert_eq!((unit(), requests() - before), (RequestUnit::Report, 38));
    }
}

#[test]
fn service_time_is_what_threads_run_and_not_what_they_sleep() {
    let (daemon, runtime) = Daemon::start(1, None, || Runtime::current().unwrap());
    let (work, rest) = (Duration::from_millis(2), Duration::from_millis(20));
    wait_until("a request costs its work alone", || {
        let before = daemon.slot(0).output.time();
        on(&runtime, move || {
            sleep(rest);
            let start = Instant::now();
            while start.elapsed() < work {}
            request_done();
        });
        (Nanos::from(work / 2)..rest.into()).contains(&(daemon.slot(0).output.time() - before))
    });
}
