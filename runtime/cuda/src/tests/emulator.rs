//! A device that runs the kernels' own source on the CPU. See `emulator.h`.

use std::collections::{HashMap, HashSet};
use std::ffi::{CStr, CString, c_char};
use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::{array, env, fs, slice};

use libloading::Library;
use memmap2::MmapMut;
use sha2::{Digest, Sha256};

use super::numbers::{decode, encode, multiply};
use crate::Error;
use crate::device::{Address, Chip, Device, Format, Graph, Pinned};
use crate::step::{Argument, Kernel, Launch, Product, Slot, Step, TileMap, Work};

const FLAGS: &str = "-x c++ -std=c++17 -O2 -shared -fPIC -fvisibility=hidden -fno-gnu-unique \
    -fno-strict-aliasing -fcf-protection=none -fsanitize=alignment \
    -fsanitize-undefined-trap-on-error";

pub struct Emulator {
    chip: Chip,
    allocations: Vec<Guarded>,
    pinned: Vec<Guarded>,
    graphs: Vec<Vec<Step>>,
    tried: HashSet<Kernel>,
    /// Counts its graphs, for a test that has handed it over.
    pub recordings: Arc<AtomicUsize>,
}

impl Emulator {
    pub fn new(chip: Chip) -> Self {
        Self {
            chip,
            allocations: Vec::new(),
            pinned: Vec::new(),
            graphs: Vec::new(),
            tried: HashSet::new(),
            recordings: Arc::default(),
        }
    }

    /// The first values of an allocation. cuBLASLt assumes the alignment of a whole one.
    fn array(&mut self, address: Address, count: usize, format: Format) -> &mut [u8] {
        let whole = self.allocations.iter_mut().find(|memory| memory.address() == address);
        &mut whole.expect("an operand starts an allocation").bytes()[..count * format.bytes()]
    }

    fn perform(&mut self, step: &Step) -> Result<(), Error> {
        match &step.work {
            Work::Product(product) => self.multiply(*product),
            Work::Launch(launch) => {
                assert!(launch.kernel.shared_bytes <= self.chip.shared_bytes, "{}", step.label);
                emulate(launch).map_err(|cause| Error::Cuda { action: step.label, cause })?;
            }
        }
        Ok(())
    }

    fn multiply(&mut self, product @ Product { weight, input, rows, output }: Product) {
        assert!(weight.inputs % 16 == 0 && weight.outputs % 16 == 0, "{}", product.shape());
        let mut read = |address, rows| {
            decode(self.array(address, rows * weight.inputs, weight.format), weight.format)
        };
        let mut sums =
            multiply(&read(input, rows), &read(weight.address, weight.outputs), weight.inputs);
        sums.iter_mut().for_each(|sum| *sum *= weight.product_scale());
        self.array(output, sums.len(), Format::Bf16).copy_from_slice(&encode(&sums, Format::Bf16));
    }
}

impl Device for Emulator {
    fn chip(&self) -> Chip {
        self.chip
    }

    fn allocate(&mut self, bytes: usize) -> Result<Address, Error> {
        assert!(bytes > 0, "the driver refuses an empty allocation");
        self.allocations.push(Guarded::new(bytes));
        Ok(self.allocations[self.allocations.len() - 1].address())
    }

    fn allocated_bytes(&self) -> u64 {
        self.allocations.iter().map(|memory| memory.length as u64).sum()
    }

    fn write(&mut self, to: Address, bytes: &[u8]) -> Result<(), Error> {
        let offset = |memory: &Guarded| to.0.wrapping_sub(memory.address().0) as usize;
        let memory = self.allocations.iter_mut().find(|memory| offset(memory) < memory.length);
        let memory = memory.expect("the driver writes only to an allocation");
        let start = offset(memory);
        memory.bytes()[start..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    fn pin(&mut self, bytes: usize) -> Result<Pinned, Error> {
        let index = self.pinned.len();
        self.pinned.push(Guarded::new(bytes));
        Ok(Pinned { index, address: self.pinned[index].address() })
    }

    fn host_view(&mut self, pinned: Pinned) -> &mut [u8] {
        self.pinned[pinned.index].bytes()
    }

    fn record(&mut self, steps: &[Step]) -> Result<Graph, Error> {
        // As on a GPU, the memory must be fit for a trial run. Once is enough for each kernel.
        for step in steps {
            if let Work::Launch(launch) = &step.work
                && self.tried.insert(launch.kernel.clone())
            {
                self.perform(step)?;
            }
        }
        self.graphs.push(steps.into());
        self.recordings.fetch_add(1, Ordering::Relaxed);
        Ok(Graph(self.graphs.len() - 1))
    }

    fn run(&mut self, graph: Graph) -> Result<(), Error> {
        self.graphs[graph.0].clone().iter().try_for_each(|step| self.perform(step))
    }
}

/// Zeroed memory that ends where a page that cannot be touched begins. Another lies before it.
struct Guarded {
    map: MmapMut,
    start: usize,
    length: usize,
}

impl Guarded {
    const GUARD: usize = 1 << 20;

    fn new(length: usize) -> Self {
        let end = Self::GUARD + length.next_multiple_of(Self::GUARD);
        let mut map = MmapMut::map_anon(end + Self::GUARD).unwrap();
        for guard in [0, end] {
            // SAFETY: the range is whole pages of this map, and no slice of them is ever used.
            let status =
                unsafe { libc::mprotect(map.as_mut_ptr().add(guard).cast(), Self::GUARD, 0) };
            assert_eq!(status, 0);
        }
        Self { map, start: end - length.next_multiple_of(16), length }
    }

    fn address(&self) -> Address {
        Address((self.map.as_ptr() as usize + self.start) as u64)
    }

    fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: this is the part of the map that lies between the guards.
        unsafe { slice::from_raw_parts_mut(self.map.as_mut_ptr().add(self.start), self.length) }
    }
}

#[repr(C)]
struct RawLaunch {
    blocks: [u32; 3],
    threads: u32,
    cluster: u32,
    /// For each block of a cluster.
    shared: *const u64,
    shared_bytes: usize,
    slots: *const Slot,
    kinds: *const c_char,
}

fn emulate(Launch { kernel, blocks, cluster, arguments, .. }: &Launch) -> Result<(), String> {
    // Held throughout, since a library keeps its fibers in globals.
    static LIBRARIES: LazyLock<Mutex<HashMap<Kernel, Library>>> = LazyLock::new(Mutex::default);
    let mut libraries = LIBRARIES.lock().unwrap_or_else(PoisonError::into_inner);
    let library = libraries.entry(kernel.clone()).or_insert_with(|| build(kernel));

    assert!(kernel.threads <= 1024 && kernel.threads % 32 == 0, "{} threads", kernel.threads);
    assert!(!blocks.contains(&0) && blocks[1].max(blocks[2]) < 1 << 16, "{blocks:?} blocks");
    assert!(blocks[0] % cluster == 0, "{blocks:?} blocks in clusters of {cluster}");
    let kind = |argument: &Argument| match argument {
        Argument::Pointer(_) => b'p',
        Argument::Int(_) => b'i',
        Argument::Float(_) => b'f',
        Argument::Tiles(_) => b't',
    };
    let kinds = CString::new(arguments.iter().map(kind).collect::<Vec<_>>()).unwrap();
    let slots = arguments.iter().map(|argument| argument.slot(store_map));
    let slots = slots.collect::<Result<Vec<_>, _>>()?;
    let memories: Vec<_> = (0..*cluster).map(|_| Guarded::new(kernel.shared_bytes)).collect();
    let shared: Vec<_> = memories.iter().map(|memory| memory.address().0).collect();
    let launch = RawLaunch {
        blocks: blocks.map(|count| count as u32),
        threads: kernel.threads as u32,
        cluster: *cluster as u32,
        shared: shared.as_ptr(),
        shared_bytes: kernel.shared_bytes,
        slots: slots.as_ptr(),
        kinds: kinds.as_ptr(),
    };
    // SAFETY: `build` defines the function so. It returns null or a string literal.
    unsafe {
        let run = library.get::<extern "C" fn(&RawLaunch) -> *const c_char>("emulate").unwrap();
        match run(&launch) {
            fault if fault.is_null() => Ok(()),
            fault => Err(CStr::from_ptr(fault).to_string_lossy().into()),
        }
    }
}

/// Keeps a map as it is, if it is within the limits of `cuTensorMapEncodeTiled`.
fn store_map(map: TileMap) -> Result<Slot, String> {
    let aligned = map.strides.iter().chain([&map.address.0]).all(|bytes| bytes % 16 == 0);
    let tiled = map.tile[0] == 128 && map.tile.iter().all(|size| (1..=256).contains(size));
    if !aligned || !tiled || map.sizes.contains(&0) {
        return Err(format!("the driver refuses {map:?}"));
    }
    let mut words = vec![map.address.0];
    words.extend(map.sizes.into_iter().chain(map.strides).chain(map.tile.map(u64::from)));
    Ok(Slot(array::from_fn(|index| words.get(index).copied().unwrap_or(0))))
}

/// Compiles a kernel for the host, and keeps the library beside the test program.
fn build(kernel: &Kernel) -> Library {
    let entry = format!(
        "extern \"C\" [[gnu::visibility(\"default\")]] \
         const char* emulate(const emulator::Launch& l) {{ return emulator::run<{}>(l); }}",
        kernel.name
    );
    let source =
        kernel.source(concat!(include_str!("emulator.h"), include_str!("hopper.h"))) + &entry;
    let folder = env::current_exe().unwrap().with_file_name("emulated-kernels");
    let path = folder.join(hex::encode(Sha256::digest(format!("{FLAGS}{source}"))));
    if !path.exists() {
        fs::create_dir_all(&folder).unwrap();
        let partial = tempfile::NamedTempFile::new_in(&folder).unwrap().into_temp_path();
        let mut command = Command::new("g++");
        command.args(FLAGS.split_whitespace()).args(["-", "-o"]).arg(&partial);
        let mut compiler = command.stdin(Stdio::piped()).spawn().expect("the emulator needs g++");
        compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
        assert!(compiler.wait().unwrap().success(), "`{}` does not compile", kernel.name);
        partial.persist(&path).unwrap();
    }
    // SAFETY: the library is the one just described, and does nothing as it loads.
    unsafe { Library::new(&path) }.unwrap()
}
