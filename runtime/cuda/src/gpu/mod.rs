//! The real device, on CUDA's driver, NVRTC and cuBLASLt.

mod blas;
mod cache;
pub(crate) mod compiler;
mod driver;
mod probe;
mod tuning;

use std::collections::{HashMap, HashSet};
use std::fmt::Debug;
use std::sync::Arc;
use std::thread;

use cudarc::driver::{CudaGraph, CudaStream, result};
use origami_policy::{Bundle, Precision};

use self::blas::{Algorithm, Blas, Description};
use self::cache::DiskCache;
use self::compiler::Compiler;
use self::driver::{Allocation, Function, HostAllocation};
use self::probe::Release;
use self::tuning::Tuner;
use crate::device::{Address, Chip, Device, Graph, Pinned};
use crate::step::{Kernel, Shape, Step, Work};
use crate::{CudaEngine, Error};

/// The first GPU that CUDA lists, with all the libraries that the engine needs.
pub struct Gpu {
    chip: Chip,
    /// The card, and cuBLASLt's version.
    platform: String,
    dependent_launch: bool,
    cache: DiskCache,
    compiler: Compiler,
    // Dropped in this order: each before what it refers to.
    graphs: Vec<CudaGraph>,
    functions: HashMap<Kernel, Function>,
    algorithms: HashMap<Shape, (Description, Algorithm)>,
    blas: Blas,
    allocations: Vec<Allocation>,
    pinned: Vec<HostAllocation>,
    stream: Arc<CudaStream>,
}

// SAFETY: CUDA's handles belong to a context and not to a thread, and each method binds ours.
unsafe impl Send for Gpu {}

impl Gpu {
    /// Fails at once, and with the reason, on a machine that cannot run the engine.
    pub fn open() -> Result<Self, Error> {
        let probe::Found { context, driver, name, chip, dependent_launch } = probe::find()?;
        let compiler = Compiler::open(chip.architecture)?;
        driver.admit("libnvrtc", compiler.release)?;
        let blas_version = Blas::probe()?;
        driver.admit("libcublasLt", Release(blas_version / 10_000, blas_version / 100 % 100))?;
        let platform = format!("{name}, {} processors, cuBLASLt {blas_version}", chip.processors);
        let stream = context.new_stream().during("opening the GPU")?;
        let workspace =
            Allocation::zeroed(&stream, blas::WORKSPACE_BYTES).during("opening the GPU")?;
        Ok(Self {
            chip,
            platform,
            dependent_launch,
            cache: DiskCache::of_user(),
            compiler,
            graphs: Vec::new(),
            functions: HashMap::new(),
            algorithms: HashMap::new(),
            blas: Blas::open(workspace.address)?,
            allocations: vec![workspace],
            pinned: Vec::new(),
            stream,
        })
    }

    /// The card's name. Unlike [`open`](Self::open), this needs only the driver.
    pub fn name() -> Result<String, Error> {
        Ok(probe::find()?.name)
    }

    /// Refuses a bundle that is not for this engine, or not for this chip.
    pub fn accepts(&self, bundle: &Bundle) -> Result<(), Error> {
        bundle.support(CudaEngine::NAME)?;
        if bundle.manifest().precision == Precision::Fp8 { self.chip.require_fp8() } else { Ok(()) }
    }

    /// Loads the kernels that are new, compiling them side by side if the cache lacks them.
    fn load_kernels(&mut self, steps: &[Step]) -> Result<(), Error> {
        let (compiler, cache, functions) = (&self.compiler, &self.cache, &mut self.functions);
        let kernels = steps.iter().filter_map(|step| match &step.work {
            Work::Launch(launch) if !functions.contains_key(&launch.kernel) => Some(&launch.kernel),
            _ => None,
        });
        let kernels: HashSet<_> = kernels.collect();
        thread::scope(|scope| {
            let start = |kernel| (kernel, scope.spawn(move || compiler.cached(cache, kernel)));
            for (kernel, job) in kernels.into_iter().map(start).collect::<Vec<_>>() {
                let cubin = job.join().expect("compiling does not panic")?;
                let function = Function::load(kernel, &cubin).during("loading a kernel")?;
                functions.insert(kernel.clone(), function);
            }
            Ok(())
        })
    }

    /// Picks cuBLASLt's algorithm for a step, unless that has been done for one like it.
    fn tune(&mut self, step: &Step, all: &[Step]) -> Result<(), Error> {
        let Work::Product(product) = &step.work else { return Ok(()) };
        if self.algorithms.contains_key(&product.shape()) {
            return Ok(());
        }
        let alike = all.iter().filter_map(|step| match step.work {
            Work::Product(other) if other.shape() == product.shape() => Some(other),
            _ => None,
        });
        let description = Description::new(product.shape()).during(step.label)?;
        let Self { stream, blas, cache, platform, .. } = self;
        let tuner = Tuner { stream, blas, cache, platform };
        let algorithm = tuner.choose(&description, &alike.collect::<Vec<_>>())?;
        self.algorithms.insert(product.shape(), (description, algorithm));
        Ok(())
    }

    fn issue(&self, step: &Step, early: bool) -> Result<(), Error> {
        match &step.work {
            Work::Launch(launch) => self.functions[&launch.kernel]
                .launch(&self.stream, launch, early)
                .during(step.label),
            Work::Product(product) => {
                let (description, algorithm) = &self.algorithms[&product.shape()];
                self.blas
                    .multiply(&self.stream, description, *algorithm, product)
                    .during(step.label)
            }
        }
    }
}

impl Device for Gpu {
    fn chip(&self) -> Chip {
        self.chip
    }

    fn allocate(&mut self, bytes: usize) -> Result<Address, Error> {
        let allocation = Allocation::zeroed(&self.stream, bytes).during("allocating GPU memory")?;
        let address = allocation.address;
        self.allocations.push(allocation);
        Ok(address)
    }

    fn allocated_bytes(&self) -> u64 {
        self.allocations.iter().map(|allocation| allocation.bytes as u64).sum()
    }

    fn write(&mut self, to: Address, bytes: &[u8]) -> Result<(), Error> {
        self.stream.context().bind_to_thread().during("uploading")?;
        // SAFETY: the driver refuses a range that is not allocated, and `bytes` outlives the wait.
        let copied = unsafe { result::memcpy_htod_async(to.0, bytes, self.stream.cu_stream()) };
        copied.and_then(|()| self.stream.synchronize()).during("uploading")
    }

    fn pin(&mut self, bytes: usize) -> Result<Pinned, Error> {
        let allocation =
            HostAllocation::zeroed(&self.stream, bytes).during("pinning host memory")?;
        let pinned = Pinned { index: self.pinned.len(), address: allocation.address };
        self.pinned.push(allocation);
        Ok(pinned)
    }

    fn host_view(&mut self, pinned: Pinned) -> &mut [u8] {
        self.pinned[pinned.index].view()
    }

    fn record(&mut self, steps: &[Step]) -> Result<Graph, Error> {
        self.stream.context().bind_to_thread().during("recording")?;
        self.load_kernels(steps)?;
        // The first step of each kind runs alone. A fault then names its step, and products are
        // tuned on the values of a real first layer.
        let mut kinds = HashSet::new();
        for step in steps {
            self.tune(step, steps)?;
            if kinds.insert(step.label) {
                self.issue(step, false)?;
                self.stream.synchronize().during(step.label)?;
            }
        }
        let issue = |(index, step)| self.issue(step, self.dependent_launch && index > 0);
        let graph = driver::capture(&self.stream, || steps.iter().enumerate().try_for_each(issue))?;
        self.graphs.push(graph);
        Ok(Graph(self.graphs.len() - 1))
    }

    fn run(&mut self, graph: Graph) -> Result<(), Error> {
        self.graphs[graph.0].launch().and_then(|()| self.stream.synchronize()).during("a pass")
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        // This also binds the context, which the fields need in order to release themselves.
        let _ = self.stream.synchronize();
    }
}

/// Says what a library's error interrupted.
trait During<T> {
    fn during(self, action: &'static str) -> Result<T, Error>;
}

impl<T, E: Debug> During<T> for Result<T, E> {
    fn during(self, action: &'static str) -> Result<T, Error> {
        self.map_err(|cause| Error::Cuda { action, cause: format!("{cause:?}") })
    }
}
