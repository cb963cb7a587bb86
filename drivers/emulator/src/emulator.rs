//! The loop that runs the world and every device.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use origami_link::lock;
use origami_wave::wire::Side;

use crate::load_cell::LoadCell;
use crate::network::{Network, Route};
use crate::north::North;
use crate::wave::{self, CONTROL_PORTS, Hand};
use crate::world::World;
use crate::{CONTROL_PORT, Error, Flaws, Layout, Settings, Status, TARE_PORTS, remote};

/// The period of a hand's joint packets, and so the resolution of every delay.
const STEP: Duration = Duration::from_millis(2);

/// Devices whose ports are open.
pub struct Emulator {
    layout: Layout,
    world: Arc<Mutex<World>>,
    network: Network,
    north: Option<North>,
    hands: Vec<Hand>,
    load_cell: Option<LoadCell>,
    listeners: Vec<(TcpListener, Service)>,
}

/// What a TCP port is for.
#[derive(Clone, Copy)]
enum Service {
    Remote,
    Control(Side),
    Touch(Side),
}

impl Emulator {
    /// Opens every port. Nothing is sent or answered before [`run`](Self::run).
    pub fn open(settings: Settings, flaws: Flaws) -> Result<Self, Error> {
        let sides = settings.layout.direct_hands();
        let hand_services = sides.iter().flat_map(|&side| {
            let index = side as usize;
            [
                (CONTROL_PORTS[index], Service::Control(side)),
                (TARE_PORTS[index], Service::Touch(side)),
            ]
        });
        let listen = |(port, service)| {
            let address = SocketAddr::from((settings.address, port));
            let listener =
                TcpListener::bind(address).map_err(|cause| Error::Listen { address, cause })?;
            listener.set_nonblocking(true)?;
            Ok::<_, Error>((listener, service))
        };
        let services = hand_services.chain([(CONTROL_PORT, Service::Remote)]);
        Ok(Self {
            layout: settings.layout,
            listeners: services.map(listen).collect::<Result<_, _>>()?,
            north: (settings.layout != Layout::Hand).then(|| North::open(settings)).transpose()?,
            hands: sides
                .iter()
                .map(|&side| Hand::open(side, settings))
                .collect::<Result<_, _>>()?,
            load_cell: settings.load_cell.map(LoadCell::open).transpose()?,
            network: Network::new(settings.seed),
            world: Arc::new(Mutex::new(World::new(settings.seed, flaws))),
        })
    }

    /// The load cell's serial port, if there is one.
    pub fn load_cell_port(&self) -> Option<String> {
        self.load_cell.as_ref()?.path()
    }

    /// Runs on the calling thread until `stop` is set.
    pub fn run(mut self, stop: &AtomicBool) -> Result<Status, Error> {
        let mut due = Instant::now();
        while !stop.load(Ordering::Relaxed) {
            self.step()?;
            for (listener, service) in &self.listeners {
                if let Ok((stream, _)) = listener.accept() {
                    self.serve(stream, *service)?;
                }
            }
            due = (due + STEP).max(Instant::now());
            thread::sleep(due - Instant::now());
        }
        Ok(lock(&self.world).status())
    }

    fn step(&mut self) -> Result<(), Error> {
        let (world, network) = (&mut *lock(&self.world), &mut self.network);
        world.step();
        self.north.iter_mut().try_for_each(|north| north.step(world, network))?;
        self.hands.iter_mut().for_each(|hand| hand.step(world, network));
        self.load_cell.iter_mut().for_each(|cell| cell.step(world, network));
        let hand = |side| self.hands.iter().filter(move |hand| hand.side == side);
        for (route, bytes) in network.arrivals(world.now) {
            match (route, &self.north) {
                (Route::FromHand(side, port), _) => hand(side).for_each(|it| it.emit(port, &bytes)),
                (Route::ToHand(side), _) => hand(side).for_each(|it| it.obey(world, &bytes)),
                (_, Some(north)) => north.deliver(world, route, bytes),
                (_, None) => {}
            }
        }
        Ok(())
    }

    fn serve(&self, stream: TcpStream, service: Service) -> Result<(), Error> {
        let (world, layout) = (Arc::clone(&self.world), self.layout);
        // However a conversation ends, that is the client's business.
        thread::Builder::new().spawn(move || match service {
            Service::Remote => drop(remote::serve(stream, &world, layout)),
            Service::Control(side) => drop(wave::serve_control(stream, &world, side)),
            Service::Touch(side) => drop(wave::serve_touch(stream, &world, side)),
        })?;
        Ok(())
    }
}

/// Says when a stream's next message is due. Beats that were missed are skipped.
pub struct Metronome {
    rate_hz: u32,
    pub count: u64,
}

impl Metronome {
    pub fn new(rate_hz: u32) -> Self {
        Self { rate_hz, count: 0 }
    }

    pub fn is_due(&mut self, now: Duration) -> bool {
        let count = (now * self.rate_hz).as_secs() + 1;
        std::mem::replace(&mut self.count, count) != count
    }
}
