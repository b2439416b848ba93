//! `rucx perf`: times the engine between two processes, with no MPI.

mod aligned;
mod case;
mod client;
mod error;
mod plot;
mod server;
mod table;
mod window;

use std::io::{self, IsTerminal, Read, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rucx::{Endpoint, Worker};

use self::case::{Case, Test};
pub use self::error::Error;

#[derive(clap::Args)]
pub struct Options {
    /// What to time [default: all]
    #[arg(value_enum)]
    tests: Vec<Test>,

    /// Message sizes, of up to 1g; atomics always have 8 bytes
    #[arg(long, value_delimiter = ',', default_value = "8,64,512,4k,32k,256k,2m")]
    #[arg(value_parser = case::parse_size)]
    sizes: Vec<usize>,

    /// About how many seconds to spend on each figure
    #[arg(long, value_name = "SECONDS", default_value = "0.2", value_parser = parse_time)]
    time: Duration,

    /// Print comma-separated values in place of the table
    #[arg(long)]
    csv: bool,

    /// Also draw latency and bandwidth against size, into a new SVG file
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,

    /// Time against the host that listens there, in place of a process on this one
    #[arg(long, value_name = "HOST:PORT")]
    connect: Option<String>,

    /// Serve the first host that connects, which chooses what is timed; beyond loopback, both need
    /// RUCX_SECRET_FILE
    #[arg(long, value_name = "HOST:PORT", exclusive = true)]
    listen: Option<String>,

    /// Serve the parent process, whose address is on standard input.
    #[arg(long, hide = true, exclusive = true)]
    partner: bool,
}

fn parse_time(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.strip_suffix('s').unwrap_or(text).parse().ok();
    (seconds.filter(|seconds| (0.001..=3600.0).contains(seconds)))
        .map(Duration::from_secs_f64)
        .ok_or("it must be from 0.001 to 3600 seconds")
}

/// Two processes of one host need no port on a real network, unless the user has chosen devices or links.
fn local_worker() -> Result<Worker, Error> {
    let has_devices = ["RUCX_DEVICES", "UCX_NET_DEVICES"].map(std::env::var_os) != [None, None];
    let wants_verbs =
        std::env::var("RUCX_TLS").is_ok_and(|tls| tls.to_lowercase().contains("verbs"));
    let loopback = (!has_devices && !wants_verbs).then_some(("devices", "lo"));
    Ok(Worker::with_parameters(loopback.as_slice())?)
}

/// It does not outlive a run that fails.
struct Partner(Child);

impl Drop for Partner {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Partner {
    /// Returns the partner's address too.
    fn start(worker: &Worker) -> io::Result<(Self, Vec<u8>)> {
        let mut command = Command::new(std::env::current_exe()?);
        command
            .args(["perf", "--partner"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut partner = Self(command.spawn()?);
        let pipes = partner.0.stdin.take().zip(partner.0.stdout.take());
        let (input, output) = pipes.expect("both were piped");
        write_address(input, worker)?;
        Ok((partner, read_address(output)?))
    }
}

fn write_address(mut pipe: impl Write, worker: &Worker) -> io::Result<()> {
    pipe.write_all(&(worker.address().len() as u16).to_le_bytes())?;
    pipe.write_all(worker.address())?;
    pipe.flush()
}

fn read_address(mut pipe: impl Read) -> io::Result<Vec<u8>> {
    let mut len = [0; 2];
    pipe.read_exact(&mut len)?;
    let mut address = vec![0; u16::from_le_bytes(len).into()];
    pipe.read_exact(&mut address)?;
    Ok(address)
}

pub fn run(options: &Options) -> Result<(), Error> {
    if options.partner {
        let worker = local_worker()?;
        let parent = read_address(io::stdin()).map_err(Error::Partner)?;
        write_address(io::stdout(), &worker).map_err(Error::Partner)?;
        return server::serve(&worker, &worker.connect(&parent)?);
    }
    if let Some(address) = &options.listen {
        let worker = Worker::new()?;
        let mut listener = worker.listen(address)?;
        eprintln!("rucx: waiting at {}", listener.local_addr());
        let client = listener.accept()?;
        drop(listener);
        return server::serve(&worker, &client);
    }
    if let Some(path) = options.plot.as_ref().filter(|path| path.exists()) {
        return Err(Error::PlotExists(path.clone()));
    }
    if let Some(address) = &options.connect {
        let worker = Worker::new()?;
        return measure(&worker, &worker.dial(address)?, options);
    }
    let worker = local_worker()?;
    let (mut partner, address) = Partner::start(&worker).map_err(Error::Partner)?;
    measure(&worker, &worker.connect(&address)?, options)?;
    partner.0.wait().map(drop).map_err(Error::Partner)
}

fn measure(worker: &Worker, server: &Endpoint, options: &Options) -> Result<(), Error> {
    let (cases, mut rows) = (Case::list(&options.tests, &options.sizes), Vec::new());
    let show = |text: &str| {
        if io::stderr().is_terminal() {
            eprint!("\r\x1b[K{text}");
        }
    };
    for (done, &case) in cases.iter().enumerate() {
        show(&format!(
            "[{}/{}] {} of {} bytes",
            done + 1,
            cases.len(),
            case.test,
            case.size
        ));
        let row = client::measure(worker, server, case, options.time);
        show("");
        rows.push(row?);
    }
    client::dismiss(worker, server)?;
    let text = if options.csv {
        table::csv(&rows)
    } else {
        table::aligned(&rows)
    };
    io::stdout()
        .write_all(text.as_bytes())
        .map_err(Error::Output)?;
    let Some(path) = &options.plot else {
        return Ok(());
    };
    plot::write(&rows, path).map_err(|cause| Error::Plot(path.clone(), cause))
}
